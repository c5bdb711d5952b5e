//! One part of a server, such as its model's context or a draft's, and what it takes in each place.

use super::cache::{CacheRequest, Caches};
use super::graph::{F32, GraphNeeds};
use super::{
    Buffers, Model, Pass, PerPlace, Place, Placement, Purpose, Result, Weight, Weights, Workload, allocated_bytes,
    network, product,
};
use crate::base::MIB;
use crate::llama::{Key, ModelTrait, ReleaseTrait};

#[derive(Default)]
pub struct Part {
    /// The GPUs that it starts a back end on, whether or not they hold anything.
    pub devices: Vec<Place>,
    pub buffers: PerPlace<Buffers>,
    pub demands: PerPlace<GraphNeeds>,
    /// The weights on the host that the CPU back end would rearrange.
    pub repackable: u64,
}

impl Part {
    pub fn new(devices: Vec<Place>, demands: PerPlace<GraphNeeds>) -> Self {
        let mut part = Self { devices, demands, ..Self::default() };
        for place in Place::all() {
            part.buffers[place].compute = part.demands[place].buffer;
        }
        part
    }

    /// A context's caches and compute buffers. Its model's weights may be another context's.
    pub fn context(
        workload: &Workload,
        model: &Model,
        placement: &Placement,
        pass: &Pass,
        type_keys: [Key; 2],
        rollback: u64,
    ) -> Result<(Self, Caches)> {
        let request = CacheRequest { layers: pass.layers.clone(), geometry: pass.geometry, type_keys, rollback };
        let caches = Caches::new(workload, model, &request)?;
        let mut part = Self::new(placement.devices.clone(), network::demand(workload, model, placement, &caches, pass));

        let keeps_rotations = workload.has_trait(ReleaseTrait::KeepsInputsOnDevice);
        for cache in caches.kv.iter().filter(|_| !model.architecture.has(ModelTrait::BorrowsCache)) {
            let buffers = &mut part.buffers[cache.place()];
            buffers.kv += cache.bytes();
            if keeps_rotations {
                buffers.other += cache.rotations().map(|size| product([F32, size, size])).iter().sum::<u64>();
            }
        }
        for cache in &caches.side {
            part.buffers[cache.place].kv += cache.bytes;
            part.buffers[cache.place].other += cache.pending_bytes;
        }
        for layer in &model.layers[pass.layers.clone()] {
            part.buffers[caches.state_place(layer.place)].state += caches.state_bytes(layer, pass.geometry.slots);
        }
        part.buffers[Place::Host].other += output_bytes(workload, model, pass);
        Ok((part, caches))
    }

    /// Counts the weights of the first `layers` layers, and those outside any layer.
    pub fn add_weights(&mut self, workload: &Workload, model: &Model, layers: usize) {
        let layers = &model.layers[..layers];
        let embedding = model.globals.get("token_embd");
        let is_cuda_like = workload.backend.is_cuda_like();
        for weight in layers.iter().filter(|layer| !layer.is_repeat).flat_map(|layer| &layer.weights.0) {
            self.add_weight(weight, weight.place, is_cuda_like);
        }
        for weight in &model.globals.0 {
            let is_same_copy =
                |other: &Weight| std::ptr::eq(other.tensor, weight.tensor) && other.place == weight.place;
            if weight.role.starts_with("rope_f") {
                // Each device that has a layer gets its own copy of the RoPE factors.
                for place in Place::all().filter(|&place| layers.iter().any(|layer| layer.place == place)) {
                    self.add_weight(weight, place, is_cuda_like);
                }
            } else if weight.role != "output" || !embedding.is_some_and(is_same_copy) {
                self.add_weight(weight, weight.place, is_cuda_like);
            }
        }
    }

    pub fn add_weight(&mut self, weight: &Weight, place: Place, is_cuda_like: bool) {
        let bytes = allocated_bytes(weight.tensor, place, is_cuda_like);
        self.buffers[place].weights += bytes;
        if place == Place::Host && weight.tensor.kind.is_repacked() && !weight.role.ends_with("token_embd") {
            self.repackable += bytes;
        }
    }

    /// Each adapter's tensors lie beside the weight that they change (`llama_adapter_lora_init_impl`).
    pub fn add_adapters(&mut self, workload: &Workload, model: &mut Model) {
        for group in workload.loras.iter().flat_map(|adapter| &adapter.tensors) {
            let Some((base, half)) = group.name.rsplit_once(".lora_") else { continue };
            let base = base.strip_suffix(".weight").unwrap_or(base);
            let rank = if half == "b" { group.shape.columns().min(1 << 16) } else { 0 };
            let mut adapt = |weights: &mut Weights, role: &str| {
                if let Some(weight) = weights.0.iter_mut().find(|weight| weight.role == role) {
                    weight.adapter_rank += rank;
                    self.buffers[weight.place].other +=
                        allocated_bytes(group, weight.place, workload.backend.is_cuda_like());
                }
            };
            match base.strip_prefix("blk.{}.") {
                None => adapt(&mut model.globals, base),
                Some(role) => {
                    let count = model.layers.len();
                    for layer in group.layers.iter().filter(|&layer| layer < count) {
                        adapt(&mut model.layers[layer].weights, role);
                    }
                }
            }
        }
    }

    /// `--moe-cache-mib` is shared out like the layers, among the GPUs whose layers have all their experts in RAM,
    /// and none takes more than those experts (`src/llama-moe-cache.cpp`).
    pub fn add_expert_cache(&mut self, workload: &Workload, model: &Model, placement: &Placement) {
        let Some(mib @ 1..) = workload.count(Key::MoeCacheMib) else { return };
        let mut cacheable = PerPlace::<u64>::default();
        for layer in &model.layers[..model.trunk_layers] {
            let experts = || layer.weights.0.iter().filter(|weight| weight.role.ends_with("_exps"));
            if experts().all(|weight| weight.place == Place::Host) {
                cacheable[layer.place] += experts().map(|weight| product([weight.tensor.bytes])).sum::<u64>();
            }
        }
        let users = || placement.devices.iter().zip(&placement.shares).filter(|&(&place, _)| cacheable[place] > 0);
        let total: f32 = users().map(|(_, share)| share).sum();
        for (&place, share) in users() {
            self.buffers[place].other += cacheable[place].min((f64::from(share / total) * (mib * MIB) as f64) as u64);
        }
    }
}

/// The results that are copied back to the host (`output_reserve` in `src/llama-context.cpp`).
fn output_bytes(workload: &Workload, model: &Model, pass: &Pass) -> u64 {
    match pass.purpose {
        Purpose::Embeddings { is_pooled: true } if workload.has_trait(ReleaseTrait::PoolsWithoutLogits) => {
            product([F32, model.width, pass.geometry.batch])
        }
        Purpose::Embeddings { .. } => product([F32, model.width + model.vocabulary(), pass.geometry.batch]),
        // Sampling on the device keeps four arrays of that size. EAGLE's encoder has an output for every token.
        Purpose::DraftFromState => product([4, F32, model.vocabulary(), pass.outputs.min(pass.geometry.ubatch)]),
        _ => product([F32, model.vocabulary(), pass.geometry.slots]),
    }
}
