//! Which of the units that servers took over from get their place back.

use std::collections::BTreeMap;

use super::types::{Plan, Wanted};
use crate::base::address::addresses_overlap;
use crate::deploy::{Observed, Retired, ServerSpec};

/// After a rollback to before they were replaced.
pub fn after_rollback(plan: &Plan, observed: &Observed, wanted: &Wanted) -> Vec<String> {
    let is_undone = |retired: &Retired| {
        let is_concerned = wanted.prunes || retired.heirs.iter().any(|heir| plan.changes_server(&heir.name));
        is_concerned && wanted.returns_to.is_some_and(|generation| generation < retired.generation)
    };
    with_their_place_free(observed, &plan.servers, is_undone)
}

/// After the removal of these servers, or of all if none is named.
pub fn after_removal(observed: &Observed, names: &[String]) -> Vec<String> {
    let (removed, kept): (BTreeMap<_, _>, _) =
        observed.deployed_servers().into_iter().partition(|(name, _)| names.is_empty() || names.contains(name));
    let loses_an_heir = |retired: &Retired| {
        let is_heir = |(name, server): (&String, &ServerSpec)| {
            retired.heirs.iter().any(|heir| heir.name == *name) || has_the_port_of(retired, server)
        };
        names.is_empty() || removed.iter().any(is_heir)
    };
    with_their_place_free(observed, &kept, loses_an_heir)
}

fn with_their_place_free(
    observed: &Observed,
    servers: &BTreeMap<String, ServerSpec>,
    is_chosen: impl Fn(&Retired) -> bool,
) -> Vec<String> {
    let mut units = Vec::new();
    for (unit, retired) in observed.retired.iter().filter(|(_, retired)| is_chosen(retired)) {
        let has_its_place =
            |server: &ServerSpec| server.replaces.as_ref() == Some(unit) || has_the_port_of(retired, server);
        if !servers.values().any(|server| server.is_running && has_its_place(server)) {
            units.push(unit.clone());
        }
    }
    units
}

fn has_the_port_of(retired: &Retired, server: &ServerSpec) -> bool {
    retired.heirs.iter().any(|heir| heir.port == server.port && addresses_overlap(&heir.bind, &server.bind))
}
