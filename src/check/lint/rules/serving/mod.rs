mod alias_clash;
mod cache_not_kept;
mod gateway_without_key;
mod needs_gateway;
mod port_clash;
mod public_without_key;
mod slots_hidden;
mod unreachable_peer;

use super::Rule;

pub static RULES: &[&Rule] = &[
    &port_clash::RULE,
    &public_without_key::RULE,
    &gateway_without_key::RULE,
    &needs_gateway::RULE,
    &cache_not_kept::RULE,
    &unreachable_peer::RULE,
    &alias_clash::RULE,
    &slots_hidden::RULE,
];
