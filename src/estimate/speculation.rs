//! Speculative decoding: what it adds to the target's context, and the draft's own. See `common/speculative.cpp`.

use super::context::Part;
use super::geometry::Geometry;
use super::graph::F32;
use super::model::Model;
use super::network::{Pass, Purpose};
use super::placement::{self, Placement};
use super::release::Release;
use super::{Error, Note, Workload, product};
use crate::llama::Key;
use crate::llama::gguf::{Digest, Value};

const CACHE_TYPE_KEYS: [Key; 2] = [Key::DraftCacheTypeK, Key::DraftCacheTypeV];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Drafter {
    /// An ordinary smaller model.
    Simple,
    /// Multi-token prediction layers, in the target's file or in one of their own.
    Mtp,
    Eagle,
    /// The DFlash family.
    Block,
}

pub struct Speculation<'a> {
    drafter: Option<Drafter>,
    /// The most tokens that any kind of drafting proposes at once.
    pub longest_draft: u64,
    /// The drafted tokens for which the target keeps a copy of its recurrent state (`need_n_rs_seq`).
    pub rollback: u64,
    pub tapped_layers: &'a [i64],
}

impl<'a> Speculation<'a> {
    pub fn new(workload: &Workload<'a>) -> Self {
        let wants_mtp = workload.settings.texts(Key::SpecType).any(|kind| kind == "draft-mtp");
        let drafter = match workload.draft {
            Some(draft) if draft.architecture == "eagle3" => Some(Drafter::Eagle),
            Some(draft) if draft.architecture == "dflash" => Some(Drafter::Block),
            Some(draft) if draft.nextn_layers() > 0 && (wants_mtp || !workload.settings.has(Key::SpecType)) => {
                Some(Drafter::Mtp)
            }
            Some(_) => Some(Drafter::Simple),
            None => (wants_mtp && workload.model.nextn_layers() > 0).then_some(Drafter::Mtp),
        };
        let model_draft = drafter.map_or(0, |_| workload.count_or(Key::DraftNMax, 3));
        let ngram_drafts = workload.settings.texts(Key::SpecType).map(|kind| match kind {
            "ngram-mod" => workload.count_or(Key::NgramModNMax, 64),
            "ngram-simple" => workload.count_or(Key::NgramSimpleSizeM, 48),
            "ngram-map-k" => workload.count_or(Key::NgramMapKSizeM, 48),
            "ngram-map-k4v" => workload.count_or(Key::NgramMapK4vSizeM, 48),
            "ngram-cache" => 8,
            _ => 0,
        });
        Self {
            drafter,
            longest_draft: ngram_drafts.fold(model_draft, u64::max),
            rollback: if drafter == Some(Drafter::Simple) { 0 } else { model_draft },
            tapped_layers: workload.draft.map_or(&[], tapped_layers),
        }
    }

    pub fn reads_last_state(&self) -> bool {
        self.drafter == Some(Drafter::Mtp)
    }

    pub fn gathers_taps(&self) -> bool {
        self.drafter == Some(Drafter::Block)
    }

    /// Whether the target's own prediction layers are loaded.
    pub fn uses_target_layers(&self, workload: &Workload) -> bool {
        self.reads_last_state() && workload.draft.is_none()
    }

    /// The buffer on the target's output device that passes hidden states to the draft.
    pub fn handover_bytes(&self, target: &Model, geometry: Geometry) -> u64 {
        match self.drafter {
            Some(Drafter::Mtp) => product([F32, target.width, geometry.batch + geometry.slots]),
            Some(Drafter::Block) => product([F32, target.width, self.tapped_layers.len() as u64, geometry.batch]),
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
    ) -> Result<Option<Part>, Error> {
        let Some(drafter) = self.drafter else { return Ok(None) };
        let context = |model: &Model, placement: &Placement| {
            let pass = pass(workload, drafter, model, target, geometry);
            Part::context(workload, model, placement, &pass, CACHE_TYPE_KEYS, 0)
                .map(|(part, _)| (part, pass.layers.end))
        };
        let Some(digest) = workload.draft else { return Ok(Some(context(target, target_placement)?.0)) };
        let mut model = Model::new(digest)?;
        notes.extend(model.doubt());
        let placement = placement::place(&mut model, workload, &placement::DRAFT, notes)?;
        let (mut part, loaded_layers) = context(&model, &placement)?;
        part.add_weights(workload, &model, loaded_layers);
        Ok(Some(part))
    }
}

fn tapped_layers(draft: &Digest) -> &[i64] {
    match draft.metadata.get("target_layers") {
        Some(Value::List(layers)) => layers,
        _ => &[],
    }
}

fn pass<'a>(
    workload: &Workload,
    drafter: Drafter,
    model: &Model,
    target: &'a Model,
    mut geometry: Geometry,
) -> Pass<'a> {
    if let Some(tokens @ 1..) = workload.count(Key::DraftCtxSize) {
        geometry = geometry.with_context(tokens);
    }
    if let Some(ubatch @ 1..) = workload.count(Key::DraftUbatchSize) {
        geometry.ubatch = ubatch.min(geometry.batch);
    }
    let (purpose, layers) = match drafter {
        Drafter::Simple => (Purpose::Logits, 0..model.trunk_layers),
        Drafter::Mtp => (Purpose::DraftFromState, model.trunk_layers.min(model.layers.len() - 1)..model.layers.len()),
        Drafter::Eagle => (Purpose::DraftFromState, 0..model.trunk_layers),
        Drafter::Block => (Purpose::DraftBlock, 0..model.trunk_layers),
    };
    // A draft with an encoder for the target's states gets logits for a whole batch.
    let is_limited = Release::of(workload.build).limits_outputs() && matches!(drafter, Drafter::Simple | Drafter::Mtp);
    let outputs = if is_limited { geometry.slots } else { geometry.batch };
    Pass {
        purpose,
        layers,
        geometry,
        outputs,
        tapped_layers: &[],
        gathers_taps: false,
        exposes_state: false,
        lender: Some(target),
    }
}
