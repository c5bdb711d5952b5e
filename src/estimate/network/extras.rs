//! Parts of a graph that only a few families have.

use super::{Network, Purpose};
use crate::estimate::graph::Tensor;
use crate::estimate::model::Layer;
use crate::estimate::weights::Weight;
use crate::llama::ReleaseTrait;

impl Network<'_> {
    /// See `src/models/gemma4.cpp`.
    pub(super) fn project_per_layer_inputs(&mut self, embedded: Tensor, looked_up: Tensor) -> Tensor {
        let projected = self.graph.multiply(self.global("per_layer_model_proj"), embedded);
        let normed = self.graph.derive(projected);
        let scaled = self.graph.update([looked_up]);
        if self.model.globals.has("altup_proj") {
            self.graph.run(scaled);
        }
        let sum = self.graph.update([normed, scaled]);
        if self.strides_layer_inputs() { sum } else { self.graph.derive(sum) }
    }

    /// Whether each layer's slice spans them all. Otherwise they are sorted by layer first.
    fn strides_layer_inputs(&self) -> bool {
        self.release.has(ReleaseTrait::StridesLayerInputs) && !self.model.globals.has("altup_proj")
    }

    pub(super) fn add_per_layer_input(&mut self, layer: &Layer, hidden: Tensor) -> Tensor {
        self.per_layer_input(layer, hidden).map_or(hidden, |added| self.graph.update([hidden, added]))
    }

    pub(super) fn per_layer_input(&mut self, layer: &Layer, hidden: Tensor) -> Option<Tensor> {
        let all = self.per_layer_inputs?;
        let gate = self.graph.multiply(layer.weights.get("inp_gate"), hidden);
        let slice = match self.strides_layer_inputs() {
            true => self.graph.columns(all, gate.width),
            false => self.graph.part(all, self.model.trunk_layers as u64),
        };
        let gated = self.graph.update([gate, slice]);
        let projected = self.graph.multiply(layer.weights.get("proj"), gated);
        Some(self.graph.norm(projected, layer.weights.get("post_norm")))
    }

    /// See `src/models/qwen3vl.cpp`.
    pub(super) fn add_deep_input(&mut self, hidden: Tensor) -> Tensor {
        let Some((all, left @ 1..)) = self.deep_inputs else { return hidden };
        self.deep_inputs = Some((all, left - 1));
        let slice = self.graph.columns(all, hidden.width);
        self.graph.update([hidden, slice])
    }

    /// From the first layer with no cache of its own, only the tokens that have an output go on.
    pub(super) fn prune_before(&mut self, index: usize, hidden: Tensor) -> Tensor {
        let is_shared = self.model.layers[index].attention.is_some_and(|attention| attention.shares.is_some());
        let is_observed = self.pass.exposes_state || !self.pass.tapped_layers.is_empty();
        let can_prune =
            self.release.has(ReleaseTrait::PrunesSharedLayers) && self.pass.purpose == Purpose::Logits && !is_observed;
        if !is_shared || !can_prune || hidden.rows <= self.outputs() {
            return hidden;
        }
        self.inputs.forget_masks();
        self.select(hidden)
    }

    /// A draft's residual stream and first input, from its token's embedding and the target's hidden state.
    pub(super) fn join_target_state(&mut self, layer: &Layer, embedded: Tensor) -> (Tensor, Tensor) {
        let state = self.graph.input_rows(self.model.width, self.tokens);
        let embedded = self.graph.norm(embedded, layer.weights.any(["nextn.enorm", "attn_norm"]));
        let normed_state = self.graph.norm(state, layer.weights.any(["nextn.hnorm", "attn_norm_2"]));
        let joined = self.graph.compute(2 * self.model.width, self.tokens, &[embedded, normed_state]);
        let Some(projection) = layer.weights.get("nextn.eh_proj") else { return (state, joined) };
        let hidden = self.graph.multiply(Some(projection), joined);
        (hidden, hidden)
    }

    /// Kimi's attention over the residual streams of earlier blocks of layers (`res_mix` in `src/models/kimi-k3.cpp`).
    pub(super) fn blend_residuals(&mut self, hidden: Tensor, score: Option<&Weight>) -> Tensor {
        let (Some(banked), Some(_)) = (self.banked_residuals, score) else { return hidden };
        let [banked_scores, own_score] = [banked, hidden].map(|source| {
            let normed = self.graph.derive(source);
            let scored = self.graph.update([normed]);
            self.graph.with_weight(score, source.rows);
            self.graph.compute(source.width / hidden.width.max(1), hidden.rows, &[scored])
        });
        let scores = self.graph.compute(banked_scores.width + 1, hidden.rows, &[banked_scores, own_score]);
        let [banked_shares, own_share] =
            [banked_scores.width, 1].map(|width| self.graph.compute(width, hidden.rows, &[scores]));
        let blended = self.graph.compute(hidden.width, hidden.rows, &[banked, banked_shares]);
        let own = self.graph.update([hidden, own_share]);
        self.graph.update([blended, own])
    }

    /// Adds the input of the first layer of each such block to those streams, and says whether this layer is one.
    pub(super) fn bank_residual(&mut self, index: usize, input: Tensor) -> bool {
        if self.model.layers[index].weights.any(["attn_res_score", "ffn_res_query"]).is_none()
            || (index as u64).checked_rem(self.model.size("attn_res.block_size")) != Some(0)
        {
            return false;
        }
        let input = self.graph.columns(input, input.width);
        let joined = self
            .banked_residuals
            .map(|banked| self.graph.compute(banked.width + input.width, input.rows, &[banked, input]));
        self.banked_residuals = joined.or(Some(input));
        true
    }
}
