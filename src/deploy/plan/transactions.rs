//! Every transaction that a host is sent, each made from the host as it was just observed.

use std::collections::{BTreeMap, BTreeSet};

use super::actions;
use super::order::arrange;
use super::types::{HostPlan, Wanted};
use crate::config::Site;
use crate::deploy::{Change, Observed, Run, ServerSpec, Step, Sweep, Transaction};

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
}

pub struct Planner<'a> {
    pub site: &'a Site,
    pub run: &'a Run,
    pub observed: &'a Observed,
}

impl Planner<'_> {
    pub fn deploy(&self, host: &HostPlan) -> Transaction {
        let change = Change::Deploy { servers: host.plan.servers.clone(), boot_unit: host.plan.boot_unit.clone() };
        self.transaction(host.plan.steps.clone(), change)
    }

    /// Back to what the host ran before a plan that it has committed. The host refuses unless it is still at `serial`.
    pub fn revert(&self, applied: &HostPlan, serial: u64) -> Transaction {
        let before = &applied.observed;
        let mut servers = before.deployed_servers();
        for (name, server) in &mut servers {
            // A server that was down is not the change's to bring up.
            server.is_running &= before.is_up(name);
        }
        let wanted = Wanted { prunes: true, ..Wanted::only(servers, self.site, &applied.room) };
        let mut changes = actions::decide(self.observed, &wanted);
        changes.retain(|change| applied.plan.changes_server(&change.name));
        let (_, mut steps) = arrange(changes, self.observed, &wanted.servers, &wanted.room);
        for step in &applied.plan.steps {
            if let Step::Retire(unit) = step {
                steps.push(Step::Reinstate(unit.clone()));
            }
        }
        let change = Change::Revert { generation: before.generation.as_ref().map_or(0, |earlier| earlier.number) };
        Transaction {
            run: self.run.phase("undoing"),
            base: serial,
            held: before.held.clone(),
            ..self.transaction(steps, change)
        }
    }

    /// It has no steps, since any transaction first undoes one that was cut short.
    pub fn recover(&self) -> Transaction {
        Transaction { run: self.run.phase("recovering"), ..self.transaction(Vec::new(), Change::Operate) }
    }

    pub fn operate(&self, operation: Operation, names: &[String]) -> Transaction {
        let mut held: BTreeSet<String> = self.observed.held.clone();
        let mut steps = Vec::new();
        for name in names {
            held.remove(name);
            match operation {
                Operation::Start if self.observed.is_up(name) => {}
                Operation::Start | Operation::Restart => steps.push(Step::Start(name.clone())),
                Operation::Stop => {
                    held.insert(name.clone());
                    steps.push(Step::Stop(name.clone()));
                }
            }
        }
        Transaction { held, ..self.transaction(steps, Change::Operate) }
    }

    /// Removes these servers, and keeps the others.
    pub fn remove(&self, names: &[String]) -> Transaction {
        let Some(mut kept) = self.observed.generation.clone() else { return self.tear_down() };
        kept.servers.retain(|name, _| !names.contains(name));
        let steps = names.iter().cloned().map(Step::Remove).collect();
        self.transaction(steps, Change::Deploy { servers: kept.servers, boot_unit: kept.boot_unit })
    }

    pub fn tear_down(&self) -> Transaction {
        self.transaction(self.observed.servers.keys().cloned().map(Step::Remove).collect(), Change::Teardown)
    }

    /// Makes these servers the generation in force, and starts none: `fleet run` does that itself.
    pub fn record(&self, servers: BTreeMap<String, ServerSpec>) -> Transaction {
        let gone = self.observed.servers.keys().filter(|name| !servers.contains_key(*name));
        let steps = gone.cloned().map(Step::Remove).chain(servers.keys().cloned().map(Step::Install)).collect();
        self.transaction(steps, Change::Deploy { servers, boot_unit: None })
    }

    /// Clears a server's place for its candidates.
    pub fn sweep(&self, sweep: Sweep) -> Transaction {
        let mut steps: Vec<Step> = self.observed.replaceable.iter().cloned().map(Step::Retire).collect();
        steps.push(Step::Stop(sweep.server.clone()));
        self.transaction(steps, Change::Try(sweep))
    }

    fn transaction(&self, steps: Vec<Step>, change: Change) -> Transaction {
        let (site, run) = (self.site.clone(), self.run.clone());
        Transaction {
            site,
            run,
            base: self.observed.serial,
            steps,
            held: self.observed.held.clone(),
            change,
            is_traced: false,
        }
    }
}
