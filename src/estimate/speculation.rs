//! Speculative decoding: what it adds to the target's context, and the draft's own. See `common/speculative.cpp`.

use super::graph::F32;
use super::{Geometry, Model, Note, Part, Pass, Placement, Purpose, Result, Workload, placement, product};
use crate::llama::{Digest, Drafter, Key, ModelTrait, ReleaseTrait, SpecType};

const CACHE_TYPE_KEYS: [Key; 2] = [Key::DraftCacheTypeK, Key::DraftCacheTypeV];

pub struct Speculation<'a> {
    drafter: Option<Drafter>,
    borrows_cache: bool,
    /// The most tokens that any kind of drafting proposes at once.
    pub longest_draft: u64,
    /// The drafted tokens for which the target keeps a copy of its recurrent state (`need_n_rs_seq`).
    pub rollback: u64,
    pub tapped_layers: &'a [i64],
}

impl<'a> Speculation<'a> {
    pub fn new(workload: &Workload<'a>) -> Self {
        let settings = workload.settings;
        let wants_mtp = settings.drafts_with(SpecType::Mtp);
        let drafter = match workload.draft.map(Drafter::of) {
            Some(Drafter::Mtp) if !wants_mtp && settings.has(Key::SpecType) => Some(Drafter::Simple),
            None if wants_mtp && workload.model.nextn_layers() > 0 => Some(Drafter::Mtp),
            drafter => drafter,
        };
        let model_draft = drafter.map_or(0, |_| workload.count_or(Key::DraftNMax, 3));
        let by_default = settings.is_on(Key::SpecDefault).then_some(SpecType::NgramMod);
        let ngram_drafts = settings.spec_types().chain(by_default).map(|kind| match kind {
            SpecType::NgramMod => workload.count_or(Key::NgramModNMax, 64),
            SpecType::NgramSimple => workload.count_or(Key::NgramSimpleSizeM, 48),
            SpecType::NgramMapK => workload.count_or(Key::NgramMapKSizeM, 48),
            SpecType::NgramMapK4v => workload.count_or(Key::NgramMapK4vSizeM, 48),
            SpecType::NgramCache => 8,
            _ => 0,
        });
        Self {
            drafter,
            borrows_cache: workload.draft.is_some_and(|draft| draft.has_trait(ModelTrait::BorrowsCache)),
            longest_draft: ngram_drafts.fold(model_draft, u64::max),
            rollback: if drafter == Some(Drafter::Simple) { 0 } else { model_draft },
            tapped_layers: workload.draft.map_or(&[], Digest::target_layers),
        }
    }

    pub fn reads_last_state(&self) -> bool {
        self.drafter == Some(Drafter::Mtp)
    }

    pub fn gathers_taps(&self) -> bool {
        matches!(self.drafter, Some(Drafter::Block(_)))
    }

    /// Whether the target's own prediction layers are loaded.
    pub fn uses_target_layers(&self, workload: &Workload) -> bool {
        self.reads_last_state() && workload.draft.is_none()
    }

    /// The buffer on the target's output device that passes hidden states to the draft.
    pub fn handover_bytes(&self, target: &Model, geometry: Geometry) -> u64 {
        match self.drafter {
            Some(Drafter::Mtp) if !self.borrows_cache => product([F32, target.width, geometry.batch + geometry.slots]),
            Some(Drafter::Block(_)) => product([F32, target.width, self.tapped_layers.len() as u64, geometry.batch]),
            _ => 0,
        }
    }

    /// The draft's context, with its weights unless they are the target's.
    pub fn draft(
        &self,
        workload: &Workload,
        (target, target_placement): (&Model, &Placement),
        geometry: Geometry,
        notes: &mut Vec<Note>,
    ) -> Result<Option<Part>> {
        let Some(drafter) = self.drafter else { return Ok(None) };
        let context = |model: &Model, placement: &Placement, has_own_weights: bool| {
            let pass = Pass { lender: Some(target), ..pass(workload, drafter, model, geometry) };
            let type_keys = if self.borrows_cache { [Key::CacheTypeK, Key::CacheTypeV] } else { CACHE_TYPE_KEYS };
            let (mut part, caches) = Part::context(workload, model, placement, &pass, type_keys, 0)?;
            if has_own_weights {
                part.add_weights(workload, model, pass.layers.end);
            }
            let weighted = 0..if has_own_weights { pass.layers.end } else { 0 };
            part.slice((model, placement), (&caches, pass.geometry), weighted, pass.layers);
            Ok(Some(part))
        };
        let Some(digest) = workload.draft else { return context(target, target_placement, false) };
        let mut model = Model::new(digest)?;
        notes.extend(model.doubt());
        let placement = placement::place(&mut model, workload, &placement::DRAFT, notes)?;
        context(&model, &placement, true)
    }
}

fn pass(workload: &Workload, drafter: Drafter, model: &Model, mut geometry: Geometry) -> Pass<'static> {
    if let Some(tokens @ 1..) = workload.count(Key::DraftCtxSize) {
        geometry = geometry.with_context(tokens);
    }
    if let Some(ubatch @ 1..) = workload.count(Key::DraftUbatchSize) {
        geometry.ubatch = ubatch.min(geometry.batch);
    }
    let (purpose, layers) = match drafter {
        Drafter::Simple => (Purpose::Logits, 0..model.trunk_layers),
        Drafter::Mtp if model.architecture.has(ModelTrait::BorrowsCache) => {
            (Purpose::DraftFromState, 0..model.layers.len())
        }
        Drafter::Mtp => (Purpose::DraftFromState, model.trunk_layers.min(model.layers.len() - 1)..model.layers.len()),
        Drafter::Eagle => (Purpose::DraftFromState, 0..model.trunk_layers),
        Drafter::Block(_) => (Purpose::DraftBlock, 0..model.trunk_layers),
    };
    // A draft with an encoder for the target's states gets logits for a whole batch.
    let is_limited =
        workload.has_trait(ReleaseTrait::LimitsOutputs) && matches!(drafter, Drafter::Simple | Drafter::Mtp);
    let outputs = if is_limited { geometry.slots } else { geometry.batch };
    Pass {
        purpose,
        layers,
        geometry,
        outputs,
        tapped_layers: &[],
        gathers_taps: false,
        exposes_state: false,
        lender: None,
    }
}
