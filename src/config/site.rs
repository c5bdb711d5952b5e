//! A fleet's place on a host. The lock, a host's state and the boot unit hold it, so it is a stored format.

use serde::{Deserialize, Serialize};

use crate::estimate::cards::{Card, Maker};

/// What keeps supervisors running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    User,
    System,
    None,
}

impl Manager {
    pub fn default_state_dir(self, fleet: &str) -> String {
        format!("{}/llama-fleet/{fleet}", if self == Manager::System { "/var/lib" } else { "~/.local/state" })
    }

    pub fn name(self) -> &'static str {
        match self {
            Manager::User => "user",
            Manager::System => "system",
            Manager::None => "none",
        }
    }
}

/// How a host's AMD and Intel cards are numbered, after its NVIDIA ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CardOrder {
    #[default]
    IntegratedLast,
    /// As release 0.1 did it. A fleet that was locked so stays so, since its profiles name cards by number.
    ByAddress,
}

impl CardOrder {
    pub fn puts_last(self, card: &Card) -> bool {
        // That release did not list Intel's.
        card.is_integrated && (self == CardOrder::IntegratedLast || card.maker == Some(Maker::Intel))
    }
}

/// One fleet's place on one host. As arguments, it is part of the boot unit.
#[derive(Clone, Debug, derive_more::PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Site {
    #[arg(long = "name", id = "fleet_name")]
    pub fleet: String,
    #[arg(long = "systemd")]
    pub manager: Manager,
    /// May start with `~`.
    #[arg(long)]
    pub state_dir: String,
    /// The lock's, which only a controller can tell.
    #[arg(skip)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[partial_eq(skip)]
    pub card_order: Option<CardOrder>,
}

impl Site {
    /// The directive that says whose a unit is. systemd ignores those that start with `X-`.
    pub const MARKER: &str = "X-Fleet";

    /// The fleet that a unit's text says it belongs to.
    pub fn owner_of(unit: &str) -> Option<&str> {
        unit.lines().find_map(|line| line.strip_prefix(Site::MARKER)?.strip_prefix('='))
    }

    pub fn to_args(&self) -> [&str; 6] {
        ["--name", &self.fleet, "--systemd", self.manager.name(), "--state-dir", &self.state_dir]
    }

    /// The folder, under systemd's own for caches, in which system units save their slots.
    pub fn cache_name(&self) -> String {
        format!("llama-fleet-{}", self.fleet)
    }

    /// Its unit has this name with `.service`, and so has its runtime folder without.
    pub fn gateway_name(&self) -> String {
        format!("llama-gateway-{}", self.fleet)
    }

    pub fn gateway_unit_name(&self) -> String {
        self.gateway_name() + ".service"
    }

    pub fn recorder_unit_name(&self) -> String {
        format!("llama-recorder-{}.service", self.fleet)
    }

    pub fn boot_unit_name(&self) -> String {
        format!("llama-fleet-{}.service", self.fleet)
    }
}
