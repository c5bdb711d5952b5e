//! What an agent finds on its host.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Endings, GatewaySpec, Generation, LiveGateway, Outcome, Pins, Retired, Run, ServerSpec, ServerState, Stamps,
    Status, Trial,
};
use crate::config::Manager;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    /// The host's clock, in seconds since 1970.
    pub time: u64,
    pub serial: u64,
    /// What the deployed servers run under, if there are any.
    pub manager: Option<Manager>,
    pub generation: Option<Generation>,
    pub held: BTreeSet<String>,
    /// Each server of the generation.
    pub servers: BTreeMap<String, LiveServer>,
    /// Where one is deployed, or found running.
    #[serde(default)]
    pub gateway: Option<LiveGateway>,
    /// Whether the boot unit is not as the generation has it, or is not enabled.
    pub has_boot_drift: bool,
    /// The files of the wanted servers, as they are now.
    pub wanted_stamps: BTreeMap<String, Stamps>,
    /// What would stop a wanted server from starting.
    pub obstacles: Vec<Obstacle>,
    /// The same for the wanted servers that are held down.
    #[serde(default)]
    pub obstacles_once_released: Vec<Obstacle>,
    /// What is wrong with the fleet's own files there. Any change mends it.
    #[serde(default)]
    pub damage: Vec<String>,
    /// The units that gave up their place, and could have it back.
    #[serde(default)]
    pub retired: BTreeMap<String, Retired>,
    /// The units named under `replaces` that are still running or enabled.
    pub replaceable: BTreeSet<String>,
    pub pins: Pins,
    /// By card index, where the driver can be asked.
    pub cards: BTreeMap<usize, CardUse>,
    /// The account whose user units die at logout, if lingering is off.
    pub not_lingering: Option<String>,
    /// The change that is being made now.
    pub busy_with: Option<Run>,
    /// A change that died before it could commit or undo.
    pub interrupted: Option<Run>,
    /// A loopback port that nothing listens on, and that no client would try. It is sought only for wanted servers.
    pub spare_port: Option<u16>,
    /// Whether it has any events or samples. A host that release 0.1 deployed has none until its next change or boot.
    #[serde(default)]
    pub keeps_record: bool,
    /// Why its latest notification has not arrived.
    #[serde(default)]
    pub notify_trouble: Option<String>,
}

impl Observed {
    pub fn deployed(&self, name: &str) -> Option<&ServerSpec> {
        self.generation.as_ref()?.servers.get(name)
    }

    pub fn deployed_servers(&self) -> BTreeMap<String, ServerSpec> {
        self.generation.as_ref().map(|generation| generation.servers.clone()).unwrap_or_default()
    }

    pub fn deployed_gateway(&self) -> Option<&GatewaySpec> {
        self.generation.as_ref()?.gateway.as_ref()
    }

    pub fn is_booting(&self) -> bool {
        self.busy_with.as_ref().is_some_and(|run| run.command == Run::BOOT)
    }

    pub fn is_up(&self, name: &str) -> bool {
        self.servers.get(name).is_some_and(|live| live.state.is_up())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveServer {
    pub state: ServerState,
    pub status: Option<Status>,
    /// The name of its unit and process, which a renamed server keeps until its next start. Release 0.1 does not say.
    #[serde(default)]
    pub runs_as: Option<String>,
    /// What keeps systemd from starting its supervisor.
    #[serde(default)]
    pub unit_waits_for: Option<String>,
    /// Ways in which its unit or process is not what was deployed.
    pub drift: Vec<String>,
    /// Files that have been replaced or removed since it was verified.
    pub changed_files: Vec<String>,
    /// The same for the files of its build, where a copy of that was kept.
    #[serde(default)]
    pub rebuilt_files: Vec<String>,
    /// Drop-ins that someone else added. They are reported, and never removed.
    pub drop_ins: Vec<String>,
    /// What the driver reports for it, by card index.
    pub used_mib: BTreeMap<usize, u64>,
    pub resident_mib: Option<u64>,
    /// The part of that which is not mapped from files.
    pub private_mib: Option<u64>,
    #[serde(default)]
    pub endings: Endings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Obstacle {
    /// `None` concerns the whole host.
    pub server: Option<String>,
    pub message: String,
    pub help: String,
}

impl Obstacle {
    pub fn new(server: Option<&str>, message: impl Into<String>, help: impl Into<String>) -> Obstacle {
        Obstacle { server: server.map(str::to_owned), message: message.into(), help: help.into() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CardUse {
    pub name: String,
    pub total_mib: u64,
    pub used_mib: Option<u64>,
    /// The part that is neither this fleet's nor a replaced unit's; unknown where processes cannot be told apart.
    pub others_mib: Option<u64>,
    /// The processes that are not this fleet's.
    #[serde(default)]
    pub others: Vec<CardUser>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CardUser {
    pub program: String,
    pub pid: u32,
    pub mib: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// Oldest first. The last is in force.
    pub generations: Vec<Generation>,
    /// How the latest change ended, which a controller that lost its link has not heard.
    pub last: Option<(Run, Outcome)>,
    /// What `fleet tune` has measured lately, by each candidate's id.
    pub trials: BTreeMap<String, Trial>,
}

/// One thing that `fleet doctor` looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkup {
    pub check: String,
    pub ok: bool,
    pub detail: String,
    /// The command or change that cures it. With `ok`, the check is a warning.
    pub fix: Option<String>,
}

/// A llama-server that no fleet started. Its secrets are starred out before it leaves the host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunningServer {
    pub pid: u32,
    /// It starts with the binary's whole path, where that can be seen.
    pub argv: Vec<String>,
    /// Only those that bear on a server. Like `folder`, they are hidden in another account's process.
    pub env: Option<Vec<(String, String)>>,
    pub folder: Option<String>,
    /// Told from the libraries that it has loaded.
    pub backend: Option<String>,
    /// Which of the builds' default ports it listens on.
    pub default_port: Option<u16>,
    /// Its slots and the context of each, if it was asked and answered.
    #[serde(default)]
    pub slots_and_context: Option<(u64, u64)>,
    /// A unit that runs nothing else.
    pub unit: Option<String>,
    pub is_user_unit: bool,
    /// Its account, unless that is root.
    pub user: Option<String>,
    pub is_in_container: bool,
}
