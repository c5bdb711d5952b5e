//! Gets and pins the runtimes that fleet supplies. A pin stays until `--update`, or until its recipe changes.

use super::LockRequest;
use crate::config::Runtime;
use crate::config::facts::{Hold, Inventory};
use crate::deploy::BuildQuery;
use crate::ops::builds;
use crate::ops::event::EventSink;
use crate::ops::hosts::Hosts;
use crate::ops::link::Session;

/// Adds each to the inventory, or why it could not be had. With `--check` nothing is fetched, and the result is those
/// that would be.
pub async fn pin(
    hosts: &Hosts,
    request: &LockRequest,
    session: &mut Session,
    inventory: &mut Inventory,
    events: &dyn EventSink,
) -> Vec<String> {
    let (target, mut outdated) = (session.target.clone(), Vec::new());
    let Some(host) = hosts.fleet.host(&target.name) else { return outdated };
    let architectures = inventory.facts.architectures_with(&hosts.pinned_architectures());
    for runtime in host.runtimes.values().flatten() {
        let Some(query) = builds::query_for(hosts, &target, runtime) else { continue };
        let is_used = hosts.profiles_on(&target).any(|profile| profile.runtime.key == runtime.key);
        // The fleet's runtimes are declared for every host, and a build can take an hour.
        let is_wanted = is_used || hosts.fleet.hosts.len() == 1 || host.declares_runtime(&runtime.name);
        if request.check || !is_wanted {
            let is_current = query.is_ok_and(|query| builds::current_pin(hosts, &target, runtime, &query).is_some());
            outdated.extend((is_used && !is_current).then(|| runtime.key.clone()));
            hosts.locked(&target).inspect(|locked| inventory.facts.copy_from(locked, &runtime.key));
            continue;
        }
        let hold =
            if updates(hosts, request, runtime) { Hold::Nothing } else { hosts.lock.hold_for(&host.name, runtime) };
        let architectures = architectures.clone();
        match async { builds::get(session, BuildQuery { hold, architectures, ..query? }, events).await }.await {
            Ok(facts) => drop(inventory.facts.runtimes.insert(runtime.key.clone(), facts)),
            Err(error) => {
                drop(inventory.failures.insert(runtime.key.clone(), format!("runtime `{}`: {error:#}", runtime.name)))
            }
        }
    }
    outdated
}

/// With profiles named, only their runtimes move.
pub fn updates(hosts: &Hosts, request: &LockRequest, runtime: &Runtime) -> bool {
    let selection = &request.scope.selection;
    let mut users = hosts.fleet.profiles.iter().filter(|profile| profile.runtime.key == runtime.key);
    request.update && (selection.names.is_empty() || users.any(|profile| selection.has(profile)))
}
