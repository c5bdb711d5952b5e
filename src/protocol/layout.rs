//! Where a fleet keeps things on a host.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What keeps supervisors running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    User,
    System,
    None,
}

impl Manager {
    pub fn name(self) -> &'static str {
        match self {
            Manager::User => "user",
            Manager::System => "system",
            Manager::None => "none",
        }
    }
}

/// One fleet's place on one host. As arguments, it is part of the boot unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Site {
    #[arg(long = "name", id = "fleet_name")]
    pub fleet: String,
    #[arg(long = "systemd")]
    pub manager: Manager,
    /// May start with `~`.
    #[arg(long)]
    pub state_dir: String,
}

impl Site {
    /// The directive that says whose a unit is. systemd ignores those that start with `X-`.
    pub const MARKER: &str = "X-Fleet";

    /// The fleet that a unit's text says it belongs to.
    pub fn owner_of(unit: &str) -> Option<&str> {
        unit.lines().find_map(|line| line.strip_prefix(Site::MARKER)?.strip_prefix('='))
    }

    pub fn boot_unit_name(&self) -> String {
        format!("llama-fleet-{}.service", self.fleet)
    }
}

pub fn unit_name(server: &str) -> String {
    format!("fleet-{server}.service")
}

pub fn expand_home(path: &str, home: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
        _ => path.into(),
    }
}

/// A variable's value, with `~` expanded if it is a list of folders such as `LD_LIBRARY_PATH`.
pub fn expand_variable(name: &str, value: &str, home: &str) -> String {
    if !name.ends_with("PATH") {
        return value.into();
    }
    value.split(':').map(|path| expand_home(path, home)).collect::<Vec<_>>().join(":")
}

/// The home of the account that this process runs as.
pub fn own_home() -> String {
    std::env::home_dir().unwrap_or_default().display().to_string()
}

/// The state folder. It may be one that the operator also uses, so only these entries are ever removed.
#[derive(Clone, Debug)]
pub struct Layout(PathBuf);

impl Layout {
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
