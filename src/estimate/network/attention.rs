//! The projections around attention. See `build_attn` in llama.cpp's `src/llama-graph.cpp`.

use super::{GraphInput, Network};
use crate::estimate::graph::{F32, Tensor};
use crate::estimate::model::Attention;
use crate::estimate::place::Place;
use crate::estimate::weights::{Weight, Weights};
use crate::estimate::{LayerCache, product};
use crate::llama::{ModelTrait, ReleaseTrait};

impl Network<'_> {
    pub(super) fn attention(&mut self, index: usize, shape: Attention, input: Tensor) -> Tensor {
        let weights = &self.model.layers[index].weights;
        let cache = self.caches.of_layer(shape.shares.unwrap_or(index));
        let cache = cache.filter(|_| !self.model.architecture.has(ModelTrait::IgnoresCache));
        if let Some(cache) = cache.filter(|_| weights.has("attn_output_a")) {
            return self.compressed_attention(index, shape, cache, input);
        }
        self.store_index_keys(index, input);
        let attended = if self.model.is_latent {
            self.latent_heads(index, shape, cache, input)
        } else {
            self.plain_heads(index, shape, cache, input)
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

    fn plain_heads(&mut self, index: usize, shape: Attention, cache: Option<&LayerCache>, input: Tensor) -> Tensor {
        let weights = &self.model.layers[index].weights;
        let [k_rotation, v_rotation] = self.rotations(cache);
        let fused = weights.get("attn_qkv").map(|weight| self.graph.multiply(Some(weight), input));
        // Without the keys for latent attention, a DeepSeek file expands its latent into ordinary K and V.
        let expanded = weights.get("attn_kv_b").map(|weight| {
            let latent = self.graph.multiply(weights.get("attn_kv_a_mqa"), input);
            self.graph.multiply(Some(weight), latent)
        });

        let projected = fused.unwrap_or_else(|| self.queries(weights, input).1);
        let q = self.position(projected, shape.heads * shape.head_k, weights.get("attn_q_norm"));
        let q = self.rotate(q, k_rotation);
        self.graph.run(q);
        let has_own = shape.shares.is_none() && !self.model.architecture.has(ModelTrait::BorrowsCache);
        let stored = has_own.then(|| {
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
        let attended = self.attend_sparsely(index, shape, q, &memory, [input; 2]);
        let mut attended = self.rotate(attended, v_rotation);
        if fused.is_none() && projected.width == 2 * q.width {
            // Half of the queries' projection is a gate on the result.
            let gate = self.graph.compute(q.width, q.rows, &[projected]);
            self.graph.run(attended);
            attended = self.graph.update([gate, attended]);
        }
        attended
    }

    /// What the queries are made from, and the queries.
    pub(super) fn queries(&mut self, weights: &Weights, input: Tensor) -> (Tensor, Tensor) {
        let narrow = self.graph.multiply(weights.get("attn_q_a"), input);
        let narrow = weights.get("attn_q_a_norm").map_or(narrow, |norm| self.graph.norm(narrow, Some(norm)));
        (narrow, self.graph.multiply(weights.any(["attn_q", "attn_q_b"]), narrow))
    }

    /// Queries or keys after their norm and RoPE.
    pub(super) fn position(&mut self, projected: Tensor, width: u64, norm: Option<&Weight>) -> Tensor {
        if self.model.architecture.has(ModelTrait::NoRope) {
            return projected.shaped(width, projected.rows);
        }
        let mut positioned = self.graph.compute(width, projected.rows, &[projected]);
        if norm.is_some() {
            let normed = self.graph.scale(positioned, norm);
            positioned = self.graph.update([normed]);
        }
        let positions = self.small_input(GraphInput::Positions);
        self.graph.also_read(positions);
        positioned
    }

    /// The place and the size of the Hadamard matrices of a quantized cache's K and V.
    pub(super) fn rotations(&self, cache: Option<&LayerCache>) -> [Option<(Place, u64)>; 2] {
        let rotated = cache.filter(|_| self.release.has(ReleaseTrait::RotatesQuantizedCaches));
        rotated.map_or([None; 2], |cache| cache.rotations().map(|size| (size > 0).then(|| (cache.place(), size))))
    }

    pub(super) fn rotate(&mut self, source: Tensor, rotation: Option<(Place, u64)>) -> Tensor {
        let Some((place, size)) = rotation else { return source };
        let rotated = self.graph.derive(source);
        if self.release.has(ReleaseTrait::KeepsInputsOnDevice) {
            self.graph.with_constant(place, || product([F32, size, size]), source.rows);
        }
        rotated
    }

    /// See `src/models/deepseek2.cpp`.
    fn latent_heads(&mut self, index: usize, shape: Attention, cache: Option<&LayerCache>, input: Tensor) -> Tensor {
        let (weights, rows) = (&self.model.layers[index].weights, input.rows);
        let (narrow, projected) = self.queries(weights, input);
        let absorbed = self.graph.multiply(weights.get("attn_k_b"), projected);
        let rope_width = shape.head_k.saturating_sub(shape.head_v);
        let positioned = self.latent_rope(projected, shape.heads * rope_width);
        let q = match rope_width {
            0 => absorbed,
            _ => self.graph.compute(shape.heads * shape.head_k, rows, &[absorbed, positioned]),
        };
        self.graph.run(q);
        let latent = self.graph.multiply(weights.get("attn_kv_a_mqa"), input);
        let normed = self.graph.compute(shape.head_v, rows, &[latent]);
        let normed = self.graph.scale(normed, weights.get("attn_kv_a_norm"));
        let positioned = self.latent_rope(latent, rope_width);
        let k = self.graph.compute(shape.head_k, rows, &[normed, positioned]);
        let memory = match cache {
            Some(cache) => self.cached(cache, shape, shape.shares.is_none().then_some((k, k))),
            None => self.uncached(shape, (k, k)),
        };
        let attended = self.attend_sparsely(index, shape, q, &memory, [input, narrow]);
        let expanded = self.graph.multiply(weights.get("attn_v_b"), attended);
        let packed = self.graph.derive(expanded);
        self.graph.run(packed);
        packed
    }

    fn latent_rope(&mut self, source: Tensor, width: u64) -> Tensor {
        if self.model.architecture.has(ModelTrait::NoRope) {
            return source;
        }
        let positions = self.small_input(GraphInput::Positions);
        self.graph.compute(width, source.rows, &[source, positions])
    }
}
