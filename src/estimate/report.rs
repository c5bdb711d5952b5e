//! The result of an estimate. All sizes are in bytes.

use std::ops::Range;
use std::sync::Arc;

use super::{Note, Overhead, Provenance};
use crate::base::as_mib;
use crate::llama::{CacheType, Confidence};

/// What llama-server allocates and logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::AddAssign, serde::Serialize)]
pub struct Buffers {
    #[serde(rename = "weights_mib", serialize_with = "as_mib")]
    pub weights: u64,
    #[serde(rename = "kv_mib", serialize_with = "as_mib")]
    pub kv: u64,
    #[serde(rename = "state_mib", serialize_with = "as_mib")]
    pub state: u64,
    #[serde(rename = "compute_mib", serialize_with = "as_mib")]
    pub compute: u64,
    /// Rotation matrices, LoRA adapters, the expert cache, hidden states for a draft, outputs and `extra_memory`.
    #[serde(rename = "other_mib", serialize_with = "as_mib")]
    pub other: u64,
}

impl Buffers {
    pub fn total(&self) -> u64 {
        self.weights + self.kv + self.state + self.compute + self.other
    }
}

/// One process's share of one card.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceUse {
    /// The card's position in the workload.
    pub gpu: usize,
    /// The model's layers here, without the output layer.
    pub layers: Range<usize>,
    /// Everything, the draft and the projector included.
    pub buffers: Buffers,
    pub draft: Buffers,
    pub projector: Buffers,
    pub overhead: Overhead,
    /// For the estimate's own error.
    pub margin: u64,
    /// The part of the budget that comes of unused space in compute buffers. It rises and falls erratically with the context
    /// and the batch, and the rest only grows with them.
    pub waste: u64,
}

impl DeviceUse {
    /// What the driver should report with every slot full and busy.
    pub fn peak(&self) -> u64 {
        self.buffers.total() + self.overhead.total()
    }

    /// What verdicts count.
    pub fn budget(&self) -> u64 {
        self.peak() + self.margin
    }

    /// The budget as a bar shows it: weights, caches and state, compute, and the driver with the margin.
    pub fn by_kind(&self) -> [u64; 4] {
        let Buffers { weights, kv, state, compute, other } = self.buffers;
        [weights, kv + state, compute + other, self.overhead.total() + self.margin]
    }
}

/// One process's RAM. The four parts do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct RamUse {
    /// The process itself, its buffers, and weights that are copied or locked.
    #[serde(rename = "resident_mib", serialize_with = "as_mib")]
    pub resident: u64,
    /// Weights in the page cache, which the kernel may drop and read again.
    #[serde(rename = "mapped_mib", serialize_with = "as_mib")]
    pub mapped: u64,
    /// KV cache and recurrent state.
    #[serde(rename = "kv_mib", serialize_with = "as_mib")]
    pub kv: u64,
    /// The most that the prompt cache and checkpoints grow to.
    #[serde(rename = "growth_mib", serialize_with = "as_mib")]
    pub growth: u64,
}

impl RamUse {
    /// What the process cannot start without.
    pub fn required(&self) -> u64 {
        self.resident.saturating_add(self.kv)
    }

    pub fn by_kind(&self) -> [u64; 4] {
        [self.resident, self.kv, self.mapped, self.growth]
    }
}

/// The KV cache of one layer.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerCache {
    pub layer: usize,
    /// The card's position in the workload, or none for RAM.
    pub gpu: Option<usize>,
    /// Tokens in each stream.
    pub cells: u64,
    pub is_windowed: bool,
    pub head_k: u64,
    pub head_v: u64,
    /// The real type, after any fallback.
    pub k: Arc<CacheType>,
    /// Latent attention has no V.
    pub v: Option<Arc<CacheType>>,
    pub k_bytes: u64,
    pub v_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// The cards that the process uses, in the workload's order.
    pub devices: Vec<DeviceUse>,
    pub ram: RamUse,
    /// As a device's `waste`, of the resident RAM.
    pub ram_waste: u64,
    pub slots: u64,
    /// As the server reports it: rounded up, and capped at the trained context.
    pub ctx_per_slot: u64,
    /// Whether the slots draw on one pool.
    pub is_unified: bool,
    pub confidence: Confidence,
    pub notes: Vec<Note>,
    /// The model's caches, without a draft's.
    pub caches: Vec<LayerCache>,
}

impl Estimate {
    pub fn source(&self) -> Provenance {
        self.notes.iter().filter_map(Note::source).max().unwrap_or(Provenance::Replay)
    }
}
