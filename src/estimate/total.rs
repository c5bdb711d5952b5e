//! Puts a server's parts together.

use std::borrow::Cow;

use super::speculation::Speculation;
use super::{
    Buffers, Confidence, DeviceUse, Estimate, Geometry, Model, Note, Overhead, Part, Pass, Place, Placement, Purpose,
    Result, Workload, driver, geometry, network, placement, projector, ram,
};
use crate::llama::{Architecture, Backend, Build, Digest, Key, Metadata, ModelTrait, Release, ReleaseTrait, SplitMode};

struct Parts {
    target: Part,
    draft: Option<Part>,
    projector: Option<Part>,
}

/// The memory that a server takes with every slot full and busy.
pub fn estimate(workload: &Workload) -> Result<Estimate> {
    let digest = as_loaded(workload);
    let mut model = Model::new(&digest)?;
    let mut notes = Vec::from_iter(model.doubt());
    let placement = placement::place(&mut model, workload, &placement::TARGET, &mut notes)?;
    let mut adapters = Part::default();
    adapters.add_adapters(workload, &mut model);

    let geometry = Geometry::new(workload, &model);
    let speculation = Speculation::new(workload);
    let pass = target_pass(workload, &model, geometry, &speculation);
    let type_keys = [Key::CacheTypeK, Key::CacheTypeV];
    let (mut target, caches) = Part::context(workload, &model, &placement, &pass, type_keys, speculation.rollback)?;
    let loads_all = speculation.uses_target_layers(workload)
        || (model.architecture.has(ModelTrait::EarlyMtp)
            && !workload.has_trait(ReleaseTrait::SkipsUnusedPredictionLayers));
    let loaded_layers = if loads_all { model.layers.len() } else { model.trunk_layers };
    target.add_weights(workload, &model, loaded_layers);
    target.add_expert_cache(workload, &model, &placement);
    Place::all().for_each(|place| target.buffers[place] += adapters.buffers[place]);
    if workload.has_trait(ReleaseTrait::KeepsInputsOnDevice) {
        target.buffers[placement.output].other += speculation.handover_bytes(&model, geometry);
    }

    target.slice((&model, &placement), (&caches, geometry), 0..loaded_layers, pass.layers.clone());

    let draft = speculation.draft(workload, (&model, &placement), geometry, &mut notes)?;
    let projector = workload.projector.map(|digest| projector::part(workload, digest, &placement.devices, &mut notes));
    let parts = Parts { target, draft, projector: projector.transpose()? };

    let mappable: Vec<&Part> = std::iter::once(&parts.target).chain(&parts.draft).collect();
    let mut ram = ram::at_start(workload, &mappable, parts.projector.as_ref());
    ram.growth = ram::growth(workload, &model, &caches, geometry, &mut notes);

    let asked = geometry.slot_cells(workload);
    let limit = geometry::slot_limit(workload, &model).filter(|&limit| limit < asked);
    // Padding alone may take a slot just past the limit.
    notes.extend(limit.filter(|limit| asked - limit >= 256).map(|limit| Note::ContextCapped { asked, limit }));
    notes.extend(placement_notes(workload, &model, &placement, &parts.target));
    let confidence = confidence(workload, &placement, &parts, &notes);
    Ok(Estimate {
        devices: Place::all()
            .filter_map(|place| parts.device_use(workload, (&model, &placement), place, confidence))
            .collect(),
        ram,
        ram_waste: parts.all().map(|part| part.demands[Place::Host].waste).sum(),
        slots: geometry.slots,
        ctx_per_slot: limit.unwrap_or(asked),
        is_unified: geometry.streams < geometry.slots,
        confidence,
        notes,
        caches: caches.kv,
    })
}

/// The model's digest with the tensors of each `--shard`, and after each `--override-kv <architecture>.KEY=int:N`.
pub(super) fn as_loaded<'a>(workload: &Workload<'a>) -> Cow<'a, Digest> {
    let mut digest = Cow::Borrowed(workload.model);
    for shard in workload.shards {
        let tensors = &mut digest.to_mut().tensors;
        // A table of embeddings takes the place of the model's own.
        tensors.retain(|own| !own.layers.is_empty() || shard.tensor(&own.name).is_none());
        tensors.extend(shard.tensors.iter().cloned());
        tensors.sort_by(|left, right| left.name.cmp(&right.name));
    }
    let overrides = workload.settings.texts(Key::OverrideKv).flat_map(|text| text.split(',')).filter_map(|text| {
        let (key, number) = text.strip_prefix(&workload.model.architecture)?.strip_prefix('.')?.split_once("=int:")?;
        Some((key, number.parse().ok()?))
    });
    for (key, number) in overrides {
        digest.to_mut().metadata.insert(key.into(), Metadata::Integer(number));
    }
    digest
}

/// See `server_output_limits` in `tools/server/server-context.cpp`.
fn target_pass<'a>(workload: &Workload, model: &Model, geometry: Geometry, speculation: &Speculation<'a>) -> Pass<'a> {
    let settings = workload.settings;
    let is_pooled = match settings.text(Key::Pooling) {
        Some(pooling) => pooling != "none",
        None => settings.is_on(Key::Reranking) || model.digest.pooling_type().is_some_and(|kind| kind > 0),
    };
    let purpose =
        if workload.settings.serves_embeddings() { Purpose::Embeddings { is_pooled } } else { Purpose::Logits };
    let wants_all = purpose != Purpose::Logits || (is_pooled && settings.has(Key::Pooling));
    let outputs = match workload.has_trait(ReleaseTrait::LimitsOutputs) && !wants_all {
        true => geometry.batch.min(geometry.slots * (1 + speculation.longest_draft)),
        false => geometry.tokens(),
    };
    Pass {
        purpose,
        layers: 0..model.trunk_layers,
        geometry,
        outputs,
        tapped_layers: speculation.tapped_layers,
        gathers_taps: speculation.gathers_taps() && workload.has_trait(ReleaseTrait::KeepsInputsOnDevice),
        exposes_state: speculation.reads_last_state(),
        lender: None,
    }
}

fn placement_notes(workload: &Workload, model: &Model, placement: &Placement, target: &Part) -> Vec<Note> {
    let Some(&first) = placement.devices.first() else { return Vec::new() };
    let mut notes = Vec::new();
    let fork = workload.build.and_then(Build::dialect).filter(|_| model.is_latent || model.indexer.is_some());
    notes.extend(fork.map(|fork| Note::OutlinedFork { name: fork.name }));
    for gpu in placement.devices.iter().filter_map(|place| place.gpu()) {
        let growth = target.demands[Place::Gpu(gpu as u8)].growth;
        let covered = driver::WIDEST_MARGIN - driver::LEAST_MARGIN + workload.extra_gpu.get(gpu).unwrap_or(&0);
        notes.extend((growth > covered).then(|| Note::Outgrows { gpu, bytes: growth - covered }));
    }
    if let mode @ (SplitMode::Row | SplitMode::Attn | SplitMode::Graph) = workload.settings.split_mode()
        && placement.devices.len() > 1
    {
        notes.push(Note::OutlinedSplitMode { mode });
    }
    if let (Some(gpu), bytes @ 1..) = (first.gpu(), target.demands[first].staged_weight) {
        notes.push(Note::StagesWeights { gpu, bytes });
    }
    notes.extend(network::is_pipelined(workload, placement).then_some(Note::Pipelined));
    notes
}

fn confidence(workload: &Workload, placement: &Placement, parts: &Parts, notes: &[Note]) -> Confidence {
    if notes.iter().any(Note::is_doubt) {
        return Confidence::Guessed;
    }
    let is_measured = |digest: &Digest| Architecture::named(&digest.architecture).confidence == Confidence::Measured;
    let mut gpus = parts.all().flat_map(|part| &part.devices).filter_map(|place| place.gpu());
    let is_all_measured = std::iter::once(workload.model).chain(workload.draft).all(is_measured)
        && workload.backend == Backend::Cuda
        && workload.build.is_some_and(|build| build.dialect().is_none())
        && Release::of(workload.build).is_measured()
        && !parts.target.devices.is_empty()
        && !placement.is_sliced()
        && gpus.all(|gpu| workload.cards[gpu].is_measured);
    if is_all_measured { Confidence::Measured } else { Confidence::Modelled }
}

impl Parts {
    fn all(&self) -> impl Iterator<Item = &Part> {
        [Some(&self.target), self.draft.as_ref(), self.projector.as_ref()].into_iter().flatten()
    }

    fn device_use(
        &self,
        workload: &Workload,
        (model, placement): (&Model, &Placement),
        place: Place,
        confidence: Confidence,
    ) -> Option<DeviceUse> {
        let gpu = place.gpu()?;
        let card = workload.cards.get(gpu)?;
        let present: Vec<&Part> =
            self.all().filter(|part| part.devices.contains(&place) || part.buffers[place].total() > 0).collect();
        if present.is_empty() {
            return None;
        }
        let mut buffers = Buffers { other: workload.extra_gpu.get(gpu).copied().unwrap_or(0), ..Buffers::default() };
        present.iter().for_each(|part| buffers += part.buffers[place]);
        let demands = Vec::from_iter(present.iter().map(|part| part.demands[place]));
        let overhead = Overhead::new(card, workload, &demands, placement.is_sliced());

        let staged = demands.iter().map(|demand| demand.staged_weight).max().unwrap_or(0);
        let margin = |compute| driver::margin(confidence, &Buffers { compute, ..buffers }, &overhead, staged);
        let waste: u64 = demands.iter().map(|demand| demand.waste).sum();
        let for_growth = (driver::LEAST_MARGIN + driver::possible_growth(&demands)).min(driver::WIDEST_MARGIN);
        let whole_margin = margin(buffers.compute).max(for_growth);

        let trunk = &model.layers[..model.trunk_layers];
        let holder = if placement.sliced_among.contains(&place) { placement.devices[0] } else { place };
        let first = trunk.iter().position(|layer| layer.place == holder).unwrap_or(0);
        let of = |part: &Option<Part>| part.as_ref().map(|part| part.buffers[place]).unwrap_or_default();
        Some(DeviceUse {
            gpu,
            layers: first..first + trunk.iter().filter(|layer| layer.place == holder).count(),
            buffers,
            draft: of(&self.draft),
            projector: of(&self.projector),
            overhead,
            margin: whole_margin,
            waste: waste + whole_margin - margin(buffers.compute - waste),
        })
    }
}
