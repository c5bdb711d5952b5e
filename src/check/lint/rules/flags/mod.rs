mod bad_argument;
mod malformed_text;
mod overridden_key;
mod template_name;
mod unsupported_flag;

use super::Group;

pub static GROUP: Group = Group {
    title: "Flags",
    rules: &[
        &bad_argument::RULE,
        &unsupported_flag::RULE,
        &malformed_text::RULE,
        &template_name::RULE,
        &overridden_key::RULE,
    ],
};
