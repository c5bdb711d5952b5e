mod bad_allow;
mod locked_key;
mod min_weight_bits;
mod unused_allow;

use super::Rule;

pub static RULES: &[&Rule] = &[&locked_key::RULE, &min_weight_bits::RULE, &bad_allow::RULE, &unused_allow::RULE];
