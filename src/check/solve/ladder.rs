//! The values that a key is tried at, the best first.

use super::{Goal, SolvedKey, WhatIf};
use crate::config::Edit;
use crate::llama::{Key, Value};

/// llama-server rounds each slot's cache up to this.
const CONTEXT_STEP: u64 = 256;
const UBATCH_STEP: u64 = 256;
/// Below this, llama.cpp no longer computes a batch of RAM's weights on the card.
const SMALLEST_UBATCH: u64 = 32;
const MOST_SLOTS: u64 = 256;
const MOST_TOKENS: u64 = i32::MAX as u64;

pub struct Ladder {
    key: SolvedKey,
    pub values: Vec<u64>,
    /// Why no value is better than the first.
    pub limit: &'static str,
    every_layer: u64,
}

impl Ladder {
    /// `edits` are those made so far, and `later` the goals that are still open.
    pub fn new(what_if: &WhatIf, edits: &[Edit], goal: &Goal, later: &[Goal], is_total_solved: bool) -> Ladder {
        let (key, least, most) = (goal.key, *goal.range.start(), *goal.range.end());
        let Ok(extent) = what_if.extent(edits) else {
            return Ladder { key, values: Vec::new(), limit: "", every_layer: 0 };
        };
        let settings = what_if.settings(edits);
        let longest = extent.longest_slot.unwrap_or(MOST_TOKENS / MOST_SLOTS);
        let longest = settings.int(Key::KvUnifiedPerSlot).map_or(longest, |cap| longest.min(cap as u64));
        // One slot may take a whole pool, so a pool is no longer than a slot unless slots have a cap.
        let is_one_slot_long =
            !settings.has(Key::KvUnifiedPerSlot) && (extent.streams < extent.slots || settings.is_on(Key::KvUnified));
        let open_slots = later.iter().find(|goal| goal.key == SolvedKey::Parallel);
        let slots = open_slots.map_or(extent.slots, |goal| MOST_SLOTS.min(*goal.range.end()).max(1));
        let (top, limit) = match key {
            SolvedKey::CtxSize if is_one_slot_long => (longest, "the trained length"),
            SolvedKey::CtxSize => (longest.saturating_mul(slots).min(MOST_TOKENS), "the trained length for each slot"),
            SolvedKey::CtxPerSlot => (longest.min(MOST_TOKENS / slots), "the trained length"),
            SolvedKey::Parallel if extent.batch < MOST_SLOTS => (extent.batch, "`batch_size` allows no more"),
            SolvedKey::Parallel => (MOST_SLOTS, "the most that llama-server takes"),
            SolvedKey::UbatchSize => (extent.batch, "`batch_size` allows no more"),
            SolvedKey::NGpuLayers => (extent.layers + 1, "every layer"),
            SolvedKey::NCpuMoe => (extent.expert_layers, "every expert is on a card"),
            SolvedKey::TensorSplit => (0, ""),
        };
        let is_cut = if key == SolvedKey::NCpuMoe { least > 0 } else { most < top };
        let top = top.min(most);
        let steps = |step: u64| (1..=top.saturating_sub(1) / step).rev().map(move |count| count * step);
        let mut values: Vec<u64> = match key {
            SolvedKey::CtxSize if open_slots.is_none() => {
                std::iter::once(top).chain(steps(CONTEXT_STEP * extent.streams)).collect()
            }
            SolvedKey::CtxSize | SolvedKey::CtxPerSlot => std::iter::once(top).chain(steps(CONTEXT_STEP)).collect(),
            SolvedKey::UbatchSize => {
                let small = [4, 2, 1].map(|times| times * SMALLEST_UBATCH).into_iter().filter(|&size| size < top);
                std::iter::once(top).chain(steps(UBATCH_STEP)).chain(small).collect()
            }
            SolvedKey::Parallel
                if !what_if.keeps_slot_length(edits)
                    && !later.iter().any(|goal| goal.key.setting() == Key::CtxSize) =>
            {
                // Slots that divide a total are each no shorter than one step, and no longer than was trained.
                let written = settings.int(Key::CtxSize).filter(|&tokens| tokens > 0);
                let total = written.map_or(extent.context, |tokens| tokens as u64);
                let fewest = if is_total_solved && !is_one_slot_long { total.div_ceil(longest.max(1)) } else { 1 };
                (fewest..=top.min((total / CONTEXT_STEP).max(1))).rev().collect()
            }
            SolvedKey::Parallel => (1..=top).rev().collect(),
            SolvedKey::NGpuLayers => (0..=top).rev().collect(),
            SolvedKey::NCpuMoe | SolvedKey::TensorSplit => (0..=top).collect(),
        };
        values.retain(|&value| value >= least && (value > 0 || !key.is_steady()));
        // An end of the range that lies between two steps is a value too.
        if key.is_steady() && (1..top).contains(&least) && values.last() != Some(&least) {
            values.push(least);
        }
        let limit = match values.first() {
            _ if is_cut => "the end of the range",
            Some(&first) if key == SolvedKey::Parallel && first < top => "no slot can be shorter",
            _ => limit,
        };
        Ladder { key, values, limit, every_layer: extent.layers + 1 }
    }

    pub fn edit(&self, value: u64) -> Edit {
        let is_all = self.key == SolvedKey::NGpuLayers && value == self.every_layer;
        Edit { key: self.key.name(), value: Some(if is_all { Value::text("all") } else { Value::Int(value as i64) }) }
    }

    /// The edits so far, and this key at a value.
    pub fn after(&self, edits: &[Edit], value: u64) -> Vec<Edit> {
        [edits, &[self.edit(value)]].concat()
    }
}
