//! What a host has: its cards, RAM, runtimes and models.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::BuildPin;
use crate::base::MIB;
use crate::config::CardOrder;
use crate::estimate::Card;
use crate::llama::{Build, Digest};

/// Part of the lock, so a stored format. Paths are as profiles write them, after `model_dir`.
#[derive(Clone, Debug, Default, derive_more::PartialEq, Serialize, Deserialize)]
pub struct HostFacts {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ram_mib: Option<u64>,
    /// The CPUs that a container or a slice allows, where the machine has more. A lock of release 0.1 lacks it, and is
    /// not out of date for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[partial_eq(skip)]
    pub cpu_limit: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Vec<DetectedGpu>>,
    /// By the runtime's key.
    #[serde(default)]
    pub runtimes: BTreeMap<String, RuntimeFacts>,
    #[serde(default)]
    pub models: BTreeMap<String, Arc<Digest>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuntimeFacts {
    /// What `--version` says. It is for people: nothing is decided by it.
    pub version: String,
    /// Of the binary and llama.cpp's libraries, which tells a rebuild that has the same flags.
    pub bytes: u64,
    /// Where a bare name was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// Whether it is the one program `llama`, which serves as `llama serve`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unified: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<BuildPin>,
    pub build: Arc<Build>,
}

impl RuntimeFacts {
    pub fn in_short(&self) -> String {
        self.pin.as_ref().map_or_else(|| self.version.clone(), BuildPin::in_short)
    }
}

/// Part of the lock, so a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DetectedGpu {
    pub name: String,
    pub total_mib: u64,
    /// What the driver's own reserve leaves, where it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usable_mib: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// Whether it is an integrated one that works in memory which the firmware took from the RAM.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_memory: bool,
}

impl DetectedGpu {
    pub fn card(&self) -> Card {
        let bytes = |mib: u64| mib.saturating_mul(MIB);
        let card = Card::detected(&self.name, bytes(self.total_mib), self.usable_mib.map(bytes));
        Card { is_unified: card.is_unified && !self.has_own_memory, ..card }
    }
}

/// A host's answer to an `InventoryQuery`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub facts: HostFacts,
    /// Why each path that is missing from the facts could not be read.
    pub failures: BTreeMap<String, String>,
}

impl HostFacts {
    /// Whether `now` has the same cards. Release 0.1 did not list most integrated GPUs, and they come last.
    pub fn has_cards_of(&self, now: &HostFacts) -> bool {
        let Some((then, now)) = self.gpus.as_ref().zip(now.gpus.as_ref()) else { return self.gpus == now.gpus };
        now.strip_prefix(&then[..]).is_some_and(|more| more.iter().all(|gpu| gpu.card().is_integrated))
    }

    /// The order that its cards were numbered in.
    pub fn card_order(&self) -> Option<CardOrder> {
        let are_integrated = self.gpus.as_ref()?.iter().map(|gpu| gpu.card().is_integrated);
        Some(if are_integrated.is_sorted() { CardOrder::IntegratedLast } else { CardOrder::ByAddress })
    }

    /// Whether a build, these models and the cards are the same in both.
    pub fn serves_like(&self, other: &HostFacts, runtime: &str, models: &[String]) -> bool {
        self.has_cards_of(other)
            && self.runtimes.get(runtime) == other.runtimes.get(runtime)
            && models.iter().all(|path| self.models.get(path) == other.models.get(path))
    }

    /// Those of its own models and some others, each once. A projector's is not one that a build is asked about.
    pub fn architectures_with(&self, others: &[String]) -> Vec<String> {
        let all = self.models.values().map(|digest| &digest.architecture).chain(others);
        all.filter(|name| *name != "clip").sorted().dedup().cloned().collect()
    }

    /// Takes the model or runtime that other facts have at a path.
    pub fn copy_from(&mut self, other: &HostFacts, path: &str) {
        self.models.extend(other.models.get(path).map(|digest| (path.into(), digest.clone())));
        self.runtimes.extend(other.runtimes.get(path).map(|facts| (path.into(), facts.clone())));
    }
}

impl Inventory {
    /// Only `fleet lock` gets builds, and asks them for their features.
    pub fn take_builds_from(&mut self, locked: &HostFacts, is_declared: impl Fn(&str) -> bool) {
        for (key, facts) in &locked.runtimes {
            if self.facts.runtimes.get(key) == Some(facts) || (facts.pin.is_some() && is_declared(key)) {
                self.facts.runtimes.insert(key.clone(), facts.clone());
            }
        }
    }

    /// Takes what could not be read now from earlier facts: a disk that is not mounted changes no model.
    pub fn fall_back_on(&mut self, earlier: &HostFacts) {
        self.failures.keys().for_each(|path| self.facts.copy_from(earlier, path));
    }

    /// Takes what another inventory found at a path, or why it found nothing.
    pub fn copy_from(&mut self, other: &Inventory, path: &str) {
        self.facts.copy_from(&other.facts, path);
        self.failures.extend(other.failures.get(path).map(|cause| (path.into(), cause.clone())));
    }
}
