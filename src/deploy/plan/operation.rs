//! `restart`, `stop` and `start`, which are held to what an apply of the same servers would be.

use super::checks;
use super::order::{at_its_fullest, can_start_beside_itself};
use super::types::{Action, Plan, ServerChange, Wanted};
use crate::config::Site;
use crate::deploy::{Observed, Step};
use crate::estimate::Ledger;

/// A change to processes that leaves the generation as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Restart,
    Stop,
    Start,
}

impl Operation {
    pub fn command(self) -> &'static str {
        match self {
            Operation::Restart => "restart",
            Operation::Stop => "stop",
            Operation::Start => "start",
        }
    }

    /// Why it cannot be done to a deployed server, as a phrase that follows the server's name.
    pub fn objection(self, name: &str, observed: &Observed) -> Option<String> {
        if self != Operation::Stop && observed.deployed(name).is_some_and(|server| !server.is_running) {
            Some("has `state: stopped`; change its profile, and apply".into())
        } else if self == Operation::Restart && observed.held.contains(name) {
            Some(format!("is held down; run `fleet start {name}`"))
        } else {
            None
        }
    }

    /// The host must have been observed with these servers as the wanted ones.
    pub fn plan(self, names: &[String], observed: &Observed, site: &Site, room: &Ledger) -> Plan {
        let mut plan = Plan { servers: observed.deployed_servers(), ..Plan::default() };
        let deployed = observed.generation.iter().flat_map(|generation| &generation.servers);
        let up =
            deployed.filter(|(name, _)| observed.is_up(name)).map(|(name, server)| (name.clone(), server)).collect();
        for name in names {
            let (action, steps) = match self {
                Operation::Start if observed.servers.get(name).is_some_and(|live| live.state.may_hold_memory()) => {
                    continue;
                }
                Operation::Start if plan.servers[name].is_on_demand() => {
                    (Action::Start, vec![Step::Load(name.clone())])
                }
                Operation::Start => (Action::Start, vec![Step::Start(name.clone())]),
                Operation::Restart if can_start_beside_itself(name, &plan.servers[name], observed, &up, room) => {
                    (Action::Restart, vec![Step::StartBeside(name.clone())])
                }
                Operation::Restart => (Action::Restart, vec![Step::Stop(name.clone()), Step::Start(name.clone())]),
                Operation::Stop => (Action::Stop, vec![Step::Stop(name.clone())]),
            };
            plan.changes.push(ServerChange::new(name, action));
            plan.steps.extend(steps);
        }
        if self != Operation::Stop {
            let mut released = observed.clone();
            released.held.retain(|name| !names.contains(name));
            released.obstacles.append(&mut released.obstacles_once_released);
            // The manager is the deployed one, and an overfull host was allowed when it was applied.
            let site = Site { manager: observed.manager.unwrap_or(site.manager), ..site.clone() };
            let overrules_fit = !at_its_fullest(room, plan.servers.values().filter(|server| server.is_running)).fits();
            checks::review(
                &mut plan,
                &released,
                &Wanted { overrules_fit, ..Wanted::only(Default::default(), &site, room) },
            );
        }
        plan
    }
}
