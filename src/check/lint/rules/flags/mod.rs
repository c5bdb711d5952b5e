mod bad_argument;
mod malformed_text;
mod overridden_key;
mod template_name;
mod thinking_switch;
mod unsupported_flag;

use super::Rule;

pub static RULES: &[&Rule] = &[
    &bad_argument::RULE,
    &unsupported_flag::RULE,
    &malformed_text::RULE,
    &template_name::RULE,
    &thinking_switch::RULE,
    &overridden_key::RULE,
];
