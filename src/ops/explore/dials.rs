//! The settings that can be moved, and the values that each is offered at.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde::Serialize;

use crate::check::solve::WhatIf;
use crate::config::CTX_PER_SLOT;
use crate::llama::{CacheType, Key};

const SHORTEST_CONTEXT: u64 = 1024;
/// For a model that does not say what it was trained for.
const LONGEST_CONTEXT: u64 = 1 << 20;
const SLOTS: [u64; 12] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32];
const UBATCH_SIZES: [u64; 10] = [64, 128, 256, 512, 768, 1024, 1536, 2048, 4096, 8192];
const CACHE_TYPES: [&str; 6] = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "f16"];

#[derive(Serialize)]
pub struct Dial {
    pub key: &'static str,
    label: &'static str,
    /// As YAML, in their order. With none, any may be typed.
    pub values: Vec<String>,
    /// The profile's own.
    value: String,
    locked: bool,
}

impl Dial {
    /// At most so many of its values, evenly spread, with both ends.
    pub fn spread(&self, most: usize) -> Vec<String> {
        let last = self.values.len() - 1;
        (0..most).map(|step| (step * last).div_ceil(most - 1)).dedup().map(|index| self.values[index].clone()).collect()
    }
}

pub fn of(what_if: &WhatIf) -> Result<Vec<Dial>> {
    let (extent, settings) = (what_if.extent(&[]).map_err(|cause| anyhow!(cause))?, what_if.settings(&[]));
    let dial = |key, label, value: String, values| Dial { key, label, values, value, locked: what_if.is_locked(key) };
    let numbers = |key, label, value: u64, values: Vec<u64>| {
        dial(
            key,
            label,
            value.to_string(),
            values.into_iter().chain([value]).sorted().dedup().map(|it| it.to_string()).collect(),
        )
    };
    let count = |key| settings.int(key).and_then(|number| u64::try_from(number).ok());
    let longest = extent.longest_slot.unwrap_or(LONGEST_CONTEXT);

    let mut dials = vec![
        match what_if.server.profile.ctx_per_slot.filter(|_| what_if.keeps_slot_length(&[])) {
            Some(tokens) => numbers(CTX_PER_SLOT, "Context for each slot", tokens, contexts(longest)),
            None => numbers(Key::CtxSize.name(), "Context", extent.context, contexts(longest * extent.streams)),
        },
        numbers(Key::Parallel.name(), "Slots", extent.slots, SLOTS.into()),
    ];
    for (key, label) in [(Key::CacheTypeK, "K cache"), (Key::CacheTypeV, "V cache")] {
        let own = settings.text(key).unwrap_or(CacheType::DEFAULT);
        dials.push(dial(
            key.name(),
            label,
            own.into(),
            CACHE_TYPES.into_iter().chain([own]).unique().map(Into::into).collect(),
        ));
    }
    let (cards, every_layer) = (what_if.gpus.len(), extent.layers + 1);
    if cards > 0 && extent.expert_layers > 0 {
        let own = if settings.is_on(Key::CpuMoe) { extent.expert_layers } else { count(Key::NCpuMoe).unwrap_or(0) };
        dials.push(numbers(
            Key::NCpuMoe.name(),
            "Layers with experts in RAM",
            own,
            (0..=extent.expert_layers).collect(),
        ));
    } else if cards > 0 {
        let own = count(Key::NGpuLayers).map_or(every_layer, |layers| layers.min(every_layer));
        dials.push(numbers(Key::NGpuLayers.name(), "Layers on the cards", own, (0..=every_layer).collect()));
    }
    dials.push(numbers(
        Key::UbatchSize.name(),
        "Batch size",
        count(Key::UbatchSize).unwrap_or(512),
        UBATCH_SIZES.into(),
    ));
    if cards > 1 {
        let shares = settings.items(Key::TensorSplit);
        let own = if shares.is_empty() { "null".into() } else { format!("[{}]", shares.iter().join(", ")) };
        dials.push(dial(
            Key::TensorSplit.name(),
            "Split",
            own,
            if cards == 2 { splits(every_layer) } else { Vec::new() },
        ));
    }
    Ok(dials)
}

/// Four steps to each of the last seven doublings.
fn contexts(longest: u64) -> Vec<u64> {
    let doublings = std::iter::successors(Some(SHORTEST_CONTEXT.max(longest.next_power_of_two() >> 7)), |tokens| {
        tokens.checked_mul(2)
    });
    let steps = doublings.flat_map(|tokens| (4..8).map(move |quarters| tokens / 4 * quarters));
    steps.take_while(|&tokens| tokens < longest).chain([longest]).collect()
}

fn splits(layers: u64) -> Vec<String> {
    (1..layers).map(|first| format!("[{first}, {}]", layers - first)).collect()
}
