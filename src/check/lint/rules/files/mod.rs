mod duplicate_key;
mod invalid_value;
mod missing_key;
mod no_classifier;
mod no_effect;
mod stray_profile;
mod unfilled_gap;
mod unknown_key;
mod unknown_name;
mod unrenderable;
mod wrong_file;
mod yaml_syntax;

use super::Rule;

pub static RULES: &[&Rule] = &[
    &yaml_syntax::RULE,
    &duplicate_key::RULE,
    &unknown_key::RULE,
    &invalid_value::RULE,
    &missing_key::RULE,
    &unfilled_gap::RULE,
    &unknown_name::RULE,
    &unrenderable::RULE,
    &no_effect::RULE,
    &wrong_file::RULE,
    &no_classifier::RULE,
    &stray_profile::RULE,
];
