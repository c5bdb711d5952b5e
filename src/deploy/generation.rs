//! What is deployed on a host.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    BuildSpec, Download, GatewaySpec, KeptCopy, Launch, Layout, NotifySpec, Pins, PublicPort, Route, Sample, TurnRules,
};
use crate::base::address::addresses_overlap;
use crate::base::units::MIB;
use crate::config::{Manager, ProfileState, Site};
use crate::estimate::Demand;
use crate::llama::http::ServiceKind;

/// The host's record of one fleet. Writing it commits a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub format: u32,
    pub fleet: String,
    pub manager: Manager,
    /// Grows with every commit, so that a plan made before one is refused.
    pub serial: u64,
    /// The generation in force; 0 for none.
    pub generation: u64,
    /// Servers that `fleet stop` holds down.
    pub held: BTreeSet<String>,
    /// Units stopped for a profile's `replaces`.
    pub retired: BTreeMap<String, Retired>,
}

impl State {
    pub fn empty(site: &Site) -> State {
        let (format, fleet, manager) = (super::FIRST_STATE_FORMAT, site.fleet.clone(), site.manager);
        State { format, fleet, manager, serial: 0, generation: 0, held: BTreeSet::new(), retired: BTreeMap::new() }
    }
}

/// How someone else's unit or container was, before it gave up its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub was_enabled: bool,
    pub was_active: bool,
    /// The generation that took over from it, and the servers that did.
    #[serde(default)]
    pub generation: u64,
    #[serde(default)]
    pub heirs: Vec<Heir>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heir {
    pub name: String,
    pub bind: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    pub run: Run,
    pub servers: BTreeMap<String, ServerSpec>,
    /// The unit that starts the servers at boot; none without systemd.
    pub boot_unit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<GatewaySpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<NotifySpec>,
    /// The files that each server was verified with.
    pub stamps: BTreeMap<String, Stamps>,
    pub pins: Pins,
    /// How fast each server with a `max_slowdown` was when it was verified.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub speeds: BTreeMap<String, Vec<Sample>>,
}

impl Generation {
    /// Whether release 0.1 would misread it.
    pub fn needs_later_format(&self) -> bool {
        self.gateway.is_some() || self.servers.values().any(|server| server.pin().is_some())
    }

    /// The servers that name this under `replaces`. One with no port of its own is reached at the gateway's.
    pub fn heirs_of(&self, unit: &str) -> Vec<Heir> {
        let heirs = self.servers.iter().filter(|(_, server)| server.replaces.as_deref() == Some(unit));
        let shared = self.gateway.as_ref().and_then(|gateway| gateway.address.as_ref());
        let heir = |(name, server): (&String, &ServerSpec)| match shared.filter(|_| server.port == 0) {
            Some(address) => Heir { name: name.clone(), bind: address.bind.clone(), port: address.port },
            None => Heir { name: name.clone(), bind: server.bind.clone(), port: server.port },
        };
        heirs.map(heir).collect()
    }
}

/// One command's change, under the same id on every host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// Such as `apply` or `rollback`.
    pub command: String,
    /// Seconds since 1970.
    pub time: u64,
    /// `user@machine` of the controller.
    pub user: String,
    pub commit: Option<String>,
    /// Whether the fleet's folder differed from that commit.
    pub is_dirty: bool,
}

impl Run {
    /// What a host calls its own start of the servers.
    pub const BOOT: &str = "boot";
    pub const APPLY: &str = "apply";
    pub const ROLLBACK: &str = "rollback";

    /// The same run, as it is named while it is `doing` something other than its change.
    pub fn phase(&self, doing: &str) -> Run {
        Run { command: format!("{} ({doing})", self.command), ..self.clone() }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`fleet {}` by {} (run {})", self.command, self.user, self.id)
    }
}

/// A profile, resolved into all that a host needs to run and verify it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerSpec {
    /// False only for `state: stopped`.
    pub is_running: bool,
    pub launch: Launch,
    /// Release 0.1 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<BuildSpec>,
    #[serde(default, skip_serializing_if = "TurnRules::are_usual")]
    pub turns: TurnRules,
    pub unit: Option<String>,
    /// Shipped files, by their path under the state folder's `files`.
    pub files: BTreeMap<String, String>,
    pub inputs: Vec<Input>,
    /// The inputs that are fetched from elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub downloads: Vec<Download>,
    pub expect: Expect,
    pub bind: String,
    /// 0 for one that is reached only by its gateway's address.
    pub port: u16,
    pub url: String,
    /// Behind a gateway, which then has its port and its keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
    /// By card index. Empty when it uses none.
    pub shares: BTreeMap<usize, Share>,
    /// What it must have of RAM, and the mapped weights that it would like there too.
    pub ram_mib: u64,
    pub mapped_mib: u64,
    pub replaces: Option<String>,
    pub allows_config_ini: bool,
}

/// A server's estimated memory on one card.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub peak_mib: u64,
    pub budget_mib: u64,
    /// The driver's part of the peak that does not come with load. Release 0.1 did not say.
    #[serde(default)]
    pub overhead_mib: u64,
}

/// A file on the host that a server needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub kind: InputKind,
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    Program,
    Data,
    ApiKeys,
    Secret,
}

/// What a new server must show before a change stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expect {
    pub alias: String,
    pub slots: u64,
    /// Unknown when the model could not be estimated.
    pub ctx_per_slot: Option<u64>,
    pub is_speculative: bool,
    pub service: ServiceKind,
    pub prompt: Option<String>,
    pub answer: Option<String>,
    /// How long its questions may wait behind clients, where the profile says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// How much slower than the last it may be, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_slowdown: Option<f64>,
}

/// Tells that a file was replaced, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified_ns: i64,
    pub inode: u64,
}

/// By path: a server's inputs as it names them, and its program's libraries.
pub type Stamps = BTreeMap<String, Stamp>;

/// The paths whose stamps differ, or that only `before` has.
pub fn changed_paths<'a>(before: &'a Stamps, now: &'a Stamps) -> impl Iterator<Item = &'a String> {
    before.iter().filter(|(path, stamp)| now.get(*path) != Some(stamp)).map(|(path, _)| path)
}

impl ServerSpec {
    pub fn pin(&self) -> Option<&crate::config::facts::BuildPin> {
        self.build.as_ref()?.pin.as_ref()
    }

    pub fn build_label(&self) -> Option<String> {
        Some(self.build.as_ref()?.label.clone())
    }

    pub fn kept(&self) -> Option<&KeptCopy> {
        self.build.as_ref()?.kept.as_ref()
    }

    /// The entries of the store that it needs, or that a rebuild of it would use.
    pub fn entries(&self) -> Vec<String> {
        let files = self.downloads.iter().map(|download| &download.path).chain(self.kept().map(|kept| &kept.program));
        let folders = files.filter_map(|path| Some(path.rsplit('/').nth(1)?.to_owned()));
        folders.chain(self.pin().into_iter().flat_map(super::entries_of)).collect()
    }

    pub fn is_on_demand(&self) -> bool {
        self.launch.is_on_demand
    }

    /// As its profile says it.
    pub fn state(&self) -> ProfileState {
        match (self.is_running, self.is_on_demand()) {
            (false, _) => ProfileState::Stopped,
            (true, true) => ProfileState::OnDemand,
            (true, false) => ProfileState::Running,
        }
    }

    /// Whether a running process of one is a running process of the other.
    pub fn runs_like(&self, other: &ServerSpec) -> bool {
        self.launch == other.launch && self.process_directives().eq(other.process_directives())
    }

    /// The same, were it not for their names.
    pub fn runs_like_but_for_name(&self, other: &ServerSpec) -> bool {
        // A line that starts with a space is the rest of `ExecStart`, which is the launch.
        let is_nameless = |line: &&str| {
            ![" ", "RuntimeDirectory=", "CacheDirectory=", "SyslogIdentifier="]
                .iter()
                .any(|start| line.starts_with(start))
        };
        self.launch.is_same_but_for_name(&other.launch)
            && self.process_directives().filter(is_nameless).eq(other.process_directives().filter(is_nameless))
    }

    /// Its unit's `[Service]` section. The rest says only when it is started.
    fn process_directives(&self) -> impl Iterator<Item = &str> {
        self.unit.iter().flat_map(|unit| unit.lines()).skip_while(|line| *line != "[Service]")
    }

    /// The same server, as a process and a unit of another name.
    pub fn under_name(&self, process: &str) -> ServerSpec {
        let mut copy = self.clone();
        let lines = |name: &str| {
            [format!("\n    --name {name} \\\n"), format!("\nRuntimeDirectory={}\n", Layout::runtime_directory(name))]
        };
        for (old, new) in lines(&self.launch.name).iter().zip(&lines(process)) {
            copy.unit = copy.unit.map(|unit| unit.replacen(old, new, 1));
        }
        copy.launch.name = process.into();
        copy
    }

    /// With those that its gateway reads for it.
    pub fn all_inputs(&self) -> Vec<Input> {
        let of_gateway = self.route.iter().flat_map(|route| &route.own_port).flat_map(PublicPort::inputs);
        self.inputs.iter().cloned().chain(of_gateway).collect()
    }

    /// Its budgets on all of its cards.
    pub fn vram_mib(&self) -> u64 {
        self.shares.values().map(|share| share.budget_mib).sum()
    }

    pub fn demand(&self) -> Demand {
        let budgets = self.shares.iter().map(|(&card, share)| (card, share.budget_mib.saturating_mul(MIB)));
        Demand::of_totals(budgets, self.ram_mib.saturating_mul(MIB))
    }

    pub fn shares_a_port_with(&self, other: &ServerSpec) -> bool {
        self.port != 0 && self.port == other.port && addresses_overlap(&self.bind, &other.bind)
    }

    pub fn is_secret(&self, path: &str) -> bool {
        self.inputs
            .iter()
            .any(|input| input.path == path && matches!(input.kind, InputKind::ApiKeys | InputKind::Secret))
    }
}
