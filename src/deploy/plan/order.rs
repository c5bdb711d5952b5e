//! Orders the steps so that every state on the way fits, and no server is down for longer than that takes.

use std::collections::BTreeMap;

use super::types::{Action, ServerChange};
use crate::deploy::{Observed, ServerSpec, Step};
use crate::estimate::Ledger;

/// The `room` of an empty host, with these servers running in it.
pub fn occupied<'a>(room: &Ledger, servers: impl IntoIterator<Item = &'a ServerSpec>) -> Ledger {
    let mut ledger = room.clone();
    for server in servers {
        ledger.add(&server.launch.name, server.demand());
    }
    ledger
}

/// Whether a server can start beside these others: it fits, and its port is free.
pub fn can_start(server: &ServerSpec, others: &[&ServerSpec], room: &Ledger) -> bool {
    occupied(room, others.iter().copied()).shortfalls_with(&server.demand()).is_empty()
        && !others.iter().any(|other| server.shares_a_port_with(other))
}

/// The changes in the order that they take effect, and their steps.
pub fn arrange(
    changes: Vec<ServerChange>,
    observed: &Observed,
    target: &BTreeMap<String, ServerSpec>,
    room: &Ledger,
) -> (Vec<ServerChange>, Vec<Step>) {
    let deployed = observed.generation.iter().flat_map(|generation| &generation.servers);
    let mut up: BTreeMap<String, &ServerSpec> =
        deployed.filter(|(name, _)| observed.is_up(name)).map(|(name, server)| (name.clone(), server)).collect();
    let (mut waiting, mut done): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| change.starts);
    done.sort_by_key(|change| !matches!(change.action, Action::Remove | Action::Stop));
    let mut steps: Vec<Step> = done.iter().flat_map(|change| steps_without_start(change, observed, target)).collect();
    up.retain(|name, _| !done.iter().any(|change| change.name == *name && change.action != Action::Update));
    // A unit that is replaced is taken to hold what its successor will.
    up.extend(waiting.iter().filter_map(|change| Some((change.retires.clone()?, &target[&change.name]))));

    while !waiting.is_empty() {
        let beside = |change: &ServerChange, up: &BTreeMap<String, &ServerSpec>| {
            let others: Vec<&ServerSpec> =
                up.iter().filter(|(holder, _)| !holders(change).contains(holder)).map(|(_, server)| *server).collect();
            can_start(&target[&change.name], &others, room)
        };
        let fitting = waiting.iter().position(|change| beside(change, &up));
        let held = |change: &&ServerChange| {
            holders(change).into_iter().filter_map(|holder| up.get(holder)).map(|server| weight(server)).max()
        };
        match (fitting, waiting.iter().skip(1).filter(|change| held(change).is_some()).max_by_key(held)) {
            // None can start yet, so the largest of those that must restart anyway goes down early.
            (None, Some(largest)) => steps.extend(make_way(largest, &mut up)),
            // With none left to stop, the result itself is overfull, which its profile has allowed.
            (next, _) => {
                let change = waiting.remove(next.unwrap_or(0));
                steps.extend(make_way(&change, &mut up));
                steps.push(Step::Start(change.name.clone()));
                up.insert(change.name.clone(), &target[&change.name]);
                done.push(change);
            }
        }
    }
    (done, steps)
}

/// The server, and the unit that it replaces.
fn holders(change: &ServerChange) -> Vec<&String> {
    [Some(&change.name), change.retires.as_ref()].into_iter().flatten().collect()
}

fn weight(server: &ServerSpec) -> (u64, u64) {
    (server.vram_mib(), server.ram_mib)
}

fn make_way(change: &ServerChange, up: &mut BTreeMap<String, &ServerSpec>) -> Vec<Step> {
    let stop = up.remove(&change.name).map(|_| Step::Stop(change.name.clone()));
    let retire = change.retires.clone().filter(|unit| up.remove(unit).is_some()).map(Step::Retire);
    stop.into_iter().chain(retire).collect()
}

fn steps_without_start(change: &ServerChange, observed: &Observed, target: &BTreeMap<String, ServerSpec>) -> Vec<Step> {
    let name = || change.name.clone();
    let is_serving = observed.servers.get(&change.name).is_some_and(|live| live.state.is_serving());
    let expects_otherwise = observed
        .deployed(&change.name)
        .zip(target.get(&change.name))
        .is_some_and(|(old, new)| old.expect != new.expect);
    match change.action {
        Action::Remove => vec![Step::Remove(name())],
        Action::Stop => vec![Step::Stop(name()), Step::Install(name())],
        _ if is_serving && expects_otherwise => vec![Step::Install(name()), Step::Verify(name())],
        _ => vec![Step::Install(name())],
    }
}
