//! Where a fleet keeps things on a host.

use std::path::{Path, PathBuf};

pub fn unit_name(server: &str) -> String {
    format!("fleet-{server}.service")
}

/// What a server's new process is called while the old one still has its name. No profile can be named so.
pub fn second_name(server: &str) -> String {
    format!("_{server}")
}

/// The state folder. It may be one that the operator also uses, so only these entries are ever removed.
#[derive(Clone, Debug)]
pub struct Layout(PathBuf);

impl Layout {
    /// The name that the gateway's log has among the servers'.
    pub const GATEWAY_LOG: &str = "(gateway)";

    pub fn new(root: impl Into<PathBuf>) -> Layout {
        Layout(root.into())
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn binary(&self) -> PathBuf {
        self.0.join("bin/fleet")
    }

    pub fn binary_id(&self) -> PathBuf {
        self.0.join("bin/fleet.id")
    }

    /// Renaming this file into place commits a change.
    pub fn state(&self) -> PathBuf {
        self.0.join("fleet-state.json")
    }

    /// Everything else, apart from the binary.
    pub fn data(&self) -> PathBuf {
        self.0.join("fleet-data")
    }

    /// The state and its generation once more, so that no one damaged file loses either.
    pub fn spare_record(&self) -> PathBuf {
        self.data().join("spare-record.json")
    }

    /// What a change in progress has touched.
    pub fn pending(&self) -> PathBuf {
        self.data().join("pending.json")
    }

    pub fn last_outcome(&self) -> PathBuf {
        self.data().join("last-outcome.json")
    }

    pub fn lock(&self) -> PathBuf {
        self.data().join("lock")
    }

    pub fn reserve(&self) -> PathBuf {
        self.data().join("reserve")
    }

    pub fn facts_cache(&self) -> PathBuf {
        self.data().join("facts.json")
    }

    /// What `tune` has measured.
    pub fn trials(&self) -> PathBuf {
        self.data().join("trials.json")
    }

    pub fn generations(&self) -> PathBuf {
        self.data().join("generations")
    }

    pub fn generation(&self, number: u64) -> PathBuf {
        self.generations().join(format!("{number}.json"))
    }

    pub fn shipped(&self) -> PathBuf {
        self.data().join("files")
    }

    pub fn pins(&self, server: &str) -> PathBuf {
        self.data().join(format!("servers/{server}.json"))
    }

    pub fn secrets(&self) -> PathBuf {
        self.0.join(crate::config::SECRETS_FOLDER)
    }

    /// A folder of saved slots for each server. A system unit's account cannot write here, and has systemd's instead.
    pub fn caches(&self) -> PathBuf {
        self.data().join("caches")
    }

    pub fn gateway_table(&self) -> PathBuf {
        self.data().join("gateway.json")
    }

    /// Without systemd, the stand-in for its unit's runtime folder.
    pub fn gateway_run_dir(&self) -> PathBuf {
        self.data().join("gateway")
    }

    /// Has a file for each renamed server whose process is older than its name. It holds the name that the process has.
    pub fn renamed(&self) -> PathBuf {
        self.data().join("renamed")
    }

    /// The events and samples.
    pub fn record(&self) -> PathBuf {
        self.data().join("record")
    }

    /// A unit's runtime folder, under systemd's own.
    pub fn runtime_directory(server: &str) -> String {
        format!("llama-fleet-{server}")
    }

    /// Without systemd, the stand-in for a unit's runtime folder.
    pub fn run_dir(&self, server: &str) -> PathBuf {
        self.data().join("run").join(server)
    }

    /// Without systemd, the log, and the older part that it was last cut from.
    pub fn logs(&self, server: &str) -> [PathBuf; 2] {
        ["log", "log.1"].map(|ending| self.data().join(format!("logs/{server}.{ending}")))
    }
}
