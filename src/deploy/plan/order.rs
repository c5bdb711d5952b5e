//! Orders the steps so that every state on the way fits, and no server is down for longer than that takes.

use std::collections::BTreeMap;

use super::types::{Action, ServerChange};
use crate::deploy::{Expect, Observed, ServerSpec, ServerState, Step};
use crate::estimate::Ledger;

/// The `room` of an empty host, with these servers running in it. Those on demand give way, and so take none.
pub fn occupied<'a>(room: &Ledger, servers: impl IntoIterator<Item = &'a ServerSpec>) -> Ledger {
    let mut ledger = room.clone();
    for server in servers.into_iter().filter(|server| !server.is_on_demand()) {
        ledger.add(&server.launch.name, server.demand());
    }
    ledger
}

/// The same, with the largest of those on demand.
pub fn at_its_fullest<'a>(room: &Ledger, servers: impl Iterator<Item = &'a ServerSpec> + Clone) -> Ledger {
    let on_demand = servers.clone().filter(|server| server.is_on_demand());
    occupied(room, servers).with_largest_of(on_demand.map(|server| (server.launch.name.as_str(), server.demand())))
}

/// Whether a server can start beside these others: it fits, and its port is free or is the gateway's to give.
pub fn can_start(server: &ServerSpec, others: &[&ServerSpec], room: &Ledger) -> bool {
    occupied(room, others.iter().copied()).shortfalls_with(&server.demand()).is_empty()
        && !others.iter().any(|other| server.shares_a_port_with(other) && other.route.is_none())
}

/// Whether a server's new process can load while its old one serves, with no other unloaded for it. One that was not
/// estimated may not fit, and one that keeps its cache must save that first.
pub fn can_start_beside_itself(
    name: &str,
    new: &ServerSpec,
    observed: &Observed,
    up: &BTreeMap<String, &ServerSpec>,
    room: &Ledger,
) -> bool {
    let has_state =
        |name: &str, test: fn(ServerState) -> bool| observed.servers.get(name).is_some_and(|live| test(live.state));
    let can_be_doubled = |server: &ServerSpec| {
        server.route.is_some() && server.ram_mib > 0 && !server.is_on_demand() && server.launch.keep_cache.is_none()
    };
    let mut room = room.clone();
    for (other, server) in
        up.iter().filter(|(other, server)| server.is_on_demand() && has_state(other, ServerState::may_hold_memory))
    {
        room.add(other, server.demand());
    }
    has_state(name, ServerState::is_serving)
        && up.get(name).is_some_and(|old| can_be_doubled(old))
        && can_be_doubled(new)
        // It could not be timed beside a server that is at work.
        && new.expect.max_slowdown.is_none()
        && can_start(new, &Vec::from_iter(up.values().copied()), &room)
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
    let mut steps = Vec::new();
    for change in waiting.iter().filter(|change| runs_under_anothers_name(&change.name, observed, target)) {
        steps.extend(make_way(change, &mut up));
    }
    let mut checks_in_turn = Vec::new();
    for change in &done {
        for step in steps_without_start(change, observed, target) {
            let is_in_turn = matches!(&step, Step::Verify(name) if target[name].is_on_demand());
            if is_in_turn { &mut checks_in_turn } else { &mut steps }.push(step);
        }
        if let Some(process) = change.renamed_from.as_ref().and_then(|old| up.remove(old)) {
            up.insert(change.name.clone(), process);
        } else if change.action != Action::Update {
            up.remove(&change.name);
        }
    }
    // These are verified in turn, beside the running servers as they will be. One that is loaded goes last, and stays.
    let mut in_turn = Vec::from_iter(waiting.extract_if(.., |change| target[&change.name].is_on_demand()));
    in_turn.sort_by_key(|change| observed.servers.get(&change.name).is_some_and(|live| live.state.may_hold_memory()));
    for change in &in_turn {
        up.extend(change.retires.clone().map(|unit| (unit, &target[&change.name])));
        if change.retires.is_some() || up.get(&change.name).is_some_and(|old| !old.is_on_demand()) {
            steps.extend(make_way(change, &mut up));
        }
    }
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
                if change.retires.is_none()
                    && can_start_beside_itself(&change.name, &target[&change.name], observed, &up, room)
                {
                    steps.push(Step::StartBeside(change.name.clone()));
                } else {
                    steps.extend(make_way(&change, &mut up));
                    steps.push(Step::Start(change.name.clone()));
                }
                up.insert(change.name.clone(), &target[&change.name]);
                done.push(change);
            }
        }
    }
    steps.extend(checks_in_turn);
    steps.extend(in_turn.iter().map(|change| Step::Start(change.name.clone())));
    done.extend(in_turn);
    (done, steps)
}

fn runs_under_anothers_name(name: &str, observed: &Observed, target: &BTreeMap<String, ServerSpec>) -> bool {
    let runs_as = observed.servers.get(name).and_then(|live| live.runs_as.as_ref());
    runs_as.is_some_and(|unit| unit != name && target.contains_key(unit))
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
    let before = change.renamed_from.as_ref().unwrap_or(&change.name);
    let is_on_demand = target.get(&change.name).is_some_and(ServerSpec::is_on_demand);
    let can_answer = observed
        .servers
        .get(before)
        .is_some_and(|live| live.state.is_serving() || (is_on_demand && live.state.is_up()));
    let expects_otherwise = observed
        .deployed(before)
        .zip(target.get(&change.name))
        .is_some_and(|(old, new)| Expect { alias: new.expect.alias.clone(), ..old.expect.clone() } != new.expect);
    let first = match change.action {
        Action::Remove => return vec![Step::Remove(name())],
        Action::Stop => return vec![Step::Stop(name()), Step::Install(name())],
        Action::Rename => Step::Rename { from: before.clone(), to: name() },
        _ => Step::Install(name()),
    };
    [first].into_iter().chain((can_answer && expects_otherwise).then(|| Step::Verify(name()))).collect()
}
