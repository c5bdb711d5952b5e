mod alias_clash;
mod port_clash;
mod public_without_key;
mod slots_hidden;

use super::Rule;

pub static RULES: &[&Rule] = &[&port_clash::RULE, &public_without_key::RULE, &alias_clash::RULE, &slots_hidden::RULE];
