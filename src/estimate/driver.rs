//! The memory that no log line shows, and the margin for what the estimate gets wrong.
//!
//! The constants here are the only fitted ones. `scripts/memory/calibrate.py` derives them from the measured runs.

use super::graph::GraphNeeds;
use super::{Buffers, Card, Confidence, Workload};
use crate::base::{MIB, as_mib};
use crate::llama::{Backend, ReleaseTrait};

/// cuBLAS's state, for each context that multiplies float matrices.
const BLAS: u64 = 62 * MIB;

/// The streams, handles and workspace of each context after the first.
const FURTHER_CONTEXT: u64 = 12 * MIB;
/// The scratch pool grows in steps of this size (`ggml_cuda_pool_vmm`).
const POOL_STEP: u64 = 2 * MIB;

/// What each context takes on each card to exchange partial results, under `split_mode: tensor`.
const EXCHANGE: u64 = 40 * MIB;
/// Without virtual memory a pool keeps the smaller buffers that it has outgrown (`ggml_cuda_pool_leg`).
const OUTGROWN_POOL: u64 = 2;

/// With Vulkan, flash attention on heads larger than this outgrows the registers, and the driver sets memory aside
/// for each value more.
const VULKAN_HEAD: u64 = 192;
const VULKAN_SPILL: u64 = 860 << 10;

/// No margin is larger, but for a guess or for a very large compute buffer.
pub(super) const WIDEST_MARGIN: u64 = 896 * MIB;
/// No margin is smaller.
pub(super) const LEAST_MARGIN: u64 = 160 * MIB;

/// What the driver reports for a process beyond its buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Overhead {
    /// The card's own figure for one serving process.
    #[serde(rename = "process_mib", serialize_with = "as_mib")]
    pub process: u64,
    #[serde(rename = "blas_mib", serialize_with = "as_mib")]
    pub blas: u64,
    #[serde(rename = "further_contexts_mib", serialize_with = "as_mib")]
    pub further_contexts: u64,
    /// Pools that grow with the largest operation, and are never given back.
    #[serde(rename = "scratch_mib", serialize_with = "as_mib")]
    pub scratch: u64,
}

impl Overhead {
    /// `contexts` is what each of the process's contexts needs of the card.
    pub(super) fn new(card: &Card, workload: &Workload, contexts: &[GraphNeeds], is_sliced: bool) -> Self {
        let scratch: u64 = contexts.iter().map(|context| context.scratch.next_multiple_of(POOL_STEP)).sum();
        let further_contexts = contexts.len().saturating_sub(1) as u64 * FURTHER_CONTEXT;
        let (process, exchange) =
            (least_overhead(card, workload), if is_sliced { contexts.len() as u64 * EXCHANGE } else { 0 });
        if workload.backend == Backend::Vulkan {
            let head = contexts.iter().map(|context| context.widest_head).max().unwrap_or(0);
            let spill = head.saturating_sub(VULKAN_HEAD) * VULKAN_SPILL;
            return Self { process, blas: 0, further_contexts, scratch: scratch + exchange + spill };
        }
        let workspace = if workload.has_trait(ReleaseTrait::GivesBlasAWorkspace) { card.blas_workspace } else { 0 };
        Self {
            process,
            blas: contexts.iter().filter(|context| context.needs_blas).count() as u64 * (BLAS + workspace),
            further_contexts,
            scratch: exchange + scratch * if workload.backend == Backend::Rocm { OUTGROWN_POOL } else { 1 },
        }
    }

    pub fn total(&self) -> u64 {
        self.process + self.blas + self.further_contexts + self.scratch
    }
}

/// What a process takes of a card whatever it runs.
pub(super) fn least_overhead(card: &Card, workload: &Workload) -> u64 {
    if workload.backend == Backend::Vulkan { card.vulkan_overhead } else { card.overhead }
}

/// A floor, and a share of the parts that are not exact.
///
/// `staged` is the largest weight that prefill copies to the card. If the replay misplaces one small tensor, the real
/// buffer may hold a part of a second copy, so that much is allowed for, up to a limit.
pub(super) fn margin(confidence: Confidence, buffers: &Buffers, overhead: &Overhead, staged: u64) -> u64 {
    let inexact = buffers.compute + overhead.scratch;
    let least = LEAST_MARGIN + (inexact / 25).max(staged.min(256 * MIB));
    match confidence {
        Confidence::Measured => least,
        Confidence::Modelled => (208 * MIB + (inexact / 10).max(staged.min(512 * MIB))).min(720 * MIB).max(least),
        Confidence::Guessed => 768 * MIB + inexact / 2 + (buffers.kv + buffers.state) / 4,
    }
}

/// What a compute buffer may come to beyond the replay: all of a second copy of a staged weight, unless the replay has
/// left a gap for one already, and what it grows by as the context fills.
pub(super) fn possible_growth(contexts: &[GraphNeeds]) -> u64 {
    contexts.iter().map(|context| context.staged_weight.saturating_sub(context.waste) + context.growth).sum()
}
