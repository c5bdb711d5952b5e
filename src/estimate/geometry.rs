//! The sizes of a context, as the constructor in llama.cpp's `src/llama-context.cpp` derives them.

use super::{Model, Workload};
use crate::llama::{Key, ReleaseTrait};

const CELL_PADDING: u64 = 256;
/// What a server given no `--parallel` opens, on one pool.
const AUTOMATIC_SLOTS: u64 = 4;
const MAX_SLOTS: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub slots: u64,
    /// Separate caches: one for each slot, or one that they share.
    pub streams: u64,
    /// Tokens in each stream.
    pub cells: u64,
    pub batch: u64,
    pub ubatch: u64,
}

impl Geometry {
    pub fn new(workload: &Workload, model: &Model) -> Self {
        let settings = workload.settings;
        let (slots, is_unified) = match workload.count(Key::Parallel) {
            Some(slots) => (slots.clamp(1, MAX_SLOTS), settings.is_on(Key::KvUnified)),
            None if workload.has_trait(ReleaseTrait::PicksSlots) => (AUTOMATIC_SLOTS, true),
            None => (1, settings.is_on(Key::KvUnified)),
        };
        let tokens = match (workload.count_or(Key::CtxSize, 0), workload.count(Key::KvUnifiedPerSlot)) {
            (0, Some(per_slot)) => per_slot * slots,
            (0, None) => model.size("context_length"),
            (tokens, _) => tokens,
        };
        let tokens = tokens.max(1);

        let mut batch = workload.count_or(Key::BatchSize, 2048).max(1);
        let ubatch = Some(workload.count_or(Key::UbatchSize, 512)).filter(|&ubatch| ubatch > 0).unwrap_or(batch);
        if workload.settings.serves_embeddings() {
            batch = batch.min(ubatch);
        }
        if model.has_cache() {
            batch = batch.min(tokens);
        }
        let streams = if is_unified { 1 } else { slots };
        Self { slots, streams, cells: 0, batch, ubatch: ubatch.min(batch) }.with_context(tokens)
    }

    pub fn with_context(self, tokens: u64) -> Self {
        Self { cells: pad(pad(tokens) / self.streams).max(CELL_PADDING), ..self }
    }

    pub fn context(&self) -> u64 {
        self.cells * self.streams
    }

    /// The tokens of the graph that is reserved, which gives each slot the same number.
    pub fn tokens(&self) -> u64 {
        self.ubatch.min(self.context()).next_multiple_of(self.slots)
    }

    /// The cells of a sliding-window layer (`src/llama-kv-cache-iswa.cpp`).
    pub fn window_cells(&self, window: u64) -> u64 {
        pad(self.cells.min(window * (self.slots / self.streams) + self.ubatch))
    }

    pub fn compressed_cells(&self, tokens_per_cell: u64) -> u64 {
        pad(self.cells.div_ceil(tokens_per_cell.max(1)))
    }

    /// What one slot could hold, were it not for the trained context.
    pub fn slot_cells(&self, workload: &Workload) -> u64 {
        self.cells.min(workload.count(Key::KvUnifiedPerSlot).unwrap_or(u64::MAX))
    }
}

/// The longest context that the server gives a slot, however large the cache.
pub fn slot_limit(workload: &Workload, model: &Model) -> Option<u64> {
    let trained = model.digest.trained_context().filter(|_| workload.has_trait(ReleaseTrait::CapsSlotContext))?;
    let settings = workload.settings;
    let scale = settings.float(Key::RopeScale).or_else(|| Some(1.0 / settings.float(Key::RopeFreqScale)?));
    match scale {
        Some(scale)
            if workload.has_trait(ReleaseTrait::YarnLiftsTheCap) && settings.text(Key::RopeScaling) == Some("yarn") =>
        {
            let original = workload.count(Key::YarnOrigCtx).filter(|&tokens| tokens > 0);
            let original = original.or(model.digest.count("rope.scaling.original_context_length")).unwrap_or(trained);
            Some(trained.max((original as f64 * scale) as u64))
        }
        _ => Some(trained),
    }
}

fn pad(cells: u64) -> u64 {
    cells.next_multiple_of(CELL_PADDING)
}
