mod bad_allow;
mod locked_key;
mod min_weight_bits;
mod unused_allow;

use super::Group;

pub static GROUP: Group = Group {
    title: "Policy",
    rules: &[&locked_key::RULE, &min_weight_bits::RULE, &bad_allow::RULE, &unused_allow::RULE],
};
