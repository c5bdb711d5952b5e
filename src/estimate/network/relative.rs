//! A learned bias for each head and each distance between two tokens. See `src/models/inkling2.cpp` and `t5.cpp`.

use super::{GraphInput, Network};
use crate::estimate::graph::{F16, F32, Tensor};
use crate::estimate::model::{Attention, Layer};
use crate::estimate::product;

impl Network<'_> {
    /// T5's. Each layer has its own copy of the distances, and gathers, transposes and pads a bias as large as its scores.
    pub(super) fn add_bucketed_bias(&mut self, scores: Tensor, cells: u64) -> Tensor {
        let buckets = self.graph.input(product([F32, cells, scores.rows]));
        let gathered = self.graph.compute(scores.width, scores.rows, &[buckets]);
        let transposed = self.graph.derive(gathered);
        let padded = self.graph.derive(transposed);
        self.graph.update([scores, padded])
    }

    /// It is as large as the scores that flash attention saves, and is held twice.
    pub(super) fn add_relative_bias(
        &mut self,
        layer: &Layer,
        shape: Attention,
        input: Tensor,
        cells: u64,
        mask: Tensor,
    ) -> Tensor {
        let Some(weight) = layer.weights.get("attn_rel") else { return mask };
        let (rows, width) = (input.rows, product([shape.heads, cells]));
        let distances = self.input_of_size(GraphInput::Named("distances", cells), product([F32, cells, rows]));
        let queries = self.graph.multiply(Some(weight), input);
        let table =
            self.graph.compute(shape.heads * (self.model.size("attention.relative_extent") + 1), rows, &[queries]);
        self.graph.with_scratch(0, true);
        let table = self.graph.derive(table);
        let gathered = self.graph.compute(width, rows, &[table, distances]);
        let bias = self.graph.derive(gathered);
        let masked = self.graph.update([bias, mask]);
        if self.has_flash_attention { self.graph.compute_bytes(product([F16, width, rows]), &[masked]) } else { masked }
    }
}
