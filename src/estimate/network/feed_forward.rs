//! Feed-forward blocks. See `build_ffn` and `build_moe_ffn` in llama.cpp's `src/llama-graph.cpp`.

use super::Network;
use crate::estimate::graph::{Graph, Tensor};
use crate::estimate::model::{Layer, Model};
use crate::estimate::weights::Weight;
use crate::llama::ReleaseTrait;
use crate::llama::gguf::{Metadata, TensorType};

/// The most experts whose weighted sum CUDA fuses (`MOE_WEIGHTED_REDUCTION_MAX_EXPERTS`).
const MAX_FUSED_EXPERTS: u64 = 15;

/// How a router's scores become each chosen expert's share.
pub struct Routing {
    used: u64,
    is_normalized: bool,
    is_scaled: bool,
}

impl Routing {
    pub fn of(model: &Model) -> Self {
        let get = |key| model.digest.metadata.get(key);
        Self {
            used: model.size("expert_used_count"),
            is_normalized: get("expert_weights_norm") != Some(&Metadata::Flag(false)),
            is_scaled: matches!(get("expert_weights_scale"), Some(&Metadata::Real(scale)) if scale != 0.0 && scale != 1.0),
        }
    }
}

struct Matrices<'a> {
    gate: Option<&'a Weight<'a>>,
    up: &'a Weight<'a>,
    down: &'a Weight<'a>,
}

impl<'a> Matrices<'a> {
    fn of(layer: &'a Layer, [gate, up, down]: [&str; 3]) -> Option<Self> {
        let weights = &layer.weights;
        let down = weights.get(down)?;
        Some(Self { gate: weights.get(gate), up: weights.get(up).or_else(|| weights.get("ffn_gate_up_exps"))?, down })
    }

    /// Whether CUDA computes gate, up and activation in one kernel (`ggml_cuda_mul_mat_q_fusion_matches`).
    fn are_fused(&self) -> bool {
        use TensorType as T;
        let up = self.up.tensor;
        self.gate.is_some_and(|gate| gate.tensor.kind == up.kind && gate.place == self.up.place)
            && self.up.place.is_gpu()
            && self.up.bias.is_none()
            && [T::Q4_K, T::Q5_K, T::Q6_K, T::Q8_0, T::IQ4_XS, T::NVFP4].contains(&up.kind)
            && up.shape.rows().is_multiple_of(128)
    }

    /// Whether a shared expert runs in the routed ones' kernel (`ggml_cuda_match_shared_expert`).
    fn joins(&self, routed: &Self) -> bool {
        let traits = |up: &Weight| (up.place, up.tensor.kind, up.tensor.shape.columns(), up.tensor.shape.rows());
        traits(self.up) == traits(routed.up) && self.up.place.is_gpu() && self.up.tensor.kind.is_quantized()
    }
}

impl Network<'_> {
    pub(super) fn feed_forward(&mut self, layer: &Layer, input: Tensor) -> Option<Tensor> {
        let dense = Matrices::of(layer, ["ffn_gate", "ffn_up", "ffn_down"])
            .or_else(|| Matrices::of(layer, ["", "channel_mix_key", "channel_mix_value"]));
        let dense = dense.map(|matrices| {
            let inner = self.expand(&matrices, input, None);
            self.graph.multiply(Some(matrices.down), inner)
        });
        let Some(routed) = Matrices::of(layer, ["ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"]) else { return dense };
        let mixture = self.mixture(layer, &routed, input);
        Some(dense.map_or(mixture, |dense| self.graph.update([dense, mixture])))
    }

    fn fuses(&self) -> bool {
        self.release.has(ReleaseTrait::HoldsFusedInputs)
            && self.workload.backend.is_cuda_like()
            && !self.placement.is_sliced()
    }

    /// The activations that go into the down projection.
    fn expand(&mut self, matrices: &Matrices, input: Tensor, choice: Option<Tensor>) -> Tensor {
        let multiply = |graph: &mut Graph, weight| match choice {
            Some(choice) => graph.multiply_experts(weight, input, choice),
            None => graph.multiply(Some(weight), input),
        };
        let inner_width = matrices.down.tensor.shape.columns();
        let Some(gate) = matrices.gate else {
            // Up may hold the gate as its other half.
            let up = multiply(&mut self.graph, matrices.up);
            return if up.width > inner_width { self.graph.compute(inner_width, up.rows, &[up]) } else { up };
        };
        if self.release.has(ReleaseTrait::FusesGateAndUp) {
            let inner = multiply(&mut self.graph, matrices.up);
            self.graph.with_weight(
                Some(gate),
                choice.map_or(input.rows, |_| inner.rows / gate.tensor.shape.matrices().max(1)),
            );
            return inner;
        }
        let gate = multiply(&mut self.graph, gate);
        if self.has_separate_activation {
            let bounded = self.graph.derive(gate);
            let gate = self.graph.update([gate]);
            let activated = self.graph.update([bounded, gate]);
            let up = multiply(&mut self.graph, matrices.up);
            return self.graph.update([activated, up]);
        }
        let up = multiply(&mut self.graph, matrices.up);
        let inner = self.graph.compute(inner_width, up.rows, &[gate, up]);
        if self.fuses() && matrices.are_fused() {
            self.graph.also_read(input);
        }
        inner
    }

    /// Each token's choice of experts, and their shares.
    fn route(&mut self, layer: &Layer, input: Tensor) -> (Tensor, Tensor) {
        let Routing { used, is_normalized, is_scaled } = self.routing;
        let router = layer.weights.get("ffn_gate_inp");
        let logits = self.graph.multiply(router, input);
        // A router with a bias of its own takes its softmax over the chosen experts alone.
        let is_delayed = router.is_some_and(|router| router.bias.is_some());
        let scores = self.graph.update([logits]);
        let biased = layer.weights.get("exp_probs_b.bias").map_or(scores, |bias| self.graph.norm(scores, Some(bias)));
        let order = self.graph.derive(biased);
        let chosen = self.graph.compute(used, input.rows, &[scores, order]);
        let total = if is_normalized && !is_delayed { self.graph.compute(1, input.rows, &[chosen]) } else { chosen };
        let total = self.graph.update([total]);
        let normalized = if is_normalized { self.graph.compute(used, input.rows, &[chosen, total]) } else { total };
        let shares = if is_scaled { self.graph.derive(normalized) } else { normalized };
        self.graph.run(shares);
        // See `ggml_cuda_should_use_topk_moe`.
        let is_fusable =
            (logits.width.is_power_of_two() && logits.width <= 512) || [288, 384, 576].contains(&logits.width);
        if self.fuses() && is_fusable && !is_delayed && router.is_some_and(|router| router.place.is_gpu()) {
            self.graph.read(&[logits, scores, biased, chosen, total, normalized]);
        }
        (order.shaped(used, input.rows), shares)
    }

    fn mixture(&mut self, layer: &Layer, routed: &Matrices, input: Tensor) -> Tensor {
        let weights = &layer.weights;
        let (choice, shares) = self.route(layer, input);
        let (rows, used) = (input.rows, choice.width);
        let latent = self.graph.multiply(weights.any(["ffn_routed_down", "ffn_latent_down"]), input);
        let inner = self.expand(routed, latent, Some(choice));
        self.graph.run(inner);
        let shared = Matrices::of(layer, ["ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"]);
        let joined = shared.as_ref().filter(|shared| self.fuses() && shared.joins(routed));
        let shared_inner = joined.map(|shared| self.expand(shared, input, None));

        shared_inner.into_iter().for_each(|inner| self.graph.run(inner));

        let results = self.graph.multiply_experts(routed.down, inner, choice);
        let weighted = self.graph.update([results, shares]);
        let sum = self.graph.compute(results.width, rows, &[weighted]);
        if self.fuses() && (2..=MAX_FUSED_EXPERTS).contains(&used) && !self.placement.devices.is_empty() {
            self.graph.also_read(results);
            self.graph.also_read(shares);
        }
        self.graph.run(sum);
        let sum = self.graph.multiply(weights.any(["ffn_routed_up", "ffn_latent_up"]), sum);

        let Some(shared) = shared else { return sum };
        let shared_inner = shared_inner.unwrap_or_else(|| self.expand(&shared, input, None));
        let mut shared_result = self.graph.multiply(Some(shared.down), shared_inner);
        if let Some(gate) = weights.get("ffn_gate_inp_shexp") {
            let gate = self.graph.multiply(Some(gate), input);
            shared_result = self.graph.update([shared_result, gate]);
        }
        self.graph.update([sum, shared_result])
    }
}
