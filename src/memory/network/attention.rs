//! Attention layers. See `build_attn` and `build_attn_mha` in llama.cpp's `src/llama-graph.cpp`.

use super::{Input, Network};
use crate::llama::{CacheType, Key};
use crate::memory::cache::Caches;
use crate::memory::graph::{F16, F32, Tensor};
use crate::memory::model::{Attention, Model, Weight, Weights};
use crate::memory::place::Place;
use crate::memory::release::Release;
use crate::memory::{LayerCache, Workload, product};

/// `auto` is on wherever the GPU has a kernel for it.
pub fn uses_flash_attention(workload: &Workload, model: &Model, caches: &Caches) -> bool {
    let runs = |cache: &LayerCache| {
        cache.gpu.is_none()
            || model.layers[cache.layer].attention.is_some_and(|shape| has_gpu_kernel(workload, shape, cache))
    };
    match workload.settings.text(Key::FlashAttn) {
        _ if model.digest.architecture == "grok" => false,
        Some("on") => true,
        Some("off") => false,
        _ => caches.kv.iter().all(|cache| runs(cache) || cache.v.as_ref().is_some_and(|kind| kind.is_quantized())),
    }
}

/// See `ggml_cuda_get_best_fattn_kernel`.
fn has_gpu_kernel(workload: &Workload, shape: Attention, cache: &LayerCache) -> bool {
    let group = shape.heads / shape.kv_heads;
    let suits_heads = match (shape.head_k, shape.head_v) {
        (192, 128) => group.is_multiple_of(8),
        (320, 256) => group.is_multiple_of(32),
        (512 | 576, 512) => group > 1,
        (k, v) => k == v && [40, 64, 72, 80, 96, 112, 128, 256].contains(&k),
    };
    let suits_types = std::iter::once(&cache.k).chain(&cache.v).all(|kind| kind.name != "iq4_nl");
    !workload.is_cuda_like() || (suits_heads && suits_types)
}

/// The keys and values that the queries meet.
struct Memory {
    k: Tensor,
    v: Tensor,
    cells: u64,
    streams: u64,
    /// The bytes of the f16 copies that flash attention makes of them.
    converted: u64,
    is_attended_on_host: bool,
    is_cached: bool,
}

impl Network<'_> {
    pub(super) fn attention(&mut self, index: usize, shape: Attention, input: Tensor) -> Tensor {
        let weights = &self.model.layers[index].weights;
        let cache = self.caches.of_layer(shape.shares.unwrap_or(index));
        let attended = if self.model.is_latent {
            self.latent_heads(weights, shape, cache, input)
        } else {
            self.plain_heads(weights, shape, cache, input)
        };
        let gated = match weights.get("attn_gate") {
            Some(gate) => {
                let gate = self.graph.multiply(Some(gate), input);
                self.graph.update([gate.shaped(attended.width, gate.rows), attended])
            }
            None => attended,
        };
        self.graph.multiply(weights.get("attn_output"), gated)
    }

    fn plain_heads(
        &mut self,
        weights: &Weights,
        shape: Attention,
        cache: Option<&LayerCache>,
        input: Tensor,
    ) -> Tensor {
        let rotated = cache.filter(|_| self.release.rotates_quantized_caches());
        let [k_rotation, v_rotation] =
            rotated.map_or([None; 2], |cache| cache.rotations().map(|size| (size > 0).then(|| (cache.place(), size))));
        let fused = weights.get("attn_qkv").map(|weight| self.graph.multiply(Some(weight), input));
        // Without the keys for latent attention, a DeepSeek file expands its latent into ordinary K and V.
        let expanded = weights.get("attn_kv_b").map(|weight| {
            let latent = self.graph.multiply(weights.get("attn_kv_a_mqa"), input);
            self.graph.multiply(Some(weight), latent)
        });

        let projected = fused.unwrap_or_else(|| self.queries(weights, input));
        let q = self.position(projected, shape.heads * shape.head_k, weights.get("attn_q_norm"));
        let q = self.rotate(q, k_rotation);
        self.graph.run(q);
        let stored = shape.shares.is_none().then(|| {
            let raw_k = fused.or(expanded).unwrap_or_else(|| self.graph.multiply(weights.get("attn_k"), input));
            let k = self.position(raw_k, shape.kv_heads * shape.head_k, weights.get("attn_k_norm"));
            let k = self.rotate(k, k_rotation);
            // With no matrix of its own, V is made from K.
            let v = weights.get("attn_v").map_or(raw_k, |weight| self.graph.multiply(Some(weight), input));
            let v = self.rotate(v.shaped(shape.kv_heads * shape.head_v, v.rows), v_rotation);
            let order = if self.model.window > 0 || cache.is_none() { [k, v] } else { [v, k] };
            order.into_iter().for_each(|side| self.graph.run(side));
            (k, v)
        });
        let memory = match cache {
            Some(cache) => self.cached(cache, shape, stored),
            None => self.uncached(shape, stored.unwrap_or((q, q))),
        };
        let attended = self.attend(shape, q, &memory);
        let mut attended = self.rotate(attended, v_rotation);
        if fused.is_none() && projected.width == 2 * q.width {
            // Half of the queries' projection is a gate on the result.
            let gate = self.graph.compute(q.width, q.rows, &[projected]);
            self.graph.run(attended);
            attended = self.graph.update([gate, attended]);
        }
        attended
    }

    fn queries(&mut self, weights: &Weights, input: Tensor) -> Tensor {
        let narrow = self.graph.multiply(weights.get("attn_q_a"), input);
        let narrow = weights.get("attn_q_a_norm").map_or(narrow, |norm| self.graph.norm(narrow, Some(norm)));
        self.graph.multiply(weights.get("attn_q").or_else(|| weights.get("attn_q_b")), narrow)
    }

    /// Queries or keys after their norm and RoPE.
    fn position(&mut self, projected: Tensor, width: u64, norm: Option<&Weight>) -> Tensor {
        if !self.model.architecture.has_rope {
            return projected.shaped(width, projected.rows);
        }
        let mut positioned = self.graph.compute(width, projected.rows, &[projected]);
        if norm.is_some() {
            let normed = self.graph.scale(positioned, norm);
            positioned = self.graph.update([normed]);
        }
        let positions = self.small_input(Input::Positions);
        self.graph.also_read(positions);
        positioned
    }

    /// Multiplies by the Hadamard matrix of a quantized cache, given by its place and its size.
    fn rotate(&mut self, source: Tensor, rotation: Option<(Place, u64)>) -> Tensor {
        let Some((place, size)) = rotation else { return source };
        let rotated = self.graph.derive(source);
        if self.release.keeps_inputs_on_device() {
            self.graph.with_constant(place, || product([F32, size, size]), source.rows);
        }
        rotated
    }

    /// See `src/models/deepseek2.cpp`.
    fn latent_heads(
        &mut self,
        weights: &Weights,
        shape: Attention,
        cache: Option<&LayerCache>,
        input: Tensor,
    ) -> Tensor {
        let rows = input.rows;
        let projected = self.queries(weights, input);
        let absorbed = self.graph.multiply(weights.get("attn_k_b"), projected);
        let rope_width = shape.head_k.saturating_sub(shape.head_v);
        let positioned = self.latent_rope(projected, shape.heads * rope_width);
        let q = self.graph.compute(shape.heads * shape.head_k, rows, &[absorbed, positioned]);
        self.graph.run(q);
        let latent = self.graph.multiply(weights.get("attn_kv_a_mqa"), input);
        let normed = self.graph.compute(shape.head_v, rows, &[latent]);
        let normed = self.graph.scale(normed, weights.get("attn_kv_a_norm"));
        let positioned = self.latent_rope(latent, rope_width);
        let k = self.graph.compute(shape.head_k, rows, &[normed, positioned]);
        let memory = match cache {
            Some(cache) => self.cached(cache, shape, Some((k, k))),
            None => self.uncached(shape, (k, k)),
        };
        let attended = self.attend(shape, q, &memory);
        let expanded = self.graph.multiply(weights.get("attn_v_b"), attended);
        let packed = self.graph.derive(expanded);
        self.graph.run(packed);
        packed
    }

    fn latent_rope(&mut self, source: Tensor, width: u64) -> Tensor {
        if !self.model.architecture.has_rope {
            return source;
        }
        let positions = self.small_input(Input::Positions);
        self.graph.compute(width, source.rows, &[source, positions])
    }

    fn cached(&mut self, cache: &LayerCache, shape: Attention, stored: Option<(Tensor, Tensor)>) -> Memory {
        let place = cache.place();
        if let Some((k, v)) = stored {
            let key_rows = self.small_input(Input::KeyRows(shape.is_windowed));
            // A transposed V needs an index for every value.
            let per_token = if self.has_flash_attention { 1 } else { shape.kv_heads * shape.head_v };
            let value_rows = match cache.v {
                Some(_) => {
                    self.input_of_size(Input::ValueRows(shape.is_windowed), product([8, per_token, self.tokens]))
                }
                None => key_rows,
            };
            self.graph.store(place, &[k, key_rows, v, value_rows]);
        }
        let streams = self.pass.geometry.streams;
        let as_f16 = |kind: &CacheType, head: u64| match kind.name.as_str() {
            "f16" => 0,
            _ => product([F16, head, shape.kv_heads, cache.cells, streams]),
        };
        Memory {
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
    fn uncached(&mut self, shape: Attention, (mut k, mut v): (Tensor, Tensor)) -> Memory {
        let is_padded = self.release >= Release::Late2026;
        let cells = if is_padded { self.tokens.next_multiple_of(256) } else { self.tokens };
        for (side, head) in [(&mut k, shape.head_k), (&mut v, shape.head_v)] {
            if is_padded {
                *side = self.graph.compute(head * shape.kv_heads, cells, &[*side]);
            }
            if self.has_flash_attention {
                *side = self.graph.compute_bytes(product([F16, head, shape.kv_heads, cells]), &[*side]);
            }
        }
        Memory { k, v, cells, streams: 1, converted: 0, is_attended_on_host: false, is_cached: false }
    }

    fn attend(&mut self, shape: Attention, q: Tensor, memory: &Memory) -> Tensor {
        let mask = self.mask(shape.is_windowed, memory, q.rows);
        let attended = if self.has_flash_attention {
            self.flash(shape, q, memory, mask)
        } else {
            self.explicit(shape, q, memory, mask)
        };
        self.graph.run(attended);
        attended
    }

    fn flash(&mut self, shape: Attention, q: Tensor, memory: &Memory, mask: Tensor) -> Tensor {
        let width = shape.heads * shape.head_v;
        // For a token or two, a kernel reads a quantized cache as it is.
        let converts =
            self.workload.is_cuda_like() && !memory.is_attended_on_host && (q.rows > 2 || shape.head_k > 256);
        let converted = if converts { memory.converted } else { 0 };
        let (reserved, pooled) = if self.release.reserves_flash_attention() { (converted, 0) } else { (0, converted) };
        let sources = [q, memory.k, memory.v, mask];
        let attended = self.graph.compute_bytes(product([F32, width, q.rows]) + reserved, &sources);
        self.graph.with_scratch(pooled, false);
        if memory.is_attended_on_host {
            self.graph.run_at(Place::Host);
        }
        attended.shaped(width, q.rows)
    }

    /// Every score is held at once, and cuBLAS needs them again as f16.
    fn explicit(&mut self, shape: Attention, q: Tensor, memory: &Memory, mask: Tensor) -> Tensor {
        let (width, rows) = (shape.heads * shape.head_v, q.rows);
        let cache_values = |head| product([head, shape.kv_heads, memory.cells, memory.streams]);
        let scores = self.graph.compute(product([memory.cells, shape.heads]), rows, &[memory.k, q]);
        // An encoder's keys and values are f32, as the scores are, so nothing is converted.
        let converted = |values: u64| if memory.is_cached { F16 * values } else { 0 };
        self.graph.with_scratch(converted(cache_values(shape.head_k)), true);
        let scores = self.graph.update([scores]);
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
        if self.workload.is_off(Key::KvOffload) {
            self.graph.run_at(Place::Host);
        }
        attended
    }

    fn mask(&mut self, is_windowed: bool, memory: &Memory, rows: u64) -> Tensor {
        if let Some(mask) = *self.inputs.slot(Input::Mask(is_windowed)) {
            return mask;
        }
        let values = product([memory.cells, rows]);
        let mask = match (self.has_flash_attention, self.release.reserves_flash_attention()) {
            (false, _) => self.graph.input(F32 * values),
            (true, false) => {
                let wide = self.graph.input(F32 * values);
                self.graph.compute_bytes(F16 * values, &[wide])
            }
            (true, true) => {
                // A shared cache also lists the cells of each slot.
                let lists_cells = self.release >= Release::Late2026
                    && memory.streams == 1
                    && memory.is_cached
                    && !self.model.is_latent;
                let listed = if lists_cells { product([4, memory.cells, self.pass.geometry.slots]) } else { 0 };
                self.graph.input(F16 * values + listed)
            }
        };
        *self.inputs.slot(Input::Mask(is_windowed)) = Some(mask);
        mask
    }
}
