//! Queries meeting keys and values, with flash attention or without. See `build_attn_mha` in `src/llama-graph.cpp`.

use super::{GraphInput, Network};
use crate::estimate::cache::Caches;
use crate::estimate::graph::{F16, F32, Tensor};
use crate::estimate::model::{Attention, Model};
use crate::estimate::place::Place;
use crate::estimate::{LayerCache, Workload, product};
use crate::llama::{CacheType, FlashAttn, Key, ModelTrait, ReleaseTrait};

/// `auto` is on wherever the GPU has a kernel for it.
pub fn uses_flash_attention(workload: &Workload, model: &Model, caches: &Caches) -> bool {
    let runs = |cache: &LayerCache| {
        cache.gpu.is_none()
            || model.layers[cache.layer].attention.is_some_and(|shape| has_gpu_kernel(workload, shape, cache))
    };
    match workload.settings.flash_attn() {
        _ if model.architecture.has(ModelTrait::NoFlashAttention) => false,
        FlashAttn::On => true,
        FlashAttn::Off => false,
        FlashAttn::Auto => {
            caches.kv.iter().all(|cache| runs(cache) || cache.v.as_ref().is_some_and(|kind| kind.is_quantized()))
        }
    }
}

fn has_gpu_kernel(workload: &Workload, shape: Attention, cache: &LayerCache) -> bool {
    let suits_types = std::iter::once(&cache.k).chain(&cache.v).all(|kind| kind.name != CacheType::WITHOUT_KERNEL);
    shape.has_kernel(workload.backend) && (suits_types || !workload.backend.is_cuda_like())
}

/// The keys and values that the queries meet.
#[derive(Clone, Copy)]
pub struct KeysAndValues {
    pub k: Tensor,
    pub v: Tensor,
    pub cells: u64,
    pub streams: u64,
    /// The bytes of the f16 copies that flash attention makes of them.
    pub converted: u64,
    pub is_attended_on_host: bool,
    pub is_cached: bool,
}

impl Network<'_> {
    pub(super) fn cached(
        &mut self,
        cache: &LayerCache,
        shape: Attention,
        stored: Option<(Tensor, Tensor)>,
    ) -> KeysAndValues {
        let place = cache.place();
        if let Some((k, v)) = stored {
            let key_rows = self.small_input(GraphInput::KeyRows(shape.is_windowed));
            // A transposed V needs an index for every value.
            let per_token = if self.has_flash_attention { 1 } else { shape.kv_heads * shape.head_v };
            let value_rows = match cache.v {
                Some(_) => {
                    self.input_of_size(GraphInput::ValueRows(shape.is_windowed), product([8, per_token, self.tokens]))
                }
                None => key_rows,
            };
            self.graph.store(place, &[k, key_rows, v, value_rows]);
        }
        let streams = self.caches.streams;
        let as_f16 = |kind: &CacheType, head: u64| match kind.name.as_str() {
            "f16" => 0,
            _ => product([F16, head, shape.kv_heads, cache.cells, streams]),
        };
        KeysAndValues {
            k: self.graph.cache(place, cache.k_bytes),
            // Latent attention reads its values from a view of its keys.
            v: self.graph.cache(place, if cache.v.is_some() { cache.v_bytes } else { cache.k_bytes }),
            cells: cache.cells,
            streams,
            converted: as_f16(&cache.k, shape.head_k) + cache.v.as_ref().map_or(0, |kind| as_f16(kind, shape.head_v)),
            is_attended_on_host: self.placement.devices.is_empty() || !has_gpu_kernel(self.workload, shape, cache),
            is_cached: true,
        }
    }

    /// An encoder attends within its batch.
    pub(super) fn uncached(&mut self, shape: Attention, (mut k, mut v): (Tensor, Tensor)) -> KeysAndValues {
        let is_padded = self.release.has(ReleaseTrait::PadsEncoderBatches);
        let cells = if is_padded { self.tokens.next_multiple_of(256) } else { self.tokens };
        for (side, head) in [(&mut k, shape.head_k), (&mut v, shape.head_v)] {
            if is_padded {
                *side = self.graph.compute(head * shape.kv_heads, cells, &[*side]);
            }
            if self.has_flash_attention {
                *side = self.graph.compute_bytes(product([F16, head, shape.kv_heads, cells]), &[*side]);
            }
        }
        KeysAndValues { k, v, cells, streams: 1, converted: 0, is_attended_on_host: false, is_cached: false }
    }

    pub(super) fn attend(&mut self, shape: Attention, q: Tensor, memory: &KeysAndValues, mask: Tensor) -> Tensor {
        let attended = if self.has_flash_attention {
            self.flash(shape, q, memory, mask)
        } else {
            self.explicit(shape, q, memory, mask)
        };
        self.graph.run(attended);
        attended
    }

    fn flash(&mut self, shape: Attention, q: Tensor, memory: &KeysAndValues, mask: Tensor) -> Tensor {
        let width = shape.heads * shape.head_v;
        // For a token or two, a kernel reads a quantized cache as it is.
        let converts =
            self.workload.backend.is_cuda_like() && !memory.is_attended_on_host && (q.rows > 2 || shape.head_k > 256);
        let converted = if converts { memory.converted } else { 0 };
        let (reserved, pooled) =
            if self.release.has(ReleaseTrait::ReservesFlashAttention) { (converted, 0) } else { (0, converted) };
        let sources = [q, memory.k, memory.v, mask];
        let attended = self.graph.compute_bytes(product([F32, width, q.rows]) + reserved, &sources);
        self.graph.with_scratch(pooled, false);
        self.graph.with_head(shape.head_k);
        if memory.is_attended_on_host {
            self.graph.run_at(Place::Host);
        }
        attended.shaped(width, q.rows)
    }

    /// Every score is held at once, and cuBLAS needs them again as f16.
    fn explicit(&mut self, shape: Attention, q: Tensor, memory: &KeysAndValues, mask: Tensor) -> Tensor {
        let (width, rows) = (shape.heads * shape.head_v, q.rows);
        let cache_values = |head| product([head, shape.kv_heads, memory.cells, memory.streams]);
        let scores = self.graph.compute(product([memory.cells, shape.heads]), rows, &[memory.k, q]);
        // An encoder's keys and values are f32, as the scores are, so nothing is converted.
        let converted = |values: u64| if memory.is_cached { F16 * values } else { 0 };
        self.graph.with_scratch(converted(cache_values(shape.head_k)), true);
        let scores = match self.model.architecture.has(ModelTrait::BucketedPositions) {
            true => self.add_bucketed_bias(scores, memory.cells),
            false => self.graph.update([scores]),
        };
        self.graph.also_read(mask);
        let v = match (memory.is_cached, self.model.is_latent) {
            (true, false) => memory.v,
            (true, true) => self.graph.compute_bytes(F16 * cache_values(shape.head_v), &[memory.v]),
            (false, _) => self.graph.compute_bytes(F32 * cache_values(shape.head_v), &[memory.v]),
        };
        let attended = self.graph.compute(width, rows, &[v, scores]);
        self.graph.with_scratch(converted(product([scores.width + width, rows])), true);
        if self.model.is_latent {
            return attended;
        }
        let attended = self.graph.derive(attended);
        if self.workload.settings.is_off(Key::KvOffload) {
            self.graph.run_at(Place::Host);
        }
        attended
    }

    /// The bytes of a mask over this many cells.
    pub(super) fn mask_bytes(&self, cells: u64, rows: u64) -> u64 {
        product([if self.has_flash_attention { F16 } else { F32 }, cells, rows])
    }

    pub(super) fn mask(&mut self, is_windowed: bool, memory: &KeysAndValues, rows: u64) -> Tensor {
        if let Some(mask) = self.inputs.get(GraphInput::Mask(is_windowed)) {
            return mask;
        }
        let values = product([memory.cells, rows]);
        let mask = match (self.has_flash_attention, self.release.has(ReleaseTrait::MakesNarrowMasks)) {
            (false, _) => self.graph.input(F32 * values),
            (true, false) => {
                let wide = self.graph.input(F32 * values);
                self.graph.compute_bytes(F16 * values, &[wide])
            }
            (true, true) => {
                // A shared cache also lists the cells of each slot.
                let lists_cells = self.release.has(ReleaseTrait::ListsCells)
                    && memory.streams == 1
                    && memory.is_cached
                    && !self.model.is_latent
                    && self.model.indexer.is_none();
                let listed = if lists_cells { product([4, memory.cells, self.pass.geometry.slots]) } else { 0 };
                self.graph.input(F16 * values + listed)
            }
        };
        self.inputs.add(GraphInput::Mask(is_windowed), mask)
    }
}
