//! What a supervisor says about its server, in the file `status.json` of its runtime folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Launch, Need, WorkDone};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerState {
    Loading,
    Ready,
    Sleeping,
    /// A request will load it.
    Unloaded,
    Unhealthy,
    Failed,
    Stopped,
    /// It should run, and has no supervisor.
    #[default]
    Missing,
    /// Its host did not answer.
    Unreachable,
}

impl ServerState {
    pub fn name(self) -> &'static str {
        match self {
            ServerState::Loading => "loading",
            ServerState::Ready => "ready",
            ServerState::Sleeping => "sleeping",
            ServerState::Unloaded => "unloaded",
            ServerState::Unhealthy => "unhealthy",
            ServerState::Failed => "failed",
            ServerState::Stopped => "stopped",
            ServerState::Missing => "missing",
            ServerState::Unreachable => "unreachable",
        }
    }

    pub fn is_serving(self) -> bool {
        matches!(self, ServerState::Ready | ServerState::Sleeping)
    }

    /// Whether a supervisor is at work.
    pub fn is_up(self) -> bool {
        self.may_hold_memory() || self == ServerState::Unloaded
    }

    pub fn may_hold_memory(self) -> bool {
        self.is_serving() || matches!(self, ServerState::Loading | ServerState::Unhealthy)
    }
}

/// A process that cannot be mistaken for a later one with the same pid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub started: u64,
    pub boot: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: ServerState,
    pub supervisor: ProcessId,
    pub launch: Launch,
    /// llama-server's own.
    pub pid: Option<u32>,
    /// Seconds since 1970.
    pub ready_since: Option<u64>,
    pub restarts: u32,
    /// Why the server last ended, in plain words.
    pub last_cause: Option<String>,
    /// The log lines that show that cause.
    pub last_lines: Vec<String>,
    /// What loading is waiting for, if not for itself.
    pub waiting_for: Option<String>,
    /// The same, for a change to decide by.
    #[serde(default)]
    pub need: Option<Need>,
    /// It is being stopped, or has just ended, and should be sent nothing more.
    #[serde(default)]
    pub is_leaving: bool,
    /// It is unloaded because its load failed, or because it crashes too often.
    #[serde(default)]
    pub has_load_failed: bool,
    #[serde(default)]
    pub kept_cache: Option<KeptCache>,
    /// Why it is unhealthy.
    #[serde(default)]
    pub trouble: Option<String>,
    /// The buffers that its load logged, by each card's position among its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub buffers_mib: BTreeMap<usize, u64>,
    /// The same for the cards' PCI addresses.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<usize, String>,
    /// From 0 to 1.
    pub load_progress: Option<f64>,
    pub busy_slots: Option<usize>,
    /// Of generation, in the latest request.
    pub tokens_per_second: Option<f64>,
    /// The same for reading its prompt.
    #[serde(default)]
    pub prefill_per_second: Option<f64>,
    /// Requests that have no slot yet.
    #[serde(default)]
    pub queued: Option<usize>,
    /// The tokens that its slots hold.
    #[serde(default)]
    pub context_tokens: Option<u64>,
    /// Since it loaded, as far as its log shows.
    #[serde(default)]
    pub work: WorkDone,
    /// How to reach the server from its host.
    pub local_url: String,
    /// A file whose first line is an API key that the server takes.
    pub key_file: Option<PathBuf>,
}

/// What a server was given back when it loaded, and what came of that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptCache {
    pub restored_tokens: u64,
    /// By the first request since, where the server's log shows it.
    pub reused_tokens: Option<u64>,
    /// The restores in a row, up to this one, after which the first request reused nothing.
    pub misses: u32,
}

impl KeptCache {
    /// One or two may only have been followed by a new conversation.
    const MISSES_UNTIL_DOUBT: u32 = 3;

    pub fn is_in_doubt(&self) -> bool {
        self.misses >= KeptCache::MISSES_UNTIL_DOUBT
    }

    pub fn in_words(&self) -> String {
        let KeptCache { restored_tokens, misses, .. } = self;
        match self.reused_tokens {
            _ if self.is_in_doubt() => format!(
                "nothing was reused after its last {misses} restores, so `keep_cache` may not work with this build and model"
            ),
            Some(reused) => format!("{restored_tokens} tokens were restored, and the next request reused {reused}"),
            None => format!("{restored_tokens} tokens were restored"),
        }
    }
}

impl Status {
    pub const FILE_NAME: &str = "status.json";
    /// Beside it: the supervisor's clean copy of the keys, or a private server's own key.
    pub const KEY_FILE_NAME: &str = "api-keys";
}
