//! What is wanted of a host, and the plan that gets it there.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::config::Site;
use crate::deploy::{BuildSpec, Download, GatewaySpec, LocalSecret, NotifySpec, Observed, Obstacle, ServerSpec, Step};
use crate::estimate::Ledger;

pub struct Wanted {
    pub site: Site,
    /// The servers that the command is about.
    pub servers: BTreeMap<String, ServerSpec>,
    pub boot_unit: Option<String>,
    /// Without one, a deployed gateway goes as soon as no server is behind it.
    pub gateway: Option<GatewaySpec>,
    pub notify: Option<NotifySpec>,
    /// By their paths on the host.
    pub secrets: BTreeMap<String, LocalSecret>,
    /// Whether deployed servers that are not among them are removed. If not, they are carried over as they are.
    pub prunes: bool,
    /// The host with no server running. Where its cards are not known, their servers are all stopped first.
    pub room: Ledger,
    /// Whether a profile allows a card or RAM to be overfilled, having found the estimate wrong.
    pub overrules_fit: bool,
    /// For a rollback, the generation that it returns to. Units that were replaced since then get their place back.
    pub returns_to: Option<u64>,
}

impl Wanted {
    /// These servers, beside the others as they are deployed.
    pub fn only(servers: BTreeMap<String, ServerSpec>, site: &Site, room: &Ledger) -> Wanted {
        Wanted {
            site: site.clone(),
            servers,
            boot_unit: None,
            gateway: None,
            notify: None,
            secrets: BTreeMap::new(),
            prunes: false,
            room: room.clone(),
            overrules_fit: false,
            returns_to: None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The generation that the steps lead to.
    pub servers: BTreeMap<String, ServerSpec>,
    pub boot_unit: Option<String>,
    pub gateway: Option<GatewaySpec>,
    pub gateway_change: Option<GatewayChange>,
    pub notify: Option<NotifySpec>,
    pub notify_change: Option<Action>,
    /// Those that the host lacks, or has with other content.
    pub secrets: BTreeMap<String, LocalSecret>,
    /// In the order that they take effect.
    pub changes: Vec<ServerChange>,
    pub steps: Vec<Step>,
    /// What the host must fetch before the first step.
    pub downloads: Vec<PendingDownload>,
    pub builds: Vec<BuildSpec>,
    /// Whether the boot unit has to be written, even if no server changes.
    pub mends_boot: bool,
    /// What is wrong with the fleet's own files on the host.
    pub mends: Vec<String>,
    /// Replaced units that get their place back.
    pub reinstates: Vec<String>,
    /// Each stops the plan from being applied.
    pub obstacles: Vec<Obstacle>,
    pub warnings: Vec<String>,
    /// Files that a server to be stopped was verified with, and that are gone or changed.
    pub no_way_back: Vec<String>,
}

impl Plan {
    pub fn changes_server(&self, name: &str) -> bool {
        self.changes.iter().any(|change| change.name == name || change.renamed_from.as_deref() == Some(name))
    }

    pub fn is_empty(&self) -> bool {
        let has_other_work = self.mends_boot
            || !self.mends.is_empty()
            || !self.reinstates.is_empty()
            || self.gateway_change.is_some()
            || self.notify_change.is_some()
            || !self.secrets.is_empty();
        self.changes.is_empty() && self.downloads.is_empty() && self.builds.is_empty() && !has_other_work
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Restart,
    /// Its record or unit changes, and its process does not.
    Update,
    /// The same, with its name.
    Rename,
    Start,
    Stop,
    Remove,
}

#[derive(Clone, Debug)]
pub struct ServerChange {
    pub name: String,
    pub action: Action,
    /// Whether a process is started for it.
    pub starts: bool,
    /// The unit that it takes over from.
    pub retires: Option<String>,
    pub renamed_from: Option<String>,
    /// Whatever a diff of its settings would not show.
    pub reasons: Vec<String>,
}

impl ServerChange {
    pub(super) fn new(name: &str, action: Action) -> ServerChange {
        let starts = matches!(action, Action::Restart | Action::Start);
        ServerChange { name: name.into(), action, starts, retires: None, renamed_from: None, reasons: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct GatewayChange {
    pub action: Action,
    pub reasons: Vec<String>,
}

/// A download, and the bytes of it that the host still lacks.
#[derive(Clone, Debug)]
pub struct PendingDownload {
    pub download: Download,
    pub left: u64,
}

/// A plan, with the host as it was when the plan was made.
pub struct HostPlan {
    pub host: String,
    pub observed: Observed,
    pub room: Ledger,
    pub plan: Plan,
}

impl HostPlan {
    /// A server as it runs now, and as it will.
    pub fn before_and_after(&self, name: &str) -> [Option<&ServerSpec>; 2] {
        let before = self.observed.deployed(name).filter(|_| self.observed.is_up(name));
        let after =
            self.plan.servers.get(name).filter(|server| server.is_running && !self.observed.held.contains(name));
        [before, after]
    }

    /// The MiB that servers are given of each card that the plan touches, now and afterwards. Of those that are
    /// on demand, the largest counts.
    pub fn card_budgets(&self) -> BTreeMap<usize, [u64; 2]> {
        let changed = self.plan.changes.iter().flat_map(|change| self.before_and_after(&change.name)).flatten();
        let mut budgets: BTreeMap<_, _> =
            changed.flat_map(|server| server.shares.keys()).map(|&card| (card, [0, 0])).collect();
        let names: BTreeSet<&String> = self.observed.servers.keys().chain(self.plan.servers.keys()).collect();
        for (card, totals) in &mut budgets {
            for (when, total) in totals.iter_mut().enumerate() {
                let servers = names.iter().filter_map(|name| self.before_and_after(name)[when]);
                let of = |is_on_demand| {
                    let chosen = servers.clone().filter(move |server| server.is_on_demand() == is_on_demand);
                    chosen.filter_map(|server| Some(server.shares.get(card)?.budget_mib))
                };
                *total = of(false).sum::<u64>() + of(true).max().unwrap_or(0);
            }
        }
        budgets
    }
}
