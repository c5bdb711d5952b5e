//! A change to one host, and how it goes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{GatewaySpec, Measured, NotifySpec, ProbeQuery, Run, ServerSpec, Sweep, Token};
use crate::config::Site;
use crate::llama::Breakdown;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transaction {
    pub site: Site,
    pub run: Run,
    /// The serial that the plan saw. A host that has moved on refuses.
    pub base: u64,
    pub steps: Vec<Step>,
    pub held: BTreeSet<String>,
    pub change: Change,
    /// The content for each `Step::CopySecret`, by its path on the host.
    #[serde(default)]
    pub secrets: BTreeMap<String, Token>,
    /// The servers whose builds are asked for their buffers before they start.
    #[serde(default)]
    pub probes: BTreeMap<String, ProbeQuery>,
    /// Whether the host should send its trace. An older controller could not read one.
    #[serde(default)]
    pub is_traced: bool,
}

/// What is recorded once the steps have worked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a host is sent one at a time")]
pub enum Change {
    /// A new generation. On failure, the one before it is put back.
    Deploy {
        servers: BTreeMap<String, ServerSpec>,
        boot_unit: Option<String>,
        #[serde(default)]
        gateway: Option<GatewaySpec>,
        #[serde(default)]
        notify: Option<NotifySpec>,
    },
    /// The latest generation is dropped, and this earlier one is in force again; 0 for none.
    Revert { generation: u64 },
    /// The generation stays, and only what is held may change. A failure is not undone.
    Operate,
    /// Nothing of the fleet is left.
    Teardown,
    /// Nothing: the steps make room for a sweep, and are always undone.
    Try(Sweep),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Drain a server and end it.
    Stop(String),
    /// Write a server's unit and files, and leave its process alone.
    Install(String),
    /// Install a server, start it, and verify it. One that is on demand then stays loaded only if it was.
    Start(String),
    /// The same, and it stays loaded.
    Load(String),
    /// The same beside its old process, which serves until then, and is stopped once it has finished its requests.
    StartBeside(String),
    /// Start, change or upgrade the gateway, and give it the ports that it will have.
    Gateway,
    /// Write a secret that the controller sent; and put back what that replaced.
    CopySecret(String),
    RestoreSecret(String),
    /// Verify a running server again.
    Verify(String),
    /// Give a running server another name, and leave its process alone.
    Rename {
        from: String,
        to: String,
    },
    /// Stop a server, and delete its unit and files.
    Remove(String),
    /// Stop and disable a unit that a profile replaces.
    Retire(String),
    /// Give a retired unit its place back.
    Reinstate(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// For what, as a phrase.
    Waiting(String),
    Stopping(String),
    Loading {
        server: String,
        progress: Option<f64>,
    },
    Probed {
        server: String,
        said: Breakdown,
    },
    Verifying(String),
    Verified {
        server: String,
        seconds: f64,
    },
    Removed(String),
    Warning {
        server: String,
        text: String,
    },
    Failed {
        cause: String,
        log: Vec<String>,
    },
    Undoing,
    /// A sweep's candidate, by its index.
    Trying(usize),
    /// Round 0 is the warm-up.
    Measuring {
        round: u32,
        repeats: u32,
    },
    Tried {
        result: Result<Measured, String>,
        log: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Committed {
        serial: u64,
        generation: u64,
    },
    /// Nothing was touched.
    Refused(String),
    /// A sweep has ended, and the host is as it was.
    Tried,
    /// It failed, and the host is as it was.
    Undone(String),
    /// It failed, and the host is not as it was.
    Failed(String),
}
