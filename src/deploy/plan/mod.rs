//! Decides how to get one host from what it runs to what is wanted. Nothing here does I/O.

mod actions;
mod checks;
mod downloads;
mod order;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::actions::{Action, ServerChange};
pub use self::downloads::{Due, before_fetching, downloads_of, plan_with_downloads};
pub use self::order::occupied;
use crate::config::Site;
use crate::deploy::{Observed, Obstacle, Server, Step};
use crate::estimate::Ledger;

pub struct Wanted {
    pub site: Site,
    /// The servers that the command is about.
    pub servers: BTreeMap<String, Server>,
    pub boot_unit: Option<String>,
    /// Whether deployed servers that are not among them are removed. If not, they are carried over as they are.
    pub prunes: bool,
    /// The host with no server running. Where its cards are not known, their servers are all stopped first.
    pub room: Ledger,
    /// Whether a profile allows a card or RAM to be overfilled, having found the estimate wrong.
    pub overrules_fit: bool,
}

#[derive(Debug)]
pub struct Plan {
    /// The generation that the steps lead to.
    pub servers: BTreeMap<String, Server>,
    pub boot_unit: Option<String>,
    /// In the order that they take effect.
    pub changes: Vec<ServerChange>,
    pub steps: Vec<Step>,
    /// What the host must fetch before the first step.
    pub downloads: Vec<Due>,
    /// Whether the boot unit has to be written, even if no server changes.
    pub mends_boot: bool,
    /// Each stops the plan from being applied.
    pub obstacles: Vec<Obstacle>,
    pub warnings: Vec<String>,
    /// Files that a server to be stopped was verified with, and that are gone or changed.
    pub no_way_back: Vec<String>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && !self.mends_boot && self.downloads.is_empty()
    }
}

pub fn plan(observed: &Observed, wanted: &Wanted) -> Plan {
    let mut servers = if wanted.prunes { BTreeMap::new() } else { observed.deployed_servers() };
    servers.extend(wanted.servers.clone());
    let (changes, steps) = order::arrange(actions::decide(observed, wanted), observed, &servers, &wanted.room);
    let boot_differs = |deployed: &crate::deploy::Generation| deployed.boot_unit != wanted.boot_unit;
    let mut plan = Plan {
        servers,
        boot_unit: wanted.boot_unit.clone(),
        changes,
        steps,
        downloads: Vec::new(),
        mends_boot: observed.has_boot_drift || observed.generation.as_ref().is_some_and(boot_differs),
        obstacles: Vec::new(),
        warnings: Vec::new(),
        no_way_back: Vec::new(),
    };
    checks::review(&mut plan, observed, wanted);
    plan
}

/// The steps that take a host from a change that it has committed back to what it ran `before`.
pub fn reversal(before: &Observed, change: &Plan, now: &Observed, site: &Site, room: &Ledger) -> Vec<Step> {
    let touched = |name: &String| change.changes.iter().any(|change| change.name == *name);
    let mut servers = before.deployed_servers();
    // A server that was down is not the change's to bring up.
    servers.iter_mut().for_each(|(name, server)| server.is_running &= before.is_up(name));
    let wanted =
        Wanted { site: site.clone(), servers, boot_unit: None, prunes: true, room: room.clone(), overrules_fit: false };
    let changes = actions::decide(now, &wanted).into_iter().filter(|change| touched(&change.name)).collect();
    let (_, mut steps) = order::arrange(changes, now, &wanted.servers, room);
    let retired = change.steps.iter().filter_map(|step| if let Step::Retire(unit) = step { Some(unit) } else { None });
    steps.extend(retired.cloned().map(Step::Reinstate));
    steps
}
