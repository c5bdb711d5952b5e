//! What a running server was seen to hold. Part of the lock, so a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::HostFacts;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// A hash of the settings, variables and cards that it ran with.
    pub configuration: String,
    pub runtime: String,
    pub models: Vec<String>,
    /// By card index.
    pub gpus: BTreeMap<usize, MeasuredCard>,
    /// What the kernel could not take back from it.
    pub ram_mib: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeasuredCard {
    pub card: String,
    pub used_mib: u64,
    /// The driver's overhead for one process, as near to the assumed figure as this measurement allows.
    pub overhead_mib: u64,
}

impl Measurement {
    pub fn still_holds(&self, then: &HostFacts, now: &HostFacts) -> bool {
        then.serves_like(now, &self.runtime, &self.models)
    }

    /// A server only grows as it serves, so an earlier, higher reading of the same configuration is the better one.
    pub fn keep_highest(&mut self, earlier: &Measurement) {
        if earlier.configuration != self.configuration {
            return;
        }
        self.ram_mib = self.ram_mib.max(earlier.ram_mib);
        for (index, now) in &mut self.gpus {
            let is_higher = |before: &&MeasuredCard| before.card == now.card && before.used_mib > now.used_mib;
            if let Some(before) = earlier.gpus.get(index).filter(is_higher) {
                now.clone_from(before);
            }
        }
    }
}
