//! Gemma 3n, whose layers work on one of several streams and predict the others. See `src/models/gemma3n.cpp`.

use super::Network;
use crate::estimate::graph::Tensor;
use crate::estimate::product;

/// The first layers keep only their largest activations.
const SPARSE_LAYERS: usize = 10;

impl Network<'_> {
    pub(super) fn alternating_layer(&mut self, index: usize, mut streams: Tensor) -> Tensor {
        let layer = &self.model.layers[index];
        let (weights, width, rows) = (&layer.weights, self.model.width, streams.rows);
        if streams.width == width {
            let projection = self.global("altup_proj");
            let copies = projection.map_or(1, |projection| projection.tensor.shape.matrices());
            let repeated = self.graph.compute(product([width, copies]), rows, &[streams]);
            let others = self.graph.multiply(projection, repeated);
            let others = self.graph.derive(others);
            streams = self.graph.compute(width + others.width, rows, &[streams, others]);
        }
        let transposed = self.graph.derive(streams);
        let active = self.graph.compute(width, rows, &[streams]);
        let scaled = self.graph.update([active]);
        self.graph.with_weight(weights.get("altup_router_norm"), rows);
        let shares = self.graph.multiply(weights.get("altup_router"), scaled);
        let blended = self.graph.compute(streams.width, rows, &[transposed, shares]);
        let blended = self.graph.derive(blended);
        let predicted = self.graph.update([blended, streams]);

        let normed = self.graph.compute(width, rows, &[predicted]);
        let normed = self.graph.scale(normed, weights.get("attn_norm"));
        let attended = self.mix_tokens(index, normed, normed).unwrap_or(normed);
        let narrow = self.graph.multiply(weights.get("laurel_l"), normed);
        let bypass = self.graph.multiply(weights.get("laurel_r"), narrow);
        let hidden = self.graph.update([attended, bypass]);

        let normed = self.graph.norm(hidden, weights.get("ffn_norm"));
        let [up, mut gate] = ["ffn_up", "ffn_gate"].map(|role| self.graph.multiply(weights.get(role), normed));
        if index < SPARSE_LAYERS {
            let deviations = self.graph.derive(gate);
            let cutoff = self.graph.compute(1, rows, &[deviations]);
            gate = self.graph.update([gate, cutoff]);
        }
        let inner = self.graph.update([up, gate]);
        let fed = self.graph.multiply(weights.get("ffn_down"), inner);
        let hidden = self.graph.update([fed, hidden]);

        let corrections = self.graph.compute(streams.width, rows, &[hidden]);
        let corrected = self.graph.update([corrections, predicted]);
        let active = self.graph.compute(width, rows, &[corrected]);
        let added = self.per_layer_input(layer, active).unwrap_or(active);
        let others = self.graph.compute(streams.width.saturating_sub(width), rows, &[corrected, added]);
        self.graph.compute(streams.width, rows, &[corrected, others])
    }
}
