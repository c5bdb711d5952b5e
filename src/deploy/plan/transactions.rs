//! Every transaction that a host is sent, each made from the host as it was just observed.

use std::collections::BTreeMap;

use super::operation::Operation;
use super::order::arrange;
use super::types::{HostPlan, Plan, Wanted};
use super::{actions, gateway};
use crate::config::Site;
use crate::deploy::{Change, Observed, Run, ServerSpec, Step, Sweep, Transaction};

pub struct Planner<'a> {
    pub site: &'a Site,
    pub run: &'a Run,
    pub observed: &'a Observed,
}

impl Planner<'_> {
    pub fn deploy(&self, host: &HostPlan) -> Transaction {
        self.carry_out(&host.plan, host.plan.steps.clone(), host.plan.servers.clone())
    }

    fn carry_out(&self, plan: &Plan, steps: Vec<Step>, servers: BTreeMap<String, ServerSpec>) -> Transaction {
        let (boot_unit, gateway, notify) = (plan.boot_unit.clone(), plan.gateway.clone(), plan.notify.clone());
        let change = Change::Deploy { servers, boot_unit, gateway, notify };
        let secrets = plan.secrets.iter().map(|(path, secret)| (path.clone(), secret.content.clone())).collect();
        Transaction { secrets, ..self.transaction(steps, change) }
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
        let mut now = self.observed.clone();
        gateway::once_copied(&mut now, &applied.plan.secrets);
        let mut changes = actions::decide(&now, &wanted);
        changes.retain(|change| applied.plan.changes_server(&change.name));
        let mut steps: Vec<Step> = applied.plan.reinstates.iter().cloned().map(Step::Retire).collect();
        steps.extend(applied.plan.secrets.keys().cloned().map(Step::RestoreSecret));
        steps.extend(before.deployed_gateway().map(|_| Step::Gateway));
        steps.extend(arrange(changes, self.observed, &wanted.servers, &wanted.room).1);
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

    pub fn operate(&self, operation: Operation, names: &[String], plan: &Plan) -> Transaction {
        let mut held = self.observed.held.clone();
        held.retain(|name| !names.contains(name));
        if operation == Operation::Stop {
            held.extend(names.iter().cloned());
        }
        Transaction { held, ..self.transaction(plan.steps.clone(), Change::Operate) }
    }

    /// Removes these servers, or all of the fleet if none is named, and then gives these units their place back.
    pub fn remove(&self, names: &[String], reinstated: &[String]) -> Transaction {
        let removed = self.observed.servers.keys().filter(|name| names.is_empty() || names.contains(name));
        let steps = removed.cloned().map(Step::Remove).chain(reinstated.iter().cloned().map(Step::Reinstate)).collect();
        let Some(mut kept) = self.observed.generation.clone().filter(|_| !names.is_empty()) else {
            return self.transaction(steps, Change::Teardown);
        };
        kept.servers.retain(|name, _| !names.contains(name));
        self.transaction(
            steps,
            Change::Deploy {
                servers: kept.servers,
                boot_unit: kept.boot_unit,
                gateway: kept.gateway,
                notify: kept.notify,
            },
        )
    }

    /// Makes these servers the generation in force, and starts none: `fleet run` does that itself.
    pub fn record(&self, plan: &Plan, servers: BTreeMap<String, ServerSpec>) -> Transaction {
        let gone = self.observed.servers.keys().filter(|name| !servers.contains_key(*name));
        let mut steps = Vec::from_iter(plan.secrets.keys().cloned().map(Step::CopySecret));
        steps.extend(gone.cloned().map(Step::Remove).chain(servers.keys().cloned().map(Step::Install)));
        self.carry_out(plan, steps, servers)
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
            secrets: BTreeMap::new(),
            probes: BTreeMap::new(),
            is_traced: false,
        }
    }
}
