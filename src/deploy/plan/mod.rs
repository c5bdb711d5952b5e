//! Decides how to get one host from what it runs to what is wanted. Every list of steps is made here.

mod actions;
mod checks;
mod downloads;
mod gateway;
mod operation;
mod order;
mod replaced;
#[cfg(test)]
mod tests;
mod transactions;
mod types;

use std::collections::BTreeMap;

pub use self::downloads::{before_fetching, builds_of, downloads_of};
pub use self::operation::Operation;
pub use self::replaced::after_removal as reinstated_after_removal;
pub use self::transactions::Planner;
pub use self::types::{Action, GatewayChange, HostPlan, PendingDownload, Plan, ServerChange, Wanted};
use crate::deploy::{Groundwork, MissingFiles, Observed, Step};

/// `missing` is what the host lacks of the files that it will fetch before the change begins.
pub fn plan(observed: &Observed, wanted: &Wanted, missing: &MissingFiles, found: &Groundwork) -> Plan {
    let (mut observed, secrets) =
        (downloads::once_fetched(observed, wanted, missing), gateway::secrets_to_copy(wanted, found));
    gateway::once_copied(&mut observed, &secrets);
    observed.obstacles.extend(found.obstacles.iter().cloned());
    let observed = &observed;
    let mut servers = if wanted.prunes { BTreeMap::new() } else { observed.deployed_servers() };
    servers.extend(wanted.servers.clone());
    let (changes, steps) = order::arrange(actions::decide(observed, wanted), observed, &servers, &wanted.room);
    let boot_differs = observed.generation.as_ref().is_some_and(|deployed| deployed.boot_unit != wanted.boot_unit);
    let gateway = gateway::after(&servers, observed, wanted);
    let mut plan = Plan {
        gateway_change: gateway::change(gateway.as_ref(), observed),
        gateway,
        notify: wanted.notify.clone(),
        notify_change: match (observed.generation.as_ref().and_then(|now| now.notify.as_ref()), &wanted.notify) {
            (None, new) => new.as_ref().map(|_| Action::Create),
            (Some(_), None) => Some(Action::Remove),
            (Some(old), Some(new)) => (old != new).then_some(Action::Update),
        },
        secrets,
        servers,
        boot_unit: wanted.boot_unit.clone(),
        changes,
        steps,
        downloads: downloads::pending(wanted, missing),
        builds: downloads::pending_builds(wanted, missing),
        mends_boot: observed.has_boot_drift || boot_differs,
        mends: observed.damage.clone(),
        ..Plan::default()
    };
    plan.reinstates = replaced::after_rollback(&plan, observed, wanted);
    plan.steps.extend(plan.reinstates.iter().cloned().map(Step::Reinstate));
    plan.steps.splice(..0, gateway::first_steps(&plan));
    plan.obstacles.extend(gateway::port_obstacle(&plan));
    checks::review(&mut plan, observed, wanted);
    plan
}
