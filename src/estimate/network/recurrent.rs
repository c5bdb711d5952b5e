//! Recurrent layers. See `delta-net-base.cpp`, `mamba-base.cpp` and their users in llama.cpp's `src/models/`.

use super::{GraphInput, Network};
use crate::estimate::graph::{F16, F32, Tensor};
use crate::estimate::model::{Layer, Recurrence};
use crate::estimate::place::Place;
use crate::estimate::product;
use crate::estimate::weights::{Weight, Weights};

/// CUDA scans a Mamba-2 prompt in chunks of this many tokens, with cuBLAS (`ggml-cuda/ssm-scan.cu`).
const SCAN_CHUNK: u64 = 256;
/// That is for a slot with at least this many tokens in the batch.
const MIN_CHUNKED_TOKENS: u64 = 129;

/// One layer's weights, and the state that it keeps for all slots together.
struct Recurrent<'a> {
    weights: &'a Weights<'a>,
    place: Place,
    history_rows: u64,
    history_bytes: u64,
    state_bytes: u64,
}

impl Network<'_> {
    pub(super) fn recurrence(&mut self, layer: &Layer, recurrence: Recurrence, input: Tensor) -> Tensor {
        let (history, state) = self.model.state_values;
        let slots = self.pass.geometry.slots;
        let layer = Recurrent {
            weights: &layer.weights,
            place: self.caches.state_place(layer.place),
            history_rows: self.model.history * slots,
            history_bytes: product([F32, history, slots]),
            state_bytes: product([F32, state, slots]),
        };
        if matches!(recurrence, Recurrence::GatedDeltaNet | Recurrence::KimiDelta) {
            self.graph.run(input);
        }
        match recurrence {
            Recurrence::GatedDeltaNet => self.gated_delta_net(&layer, input),
            Recurrence::KimiDelta => self.kimi_delta(&layer, input),
            Recurrence::Mamba => self.mamba(&layer, input),
            Recurrence::ShortConvolution => self.short_convolution(&layer, input),
            Recurrence::Rwkv => self.rwkv(&layer, input),
            Recurrence::Lightning => self.lightning(&layer, input),
        }
    }

    fn gated_delta_net(&mut self, layer: &Recurrent, input: Tensor) -> Tensor {
        let (weights, rows) = (layer.weights, input.rows);
        let inner = input_width(weights.get("ssm_out"));
        let history = self.load(layer, layer.history_bytes);
        let projected = self.graph.multiply(weights.get("attn_qkv").or_else(|| weights.get("ssm_in")), input);
        let extended = self.prepend(layer, history, projected, projected.width);
        let state = self.load(layer, layer.state_bytes);
        let convolved = self.convolve(weights.get("ssm_conv1d"), extended);
        let [q, k] =
            [(); 2].map(|()| self.graph.compute(convolved.width.saturating_sub(inner) / 2, rows, &[convolved]));
        // The layout with both rates in one matrix also repeats Q and K for each head of V.
        let [q, k] =
            if weights.has("ssm_ba") { [q, k].map(|side| self.graph.compute(inner, rows, &[side])) } else { [q, k] };
        let [decay, rate] = ["ssm_alpha", "ssm_beta"]
            .map(|role| self.rates(weights.get(role).or_else(|| weights.get("ssm_ba")), input));
        let scanned = self.scan(layer, inner, rows, &[q, k, convolved, decay, rate, state]);
        let normed = self.graph.derive(scanned);
        let normed = self.graph.scale(normed, weights.get("ssm_norm"));
        let gate = self.graph.multiply(weights.get("attn_gate"), input);
        let gated = self.gate(normed, gate);
        self.graph.multiply(weights.get("ssm_out"), gated)
    }

    fn kimi_delta(&mut self, layer: &Recurrent, input: Tensor) -> Tensor {
        let weights = layer.weights;
        let history = self.load(layer, layer.history_bytes);
        let extended = ["attn_q", "attn_k", "attn_v"].map(|role| {
            let projected = self.graph.multiply(weights.get(role), input);
            self.prepend(layer, history, projected, projected.width)
        });
        let state = self.load(layer, layer.state_bytes);
        let [q, k, v] = extended.map(|extended| {
            let convolved = self.convolve(weights.get("ssm_conv1d_q"), extended);
            self.graph.derive(convolved)
        });
        let [q, k] = [q, k].map(|side| self.graph.derive(side));
        let narrow = self.graph.multiply(weights.get("ssm_f_a"), input);
        let (decay, rate) = (self.rates(weights.get("ssm_f_b"), narrow), self.rates(weights.get("ssm_beta"), input));
        let scanned = self.scan(layer, v.width, input.rows, &[q, k, v, decay, rate, state]);
        let packed = self.graph.derive(scanned);
        let normed = self.graph.derive(packed);
        let narrow = self.graph.multiply(weights.get("ssm_g_a"), input);
        let gate = self.graph.multiply(weights.get("ssm_g").or_else(|| weights.get("ssm_g_b")), narrow);
        let gated = self.gate(normed, gate);
        let packed = self.graph.derive(gated);
        self.graph.multiply(weights.get("attn_output"), packed)
    }

    fn mamba(&mut self, layer: &Recurrent, input: Tensor) -> Tensor {
        let (weights, rows, slots) = (layer.weights, input.rows, self.pass.geometry.slots);
        let inner = input_width(weights.get("ssm_out"));
        let kernel = weights.get("ssm_conv1d");
        let history = self.load(layer, layer.history_bytes);
        let projected = self.graph.multiply(weights.get("ssm_in"), input);
        let extended =
            self.prepend(layer, history, projected, kernel.map_or(inner, |kernel| kernel.tensor.shape.rows()));
        let convolved = self.convolve(kernel, extended);
        let states = self.graph.cache(layer.place, product([layer.state_bytes, self.caches.state_copies]));
        let others = self.load(layer, layer.state_bytes / slots * (slots - 1));
        self.graph.read(&[others]);
        let (heads, state) = (self.model.size("ssm.time_step_rank"), self.model.size("ssm.state_size"));
        let steps = match weights.get("ssm_x") {
            Some(weight) => {
                let narrow = self.graph.multiply(Some(weight), convolved);
                self.graph.multiply(weights.get("ssm_dt"), narrow)
            }
            None => self.graph.compute(heads, rows, &[projected]),
        };
        let state_rows = self.small_input(GraphInput::StateRows);
        let scanned = self.scan(layer, inner, rows, &[states, convolved, steps, state_rows]);
        let gate = self.graph.compute(inner, rows, &[projected]);
        let per_token = F16 * inner + product([heads, (F16 + F32) * state + F16 * SCAN_CHUNK]);
        let is_chunked = !weights.has("ssm_x") && self.workload.backend.is_cuda_like();
        let chunked_slots = if !is_chunked { 0 } else { slots.min(rows / MIN_CHUNKED_TOKENS) };
        self.graph.with_scratch(product([per_token, SCAN_CHUNK, chunked_slots]), chunked_slots > 0);
        let skipped = self.graph.compute(inner, rows, &[convolved]);
        self.graph.with_weight(weights.get("ssm_d"), rows);
        let sum = self.graph.update([skipped, scanned]);
        let gated = self.graph.compute(inner, rows, &[gate, sum]);
        let normed = self.graph.derive(gated);
        self.graph.multiply(weights.get("ssm_out"), normed)
    }

    fn short_convolution(&mut self, layer: &Recurrent, input: Tensor) -> Tensor {
        let history = self.load(layer, layer.history_bytes);
        let projected = self.graph.multiply(layer.weights.get("shortconv.in_proj"), input);
        let gated = self.graph.compute(input.width, input.rows, &[projected]);
        let extended = self.prepend(layer, history, gated, input.width);
        let convolved = self.convolve(layer.weights.get("shortconv.conv"), extended);
        let gated = self.graph.update([convolved, projected]);
        self.graph.multiply(layer.weights.get("shortconv.out_proj"), gated)
    }

    /// See `rwkv6-base.cpp` and `rwkv7-base.cpp`.
    fn rwkv(&mut self, layer: &Recurrent, input: Tensor) -> Tensor {
        let weights = layer.weights;
        let is_seventh = weights.has("time_mix_a1");
        let state = self.load(layer, layer.state_bytes);
        let shifted = self.graph.derive(input);
        let mixes = self.graph.compute((5 + u64::from(is_seventh)) * input.width, input.rows, &[shifted, input]);
        let narrow = self.graph.multiply(weights.any(["time_mix_decay_w1", "time_mix_w1"]), mixes);
        let decay = self.graph.multiply(weights.any(["time_mix_decay_w2", "time_mix_w2"]), narrow);
        let [r, k, v] = ["time_mix_receptance", "time_mix_key", "time_mix_value"]
            .map(|role| self.graph.multiply(weights.get(role), mixes));
        let mut sources = vec![r, decay, k, v, state];
        if is_seventh {
            // The first layer's values, which every layer blends in, and a pair of keys that forget.
            let first = self.inputs.get(GraphInput::Named("first values", 0));
            let first = first.unwrap_or_else(|| self.inputs.add(GraphInput::Named("first values", 0), v));
            sources.extend([(); 2].map(|()| self.graph.compute(input.width, input.rows, &[k, first])));
        }
        let scanned = self.scan(layer, input.width, input.rows, &sources);
        let normed = self.graph.derive(scanned);
        let gated = self.graph.update([normed, mixes]);
        self.graph.multiply(weights.get("time_mix_output"), gated)
    }

    /// Within a batch, every pair of tokens has a score and a decay for each head. See `minimax-01.cpp`.
    fn lightning(&mut self, layer: &Recurrent, input: Tensor) -> Tensor {
        let (weights, rows) = (layer.weights, input.rows);
        let (inner, pairs) =
            (input_width(weights.get("attn_output")), product([self.model.size("attention.head_count"), rows]));
        let decays = self.input_of_size(GraphInput::Named("decays", 0), product([F32, pairs, rows]));
        let state = self.load(layer, layer.state_bytes);
        let projected = self.graph.multiply(weights.get("attn_qkv"), input);
        let from_state = self.graph.compute(inner, rows, &[state, projected]);
        let scores = self.graph.compute(pairs, rows, &[projected]);
        let decays = self.graph.compute(pairs, rows, &[decays]);
        let scores = self.graph.update([scores, decays]);
        let from_batch = self.graph.compute(inner, rows, &[projected, scores]);
        self.graph.with_scratch(0, true);
        let sum = self.graph.update([from_state, from_batch]);
        self.graph.store(layer.place, &[sum, projected, state]);
        let gate = self.graph.multiply(weights.get("attn_gate"), input);
        let gated = self.gate(sum, gate);
        self.graph.multiply(weights.get("attn_output"), gated)
    }

    /// `build_rs`: a copy of each slot's state.
    fn load(&mut self, layer: &Recurrent, bytes: u64) -> Tensor {
        let rows = self.small_input(GraphInput::StateRows);
        let loaded = self.graph.compute_bytes(bytes, &[rows]);
        self.graph.run_at(layer.place);
        self.graph.run(loaded);
        loaded
    }

    /// Puts each slot's last few tokens before its new ones, and stores the new last few.
    fn prepend(&mut self, layer: &Recurrent, history: Tensor, source: Tensor, width: u64) -> Tensor {
        let extended =
            self.graph.compute_bytes(product([F32, width, source.rows + layer.history_rows]), &[history, source]);
        self.graph.store(layer.place, &[extended]);
        extended.shaped(width, source.rows)
    }

    fn convolve(&mut self, kernel: Option<&Weight>, extended: Tensor) -> Tensor {
        let convolved = self.graph.derive(extended);
        self.graph.with_weight(kernel, extended.rows);
        convolved
    }

    /// The recurrence itself. Its one result holds the outputs and every copy of the new state.
    fn scan(&mut self, layer: &Recurrent, width: u64, rows: u64, sources: &[Tensor]) -> Tensor {
        let bytes = product([F32, width, rows]) + product([layer.state_bytes, self.caches.state_copies]);
        let scanned = self.graph.compute_bytes(bytes, sources);
        self.graph.store(layer.place, &[scanned]);
        scanned.shaped(width, rows)
    }

    fn rates(&mut self, weight: Option<&Weight>, input: Tensor) -> Tensor {
        let projected = self.graph.multiply(weight, input);
        self.graph.derive(projected)
    }

    fn gate(&mut self, normed: Tensor, gate: Tensor) -> Tensor {
        let activated = self.graph.compute(normed.width, normed.rows, &[gate]);
        self.graph.update([normed, activated])
    }
}

fn input_width(weight: Option<&Weight>) -> u64 {
    weight.map_or(0, |weight| weight.tensor.shape.columns())
}
