mod flash_attn_auto;
mod flash_attn_head;
mod flash_attn_pair;
mod fork_cache_type;
mod quantized_v;
mod unsuited_cache_type;

use super::Rule;

pub static RULES: &[&Rule] = &[
    &quantized_v::RULE,
    &flash_attn_auto::RULE,
    &flash_attn_pair::RULE,
    &flash_attn_head::RULE,
    &unsuited_cache_type::RULE,
    &fork_cache_type::RULE,
];
