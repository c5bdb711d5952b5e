mod batch_below_slots;
mod batch_lowered;
mod context_above_trained;
mod dropped_feature;
mod input_above_ubatch;
mod shared_pool;

use super::Rule;

pub static RULES: &[&Rule] = &[
    &context_above_trained::RULE,
    &shared_pool::RULE,
    &batch_below_slots::RULE,
    &batch_lowered::RULE,
    &input_above_ubatch::RULE,
    &dropped_feature::RULE,
];
