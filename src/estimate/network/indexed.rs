//! Attention to the cells that an indexer chooses. See `glm-dsa.cpp` and `glm5-next.cpp` in llama.cpp's `src/models/`.

use super::scores::KeysAndValues;
use super::{GraphInput, Network};
use crate::estimate::graph::{F16, Tensor};
use crate::estimate::model::{Attention, Indexer, Sparsity};
use crate::estimate::product;

/// The list of pools is padded to this, with one to spare.
const POOL_PADDING: u64 = 64;

impl Network<'_> {
    /// Attends to the chosen cells, or to all in a layer that has no choice made for it.
    /// `sources` are the layer's input, and what its queries are made from.
    pub(super) fn attend_sparsely(
        &mut self,
        index: usize,
        shape: Attention,
        q: Tensor,
        memory: &KeysAndValues,
        sources: [Tensor; 2],
    ) -> Tensor {
        let (layer, rows) = (&self.model.layers[index], q.rows);
        let mask = match self.model.indexer.filter(|_| !shape.is_windowed) {
            Some(indexer @ Indexer { selection: Sparsity::Blocks { tokens }, .. })
                if layer.has_indexer && self.can_choose_blocks() =>
            {
                return self.attend_to_blocks(layer, shape, (indexer, tokens), [q, sources[0]], memory);
            }
            Some(indexer @ Indexer { selection: Sparsity::Pools { tokens, .. }, .. }) if layer.has_indexer => {
                let pools = (self.pools(tokens) + 1).next_multiple_of(POOL_PADDING);
                let visible = self.input_of_size(GraphInput::Named("pool mask", 0), product([F16, pools, rows]));
                let keys = self.graph.compute(indexer.head, pools, &[]);
                let scores = self.index_scores(index, sources, pools, &[keys, visible]);
                let chosen = self.graph.compute((indexer.top / tokens).min(pools), rows, &[scores]);
                *self
                    .chosen_cells
                    .insert(self.graph.compute_bytes(self.mask_bytes(memory.cells, rows), &[chosen, scores]))
            }
            Some(Indexer { selection: Sparsity::Pools { .. }, .. }) => {
                self.chosen_cells.unwrap_or_else(|| self.mask(false, memory, rows))
            }
            Some(indexer @ Indexer { selection: Sparsity::Tokens, .. }) => {
                let mask = self.mask(false, memory, rows);
                if layer.has_indexer {
                    let visible = match self.has_flash_attention {
                        true => mask,
                        false => {
                            self.input_of_size(GraphInput::Named("index mask", 0), product([F16, memory.cells, rows]))
                        }
                    };
                    let scores = self.index_scores(index, sources, memory.cells, &[visible]);
                    self.choose_cells(indexer, scores);
                }
                self.narrow_mask(mask, memory.cells, rows)
            }
            _ => {
                let mask = self.mask(shape.is_windowed, memory, rows);
                self.add_relative_bias(layer, shape, sources[0], memory.cells, mask)
            }
        };
        self.attend(shape, q, memory, mask)
    }

    /// Puts each token's key in the indexer's cache, and pools them if it chooses among pools.
    pub(super) fn store_index_keys(&mut self, index: usize, input: Tensor) {
        let layer = &self.model.layers[index];
        let Some(indexer) = self.model.indexer.filter(|_| layer.has_indexer) else { return };
        let place = self.caches.state_place(layer.place);
        let keys = self.graph.multiply(layer.weights.any(["indexer.attn_k", "indexer.k_proj"]), input);
        self.graph.store(place, &[keys]);
        let Sparsity::Pools { tokens, parts } = indexer.selection else { return };
        // The reserved graph pools the whole cache.
        let (pools, cells) = (self.pools(tokens), product([self.pools(tokens), tokens]));
        let mut members = self.graph.compute((parts - 1) * indexer.head, cells, &[]);
        self.graph.run_at(place);
        if layer.weights.has("indexer_compressor_gate") {
            let gates = self.graph.compute(indexer.head, cells, &[members]);
            let gates = self.graph.derive(gates);
            let shares = self.graph.derive(gates);
            self.graph.run(shares);
            let keys = self.graph.compute(indexer.head, cells, &[members]);
            members = self.graph.update([keys, shares]);
        }
        let pooled = self.graph.compute(indexer.head, pools, &[members]);
        self.graph.store(place, &[pooled]);
    }

    /// There is room for each slot to fill a stream, even if they share one.
    fn pools(&self, tokens: u64) -> u64 {
        product([self.pass.geometry.cells / tokens, self.pass.geometry.slots])
    }

    /// A score for each token and each of `choices`.
    pub(super) fn index_scores(
        &mut self,
        index: usize,
        [input, narrow]: [Tensor; 2],
        choices: u64,
        others: &[Tensor],
    ) -> Tensor {
        let weights = &self.model.layers[index].weights;
        let queries = self.graph.multiply(weights.any(["indexer.attn_q_b", "indexer.q_proj"]), narrow);
        let queries = self.position(queries, queries.width, None);
        let head_weights = self.graph.multiply(weights.get("indexer.proj"), input);
        self.graph.compute(choices, input.rows, &[&[queries, head_weights], others].concat())
    }

    pub(super) fn choose_cells(&mut self, indexer: Indexer, scores: Tensor) {
        let best = self.graph.compute(indexer.top.min(scores.width), scores.rows, &[scores]);
        self.chosen_cells = Some(self.graph.derive(best));
    }

    /// Hides all but the cells that the last indexer chose.
    pub(super) fn narrow_mask(&mut self, mask: Tensor, cells: u64, rows: u64) -> Tensor {
        let bytes = self.mask_bytes(cells, rows);
        self.chosen_cells.map_or(mask, |chosen| self.graph.compute_bytes(bytes, &[mask, chosen]))
    }
}
