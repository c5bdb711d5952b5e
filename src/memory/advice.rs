//! What to change when a server does not fit. Each suggestion is estimated, so it is known to be enough.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Estimate, Ledger, Workload, estimate};
use crate::gguf::TensorGroup;
use crate::llama::{CacheType, Key, Value};

/// Smaller batches slow prefill more than they are likely to be worth.
const SMALLEST_UBATCH: u64 = 128;
const SHORTEST_CONTEXT: u64 = 4096;
const CONTEXT_STEP: u64 = 1024;

/// Settings that make a server fit when changed together.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub settings: Vec<(Key, Value)>,
    /// What is given up.
    pub cost: &'static str,
}

/// As a profile would say it.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.settings.iter().map(|(key, value)| match value {
            Value::List(_) => format!("{}: [{value}]", key.name()),
            _ => format!("{}: {value}", key.name()),
        });
        f.write_str(&shown.collect::<Vec<_>>().join(", "))
    }
}

/// The changes that each make a server fit beside its neighbours, the least costly first.
///
/// `neighbours` is the host without this server, and `gpus` the host's index for each of the workload's cards.
pub fn advise(
    workload: &Workload,
    neighbours: &Ledger,
    gpus: &[usize],
    is_locked: &dyn Fn(Key) -> bool,
) -> Vec<Change> {
    let Ok(now) = estimate(workload) else { return Vec::new() };
    if neighbours.has_room_for(&now, gpus) {
        return Vec::new();
    }
    let adviser = Adviser { workload, neighbours, gpus, is_locked, now: &now, base: Vec::new() };
    let single = |key, value| adviser.if_enough(vec![(key, value)]);
    let changes = [
        (adviser.split(), "layers move to cards with room"),
        (single(Key::LoadMode, Value::text("mmap")), "weights in RAM may be read from disk again"),
        (adviser.ubatch(), "slower prefill"),
        (single(Key::FlashAttn, Value::text("on")), "nothing, where the GPU has a kernel for it"),
        (adviser.expert_layers(), "slower generation"),
        (adviser.quantized_cache().and_then(|changes| adviser.if_enough(changes)), "a little accuracy"),
        (adviser.context(), "shorter conversations"),
        (single(Key::MmprojOffload, Value::Bool(false)), "much slower images"),
    ];
    let mut changes = found(changes);
    if changes.is_empty() {
        changes = adviser.combinations();
    }
    changes.extend(found([(adviser.gpu_layers(), "much slower generation")]));
    changes
}

fn found<const N: usize>(candidates: [(Option<Changes>, &'static str); N]) -> Vec<Change> {
    candidates.into_iter().filter_map(|(settings, cost)| Some(Change { settings: settings?, cost })).collect()
}

type Changes = Vec<(Key, Value)>;

#[derive(Clone)]
struct Adviser<'a> {
    workload: &'a Workload<'a>,
    neighbours: &'a Ledger,
    gpus: &'a [usize],
    is_locked: &'a dyn Fn(Key) -> bool,
    now: &'a Estimate,
    /// Changes that are made along with any other.
    base: Changes,
}

impl Adviser<'_> {
    /// For when no one change is enough.
    fn combinations(&self) -> Vec<Change> {
        let after = |base: Option<Changes>| Some(Self { base: base.filter(|base| !base.is_empty())?, ..self.clone() });
        let quantized = after(self.quantized_cache());
        let has_experts = self.workload.model.tensors.iter().any(TensorGroup::is_expert);
        let offloaded = after(has_experts.then(|| vec![(Key::NCpuMoe, Value::Int(self.layer_count() as i64))]));
        found([
            (quantized.as_ref().and_then(Self::expert_layers), "a little accuracy, and slower generation"),
            (quantized.as_ref().and_then(Self::context), "a little accuracy, and shorter conversations"),
            (offloaded.as_ref().and_then(Self::context), "slower generation, and shorter conversations"),
        ])
    }

    fn estimate_with(&self, changes: &[(Key, Value)]) -> Option<Estimate> {
        let mut settings = self.workload.settings.clone();
        for (key, value) in self.base.iter().chain(changes) {
            if (self.is_locked)(*key) {
                return None;
            }
            settings.set(*key, value.clone());
        }
        estimate(&Workload { settings: &settings, ..*self.workload }).ok()
    }

    fn if_enough(&self, changes: Changes) -> Option<Changes> {
        self.neighbours
            .has_room_for(&self.estimate_with(&changes)?, self.gpus)
            .then(|| [self.base.clone(), changes].concat())
    }

    /// Bisects for the fewest steps that relieve the cards. More steps take more RAM, which is checked last.
    fn fewest(&self, key: Key, steps: RangeInclusive<u64>, value: impl Fn(u64) -> u64) -> Option<Changes> {
        let change = |step| vec![(key, Value::Int(value(step) as i64))];
        let is_enough = |step| {
            self.estimate_with(&change(step))
                .is_some_and(|found| self.neighbours.cards_have_room_for(&found, self.gpus))
        };
        let (mut low, mut high) = steps.into_inner();
        if low > high || !is_enough(high) {
            return None;
        }
        while low < high {
            let middle = low.midpoint(high);
            if is_enough(middle) { high = middle } else { low = middle + 1 }
        }
        self.if_enough(change(high))
    }

    fn layer_count(&self) -> u64 {
        self.workload.model.count("block_count").unwrap_or(0)
    }

    fn ubatch(&self) -> Option<Changes> {
        let now = self.workload.count_or(Key::UbatchSize, 512);
        let smaller = std::iter::successors(Some(now.next_power_of_two() / 2), |size| Some(size / 2));
        let mut smaller = smaller.take_while(|&size| size >= SMALLEST_UBATCH);
        smaller.find_map(|size| self.if_enough(vec![(Key::UbatchSize, Value::Int(size as i64))]))
    }

    fn expert_layers(&self) -> Option<Changes> {
        let now = self.workload.count(Key::NCpuMoe).unwrap_or(0);
        self.fewest(Key::NCpuMoe, now + 1..=self.layer_count(), |layers| layers)
    }

    /// K and V change together, since a stock build has no GPU kernel for a mixed pair.
    fn quantized_cache(&self) -> Option<Changes> {
        let settings = self.workload.settings;
        let suits = |head: u64| head.is_multiple_of(32);
        if settings.text(Key::FlashAttn) == Some("off")
            || !self.now.caches.iter().all(|cache| suits(cache.head_k) && suits(cache.head_v))
        {
            return None;
        }
        let mut changes = Vec::new();
        for key in [Key::CacheTypeK, Key::CacheTypeV] {
            match settings.text(key).unwrap_or(CacheType::DEFAULT) {
                "f32" | "f16" | "bf16" => changes.push((key, Value::text("q8_0"))),
                "q8_0" => {}
                _ => return None,
            }
        }
        Some(changes)
    }

    fn context(&self) -> Option<Changes> {
        let streams = if self.now.is_unified { 1 } else { self.now.slots };
        let cells = self.now.caches.iter().map(|cache| cache.cells).max()?;
        let longest = (cells - 1) / CONTEXT_STEP;
        let steps = 0..=longest.checked_sub(SHORTEST_CONTEXT / CONTEXT_STEP)?;
        self.fewest(Key::CtxSize, steps, |step| (longest - step) * CONTEXT_STEP * streams)
    }

    fn gpu_layers(&self) -> Option<Changes> {
        let now = self.workload.count(Key::NGpuLayers).unwrap_or(u64::MAX).min(self.layer_count() + 1);
        self.fewest(Key::NGpuLayers, 1..=now.checked_sub(1)?, |step| now - step)
    }

    /// Moves one layer at a time from the tightest card to the roomiest. Shares are layer counts.
    fn split(&self) -> Option<Changes> {
        let is_listed_in_order = self.now.devices.iter().enumerate().all(|(position, device)| device.gpu == position);
        if self.now.devices.len() < 2 || !is_listed_in_order {
            return None;
        }
        let mut shares: Vec<usize> = self.now.devices.iter().map(|device| device.layers.len()).collect();
        // The output layer takes a share too.
        *shares.iter_mut().rfind(|layers| **layers > 0)? += 1;
        let mut current = self.now.clone();
        for _ in 0..self.layer_count() {
            let spare = |&position: &usize| self.neighbours.spare_beside(&current.devices[position], self.gpus);
            let from = (0..shares.len()).filter(|&position| shares[position] > 0).min_by_key(spare)?;
            let to = (0..shares.len()).max_by_key(spare).filter(|to| spare(to) > 0)?;
            shares[from] -= 1;
            shares[to] += 1;
            let split = Value::List(shares.iter().map(|&layers| Value::Float(layers as f64)).collect());
            let change = vec![(Key::TensorSplit, split)];
            current = self.estimate_with(&change)?;
            if self.neighbours.has_room_for(&current, self.gpus) {
                return Some(change);
            }
        }
        None
    }
}
