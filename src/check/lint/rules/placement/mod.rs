mod expert_cache;
mod layer_left_behind;
mod mapped_experts;
mod rpc_workers;
mod split_mode;
mod tensor_split;
mod unmatched_override;

use super::Rule;

pub static RULES: &[&Rule] = &[
    &tensor_split::RULE,
    &split_mode::RULE,
    &rpc_workers::RULE,
    &layer_left_behind::RULE,
    &unmatched_override::RULE,
    &expert_cache::RULE,
    &mapped_experts::RULE,
];
