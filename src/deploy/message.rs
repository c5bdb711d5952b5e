//! The conversation with an agent: one JSON value a line, on its stdin and stdout.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    BuildQuery, BuildSpec, Download, FetchQuery, GatewaySpec, ProbeQuery, Progress, PruneQuery, RecordQuery, Run,
    ServerSpec, Transaction, Transfer,
};
use crate::config::Site;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with what a first fleet can be made of.
    Discover(DiscoveryQuery),
    /// Answered with the facts that a lock holds.
    Inventory(InventoryQuery),
    /// Answered with `Observed`.
    Observe { site: Site, wanted: BTreeMap<String, ServerSpec> },
    /// Answered with `MissingFiles`.
    #[serde(rename = "shortfall")]
    MissingFiles {
        site: Site,
        downloads: Vec<Download>,
        #[serde(default)]
        builds: Vec<BuildSpec>,
    },
    /// Answered with `Groundwork`.
    Groundwork { site: Site, gateway: Option<GatewaySpec>, replaced: Vec<String>, secrets: Vec<String> },
    /// Answered with transfers, and then nothing.
    Fetch(FetchQuery),
    /// Answered with transfers, and then the build's `RuntimeFacts`.
    Build(Box<BuildQuery>),
    /// Answered with `Probed`. `base` is the serial that admission saw.
    Probe { site: Site, run: Run, base: u64, query: Box<ProbeQuery> },
    /// Answered with a list of `UnusedEntry`.
    Prune(PruneQuery),
    /// Answered with events, and then an `Outcome`.
    Transact(Box<Transaction>),
    /// Answered with `History`.
    History(Site),
    /// Answered with `HostRecord`, by an agent that has said that it `keeps_record`.
    Record(RecordQuery),
    /// Answered with log lines, and then nothing.
    Logs(LogQuery),
    /// Answered with a list of `Checkup`.
    Doctor {
        site: Site,
        runtimes: Vec<RuntimeQuery>,
        #[serde(default)]
        builds: Vec<BuildQuery>,
        locked_mib: u64,
    },
    /// Answered with a list of titles and values.
    Describe(Site),
    /// Answered with a list of `RunningServer`.
    Running,
    /// The same, and each is asked for its slots and context, which can take seconds.
    RunningWithContexts,
    /// Not answered. From now on the agent sends its messages in pieces, with a heartbeat while it works.
    Frame,
}

impl Request {
    pub fn name(&self) -> &'static str {
        match self {
            Request::Discover(_) => "what it has",
            Request::Inventory(_) => "its inventory",
            Request::Observe { .. } => "what runs",
            Request::MissingFiles { .. } => "the files that it lacks",
            Request::Groundwork { .. } => "what its gateway needs",
            Request::Fetch(_) => "downloads",
            Request::Build(_) => "a build",
            Request::Probe { .. } => "the size of a server's buffers",
            Request::Prune(_) => "what its store can do without",
            Request::Transact(_) => "a change",
            Request::History(_) => "its history",
            Request::Record(_) => "its record",
            Request::Logs(_) => "logs",
            Request::Doctor { .. } => "a checkup",
            Request::Describe(_) => "its system and cards",
            Request::Running | Request::RunningWithContexts => "the servers that no fleet started",
            Request::Frame => "frames",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiscoveryQuery {
    /// Where the agent was put for the question.
    pub site: Site,
    /// Where system units would have theirs.
    pub system_state_dir: String,
    /// Where to look for llama-server and for models, in place of the usual folders.
    pub bin: Option<String>,
    pub models: Vec<String>,
    /// What llama-server is run with.
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InventoryQuery {
    pub site: Site,
    /// Whether facts about files that have not changed may come from an earlier reading.
    pub may_remember: bool,
    /// By the name to answer under, the path to read.
    pub models: BTreeMap<String, String>,
    pub runtimes: BTreeMap<String, RuntimeQuery>,
    /// With these, each runtime is also asked for its features, and about them and the models' own.
    #[serde(default)]
    pub architectures: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RuntimeQuery {
    pub bin: String,
    /// What to look for on `PATH`, unless `bin` is a file. The place where it was `found` before comes first.
    #[serde(default)]
    pub bare_name: Option<String>,
    #[serde(default)]
    pub found: Option<String>,
    pub backend: String,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogQuery {
    pub site: Site,
    pub servers: Vec<String>,
    /// The most lines to send from before now.
    pub lines: Option<usize>,
    /// Seconds since 1970.
    pub since: Option<u64>,
    pub follow: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLine {
    /// Microseconds since 1970.
    pub time_us: u64,
    pub server: String,
    /// As in syslog: 3 is an error, 4 a warning and 6 information.
    pub priority: u8,
    pub text: String,
}

/// An agent's first line. It only ever gains fields, so that any two releases can tell that they differ.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub fleet_protocol: u32,
    pub version: String,
    /// Whether it takes `Request::Frame`.
    #[serde(default)]
    pub has_frames: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message<T> {
    Event(Progress),
    Transfer(Transfer),
    Log(LogLine),
    /// A line for `-vv`.
    Trace(String),
    /// The lines from before now have all been sent.
    CaughtUp,
    Reply(T),
    Error(String),
}
