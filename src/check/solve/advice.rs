//! What to change when a server does not fit. Each suggestion is solved, so it is enough and no more than enough.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;

use super::search::Search;
use super::{Goal, SolvedKey, WhatIf};
use crate::check::lint::Report;
use crate::config::edit::{Edit, EditMap};
use crate::config::survey::Survey;
use crate::estimate::{Estimate, Extent, RamVerdict};
use crate::llama::{CacheType, FlashAttn, Key, Settings, Value};

/// Smaller batches slow prefill more than they are likely to be worth.
const SMALLEST_UBATCH: u64 = 128;
const SHORTEST_CONTEXT: u64 = 4096;
/// The estimates that one suggestion may spend on being exact. Lint must stay quick.
const MOST_ESTIMATES: usize = 100;
const SHOWN_IN_A_FINDING: usize = 3;
/// Advising a server lints its whole host, so lint stays linear only if it tries few: the largest for each finding.
const TRIED_FOR_A_FINDING: usize = 8;
/// The findings after these keep their help, which points to `fleet fit`.
const FINDINGS_ADVISED: usize = 32;

/// Edits that make a server fit when made together.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Advice {
    pub set: EditMap,
    /// What is given up.
    pub cost: &'static str,
    /// The other profiles that need the same edits.
    pub also_in: Vec<String>,
}

/// As a profile would say it.
impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.set.0.iter().map(Edit::to_string)).join(", "))?;
        if self.also_in.is_empty() { Ok(()) } else { write!(f, ", here and in {}", self.also_in.join(", ")) }
    }
}

/// Gives each "does not fit" finding the advice for the first of its chosen servers that has any.
pub fn add_advice(report: &mut Report, survey: &Survey, is_chosen: impl Fn(&str) -> bool) {
    let advise = |name: &str| {
        let advice = WhatIf::of(survey, survey.server(name)?).ok()?.smaller_settings();
        let shown = Vec::from_iter(advice.iter().take(SHOWN_IN_A_FINDING).map(|change| format!("`{change}`")));
        (!shown.is_empty()).then(|| format!("`{name}` fits with {}; `fleet fit` shows more", shown.join(", or ")))
    };
    let mut known: HashMap<String, Option<String>> = HashMap::new();
    for finding in report.findings.iter_mut().filter(|finding| finding.shortfall.is_some()).take(FINDINGS_ADVISED) {
        let mut names = finding.profiles.iter().filter(|name| is_chosen(name)).take(TRIED_FOR_A_FINDING);
        if let Some(help) = names.find_map(|name| known.entry(name.clone()).or_insert_with(|| advise(name)).clone()) {
            finding.help = help;
        }
    }
}

impl WhatIf<'_> {
    /// The changes that each make it fit, the least costly first. None changes a locked key, or adds a lint error.
    pub fn advise(&self) -> Vec<Advice> {
        let mut advice = self.smaller_settings();
        advice.extend(self.taking_turns());
        advice
    }

    fn smaller_settings(&self) -> Vec<Advice> {
        // Every change leaves something in RAM and on one of its cards.
        let has_no_card = !self.gpus.is_empty() && self.gpus.iter().all(|&card| self.neighbours.spare_on(card) <= 0);
        if has_no_card || self.neighbours.ram.verdict() == RamVerdict::DoesNotFit {
            return Vec::new();
        }
        let (Ok(now), Ok(extent)) = (self.estimate(&[]), self.extent(&[])) else { return Vec::new() };
        if self.has_room_for(&now) {
            return Vec::new();
        }
        let tolerated = self.errors(&[]).iter().map(|error| error.rule).collect();
        Adviser { what_if: self, tolerated, settings: self.settings(&[]), now, extent }.changes()
    }
}

struct Adviser<'a> {
    what_if: &'a WhatIf<'a>,
    /// The errors that it has anyway.
    tolerated: Vec<&'static str>,
    settings: Settings,
    now: Estimate,
    extent: Extent,
}

impl Adviser<'_> {
    fn changes(&self) -> Vec<Advice> {
        let single = |key, value| self.solved(&[Edit::set(key, value)], &[]);
        let (split, quantized) = (self.solved(&[], &[SolvedKey::TensorSplit.into()]), self.quantized_cache());
        let experts = self.more_experts_in_ram(&[], split.is_none());
        let mut changes = found([
            (split, "layers move to cards with room"),
            (single(Key::LoadMode, Value::text("mmap")), "weights in RAM may be read from disk again"),
            (self.smaller_ubatch(), "slower prefill"),
            (single(Key::FlashAttn, Value::text("on")), "nothing, where the GPU has a kernel for it"),
            (experts, "slower generation"),
            (quantized.as_ref().and_then(|cache| self.solved(cache, &[])), "a little accuracy"),
            (self.shorter_context(&[]), "shorter conversations"),
            (single(Key::MmprojOffload, Value::Bool(false)), "much slower images"),
        ]);
        if changes.is_empty() {
            changes = self.combinations(quantized.as_deref());
        }
        let layers = self.count(Key::NGpuLayers).unwrap_or(u64::MAX).min(self.extent.layers + 1);
        let fewer_layers = self.within(&[], SolvedKey::NGpuLayers, 1..=layers.saturating_sub(1));
        changes.extend(found([(fewer_layers, "much slower generation")]));
        changes
    }

    /// For when no one change is enough.
    fn combinations(&self, quantized: Option<&[Edit]>) -> Vec<Advice> {
        let all = self.extent.expert_layers;
        let offloaded = (self.experts_in_ram() < all).then(|| [Edit::set(Key::NCpuMoe, Value::Int(all as i64))]);
        found([
            (
                quantized.and_then(|cache| self.more_experts_in_ram(cache, true)),
                "a little accuracy, and slower generation",
            ),
            (quantized.and_then(|cache| self.shorter_context(cache)), "a little accuracy, and shorter conversations"),
            (
                offloaded.and_then(|experts| self.shorter_context(&experts)),
                "slower generation, and shorter conversations",
            ),
        ])
    }

    /// `edits` and the goals' values, if together they fit.
    fn solved(&self, edits: &[Edit], goals: &[Goal]) -> Option<Vec<Edit>> {
        if edits.iter().any(|edit| self.what_if.is_locked(edit.key)) {
            return None;
        }
        let start = self.what_if.starting_edits(edits, goals).ok()?;
        let mut search = Search::new(self.what_if, goals, MOST_ESTIMATES);
        search.tolerated.clone_from(&self.tolerated);
        search.run(&start)
    }

    fn within(&self, edits: &[Edit], key: SolvedKey, range: RangeInclusive<u64>) -> Option<Vec<Edit>> {
        self.solved(edits, &[Goal { key, range }])
    }

    fn count(&self, key: Key) -> Option<u64> {
        self.settings.int(key)?.try_into().ok()
    }

    fn experts_in_ram(&self) -> u64 {
        if self.settings.is_on(Key::CpuMoe) { self.extent.expert_layers } else { self.count(Key::NCpuMoe).unwrap_or(0) }
    }

    fn smaller_ubatch(&self) -> Option<Vec<Edit>> {
        self.within(&[], SolvedKey::UbatchSize, SMALLEST_UBATCH..=self.count(Key::UbatchSize).unwrap_or(512))
    }

    /// The first layers' experts leave the first card, so on several cards the split must follow.
    fn more_experts_in_ram(&self, edits: &[Edit], may_split: bool) -> Option<Vec<Edit>> {
        let goal = Goal { key: SolvedKey::NCpuMoe, range: self.experts_in_ram() + 1..=u64::MAX };
        let with_split =
            may_split.then(|| self.solved(edits, &[goal.clone(), SolvedKey::TensorSplit.into()])).flatten();
        with_split.or_else(|| self.solved(edits, &[goal]))
    }

    /// In the key that the profile uses.
    fn shorter_context(&self, edits: &[Edit]) -> Option<Vec<Edit>> {
        let Extent { context, slots, streams, .. } = self.extent;
        match self.what_if.keeps_slot_length(&[]) {
            true => self.within(edits, SolvedKey::CtxPerSlot, SHORTEST_CONTEXT..=context / slots),
            false => self.within(edits, SolvedKey::CtxSize, SHORTEST_CONTEXT * streams..=context),
        }
    }

    /// K and V change together, since a stock build has no GPU kernel for a mixed pair.
    fn quantized_cache(&self) -> Option<Vec<Edit>> {
        let suits = |head: u64| head.is_multiple_of(32);
        if self.settings.flash_attn() == FlashAttn::Off
            || !self.now.caches.iter().all(|cache| suits(cache.head_k) && suits(cache.head_v))
        {
            return None;
        }
        let mut edits = Vec::new();
        for key in [Key::CacheTypeK, Key::CacheTypeV] {
            match self.settings.text(key).unwrap_or(CacheType::DEFAULT) {
                "f32" | "f16" | "bf16" => edits.push(Edit::set(key, Value::text("q8_0"))),
                "q8_0" => {}
                _ => return None,
            }
        }
        Some(edits).filter(|edits| !edits.is_empty())
    }
}

fn found<const N: usize>(candidates: [(Option<Vec<Edit>>, &'static str); N]) -> Vec<Advice> {
    candidates
        .into_iter()
        .filter_map(|(edits, cost)| Some(Advice { set: EditMap(edits?), cost, also_in: Vec::new() }))
        .collect()
}
