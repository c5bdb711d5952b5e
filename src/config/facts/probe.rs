//! What a host's build said of a server's buffers. Part of the lock, so a stored format.

use serde::{Deserialize, Serialize};

use super::HostFacts;
use crate::llama::Breakdown;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockedProbe {
    /// A hash of the settings, variables and cards that it is about.
    pub configuration: String,
    pub runtime: String,
    pub models: Vec<String>,
    pub gpus: Vec<usize>,
    /// None until an apply has had room to ask.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<ProbeAnswer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeAnswer {
    pub said: Breakdown,
    /// Our own figures for the same, and the release that made them. Another release's say nothing of this one's errors.
    pub replayed: Breakdown,
    pub replayed_by: String,
}

impl LockedProbe {
    pub fn still_holds(&self, then: &HostFacts, now: &HostFacts) -> bool {
        then.serves_like(now, &self.runtime, &self.models)
    }

    /// Whether the two differ in their settings at most.
    pub fn is_near(&self, other: &LockedProbe) -> bool {
        (&self.runtime, &self.models, &self.gpus) == (&other.runtime, &other.models, &other.gpus)
    }
}
