//! Servers that go from one host to another, and the order of hosts in which each serves before it is removed.

use std::collections::BTreeMap;

use crate::deploy::plan::{Action, HostPlan};

#[derive(Clone, Debug)]
pub struct Move {
    pub server: String,
    pub from: String,
    pub to: String,
}

/// `homes` has the host that each server should run on, which may have no plan. Each removal is told what it waits for.
pub fn find(plans: &mut [HostPlan], homes: &BTreeMap<&str, &str>) -> Vec<Move> {
    let mut moves = Vec::new();
    for planned in plans.iter() {
        let removed = planned.plan.changes.iter().filter(|change| change.action == Action::Remove);
        for server in removed.map(|change| &change.name).filter(|name| planned.observed.is_up(name)) {
            let Some(&to) = homes.get(server.as_str()).filter(|home| **home != planned.host) else { continue };
            if !plans.iter().any(|home| home.host == to && !home.plan.changes_server(server)) {
                moves.push(Move { server: server.clone(), from: planned.host.clone(), to: to.into() });
            }
        }
    }
    let hosts = Vec::from_iter(plans.iter().map(|planned| planned.host.as_str()));
    let turns = turns(&hosts, &moves);
    for Move { server, from, to } in &moves {
        let Some(HostPlan { plan, .. }) = plans.iter_mut().find(|planned| planned.host == *from) else { continue };
        if turns.get(to) > turns.get(from) {
            plan.warnings.push(format!(
                "{server} is removed before it serves on {to}, since servers move both ways; move one at a time to avoid the gap"
            ));
        } else if let Some(change) = plan.changes.iter_mut().find(|change| change.name == *server) {
            change.reasons.push(format!("it moves to {to}, and stays until it serves there"));
        }
    }
    moves
}

/// Each host's turn, from 0. One that gives a server up comes after the one that takes it, but a circle is cut.
pub fn turns(hosts: &[&str], moves: &[Move]) -> BTreeMap<String, usize> {
    let (mut turns, mut waiting) = (BTreeMap::new(), hosts.to_vec());
    for turn in 0.. {
        let awaited = |host: &str| {
            moves.iter().find(|it| it.from == host && waiting.contains(&it.to.as_str())).map(|it| it.to.as_str())
        };
        let Some(&first) = waiting.first() else { break };
        let mut due = Vec::from_iter(waiting.iter().copied().filter(|host| awaited(host).is_none()));
        if due.is_empty() {
            // So many steps from any host end inside a circle.
            due.push(waiting.iter().fold(first, |host, _| awaited(host).unwrap_or(host)));
        }
        turns.extend(due.iter().map(|host| (host.to_string(), turn)));
        waiting.retain(|host| !turns.contains_key(*host));
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns_of(hosts: &[&str], moves: &[(&str, &str)]) -> Vec<usize> {
        let step = |&(from, to): &(&str, &str)| Move { server: String::new(), from: from.into(), to: to.into() };
        turns(hosts, &Vec::from_iter(moves.iter().map(step))).into_values().collect()
    }

    #[test]
    fn a_host_waits_for_all_that_take_its_servers() {
        assert_eq!(turns_of(&["a", "b", "c", "d"], &[("a", "b"), ("b", "c"), ("a", "d")]), [2, 1, 0, 0]);
    }

    #[test]
    fn only_a_host_in_a_circle_goes_early() {
        let turns = turns_of(&["a", "b", "c"], &[("a", "b"), ("b", "c"), ("c", "b")]);
        assert!(turns[0] > turns[1] && turns[1] != turns[2], "{turns:?}");
    }
}
