mod alias_clash;
mod port_clash;
mod public_without_key;
mod slots_hidden;

use super::Group;

pub static GROUP: Group = Group {
    title: "Serving",
    rules: &[&port_clash::RULE, &public_without_key::RULE, &alias_clash::RULE, &slots_hidden::RULE],
};
