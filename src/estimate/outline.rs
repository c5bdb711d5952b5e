//! What a search needs to know of a workload, and can have without replaying its graph.

use super::cache::{CacheRequest, Caches};
use super::speculation::Speculation;
use super::total::as_loaded;
use super::{Geometry, Model, Result, Weight, Workload, allocated_bytes, driver, geometry, placement};
use crate::llama::Key;

/// How far a workload's settings can go.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub slots: u64,
    /// Separate caches: one for each slot, or one that they share.
    pub streams: u64,
    /// All the tokens of context, as the server rounds them.
    pub context: u64,
    /// The trained context, or as far as YaRN stretches it.
    pub longest_slot: Option<u64>,
    pub batch: u64,
    /// Without the output layer.
    pub layers: u64,
    /// The layers up to the last that has experts.
    pub expert_layers: u64,
}

pub fn extent(workload: &Workload) -> Result<Extent> {
    let digest = as_loaded(workload);
    let model = Model::new(&digest)?;
    let geometry = Geometry::new(workload, &model);
    let last_with_experts =
        model.layers.iter().rposition(|layer| layer.weights.0.iter().any(|weight| weight.tensor.is_expert()));
    Ok(Extent {
        slots: geometry.slots,
        streams: geometry.streams,
        context: geometry.context(),
        longest_slot: geometry::slot_limit(workload, &model).or(digest.trained_context()),
        batch: workload.count_or(Key::BatchSize, 2048),
        layers: model.layers.len() as u64,
        expert_layers: last_with_experts.map_or(0, |index| index as u64 + 1),
    })
}

/// What `tensor_split` shares out. Under any split, a card's budget is at least its own bytes and its layers'.
#[derive(Clone, Debug)]
pub struct Stack {
    /// In the order of the shares: each card's position in the workload, and what it takes with no layers.
    pub cards: Vec<(usize, u64)>,
    /// The weights, cache and state of each layer that is on a card, the output layer last.
    pub layers: Vec<u64>,
}

pub fn stack(workload: &Workload) -> Result<Stack> {
    let digest = as_loaded(workload);
    let mut model = Model::new(&digest)?;
    let placement = placement::place(&mut model, workload, &placement::TARGET, &mut Vec::new())?;
    let geometry = Geometry::new(workload, &model);
    let request = CacheRequest {
        layers: 0..model.trunk_layers,
        geometry,
        type_keys: [Key::CacheTypeK, Key::CacheTypeV],
        rollback: Speculation::new(workload).rollback,
    };
    let caches = Caches::new(workload, &model, &request)?;

    let moving = |weight: &Weight| match weight.is_overridden {
        true => 0,
        false => allocated_bytes(weight.tensor, weight.place, workload.backend.is_cuda_like()),
    };
    let on_cards = model.layers.iter().enumerate().filter(|(_, layer)| layer.place.is_gpu());
    let layers = on_cards.map(|(index, layer)| {
        // A prediction layer may not be loaded at all.
        if index >= model.trunk_layers {
            return 0;
        }
        let is_offloaded = caches.state_place(layer.place).is_gpu();
        // A looped model's weights go with their block, and a copy of a shared cache with its neighbours.
        let weights = if layer.block == index { layer.weights.0.iter().map(moving).sum() } else { 0 };
        let is_copy = layer.compression > 0 && !layer.weights.has("attn_compressor_kv");
        weights + if is_offloaded && !is_copy { caches.bytes_of_layer(index, layer, geometry.slots) } else { 0 }
    });
    let output = placement.output.is_gpu().then(|| model.globals.get("output").map_or(0, moving));
    let own = |gpu: usize| {
        driver::least_overhead(workload.cards[gpu], workload)
            + driver::LEAST_MARGIN
            + workload.extra_gpu.get(gpu).unwrap_or(&0)
    };
    Ok(Stack {
        cards: placement.devices.iter().filter_map(|place| place.gpu()).map(|gpu| (gpu, own(gpu))).collect(),
        layers: layers.chain(output).collect(),
    })
}
