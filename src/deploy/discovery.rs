//! What `fleet init` finds on a machine that no fleet describes yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::Manager;
use crate::config::facts::Inventory;
use crate::llama::Backend;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Discovery {
    pub machine: String,
    pub manager: Manager,
    /// The account whose user units would die at logout.
    pub not_lingering: Option<String>,
    /// Whether a fleet with the default name already runs there.
    pub is_deployed: bool,
    pub has_running_server: bool,
    /// By card, what programs other than llama-server hold now.
    pub other_use_mib: Vec<u64>,
    pub free_ports: Vec<u16>,
    pub runtime: Option<FoundRuntime>,
    /// The hardware, that runtime and every GGUF file. Paths in the home folder start with `~`.
    pub inventory: Inventory,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundRuntime {
    pub bin: String,
    pub backend: Backend,
    /// The variables that it needs.
    pub env: BTreeMap<String, String>,
}
