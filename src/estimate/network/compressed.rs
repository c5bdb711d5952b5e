//! Attention to a short window, and to a compressed cache of all before it. See `src/models/deepseek4.cpp`.

use super::scores::KeysAndValues;
use super::{GraphInput, Network};
use crate::estimate::cache::row_bytes;
use crate::estimate::graph::{F16, F32, Tensor};
use crate::estimate::model::{Attention, Layer};
use crate::estimate::{LayerCache, product};

impl Network<'_> {
    pub(super) fn compressed_attention(
        &mut self,
        index: usize,
        shape: Attention,
        cache: &LayerCache,
        input: Tensor,
    ) -> Tensor {
        let layer = &self.model.layers[index];
        let (weights, rows) = (&layer.weights, input.rows);
        self.compress(layer, cache, input);
        let [rotation, _] = self.rotations(Some(cache));
        let (narrow, projected) = self.queries(weights, input);
        let q = self.position(projected, projected.width, None);
        let q = self.rotate(q, rotation);
        self.graph.run(q);
        let k = self.graph.multiply(weights.get("attn_kv"), input);
        let k = self.position(k, k.width, None);
        let mut memory = self.cached(cache, shape, Some((k, k)));
        let mut mask = self.mask(true, &memory, rows);
        if layer.compression > 0 {
            let cells = self.pass.geometry.compressed_cells(layer.compression);
            self.append_compressed(&mut memory, cache, cells);
            let older = self.compressed_mask(index, cells, [input, narrow]);
            mask = self.graph.compute_bytes(self.mask_bytes(memory.cells, rows), &[mask, older]);
        }
        let attended = self.attend(shape, q, &memory, mask);
        let attended = self.rotate(attended, rotation);
        let attended = self.position(attended, attended.width, None);
        let grouped = self.graph.multiply_groups(weights.get("attn_output_a"), attended);
        let packed = self.graph.derive(grouped);
        self.graph.multiply(weights.get("attn_output_b"), packed)
    }

    fn compress(&mut self, layer: &Layer, cache: &LayerCache, input: Tensor) {
        for roles in
            [["attn_compressor_kv", "attn_compressor_gate"], ["indexer_compressor_kv", "indexer_compressor_gate"]]
        {
            if layer.weights.has(roles[0]) {
                let parts = roles.map(|role| {
                    let projected = self.graph.multiply(layer.weights.get(role), input);
                    self.graph.derive(projected)
                });
                self.graph.store(cache.place(), &parts);
            }
        }
    }

    /// Whether layers read one another's compressed caches, whose cells then hold the indexer's keys too.
    fn shares_compressed_caches(&self) -> bool {
        self.model.digest.metadata.contains_key("attention.kv_source_layers")
    }

    /// The two caches are copied into one tensor.
    fn append_compressed(&mut self, memory: &mut KeysAndValues, cache: &LayerCache, cells: u64) {
        let bytes = |cells| product([row_bytes(&cache.k, cache.head_k), cells, memory.streams]);
        let mut older = self.graph.cache(cache.place(), bytes(cells));
        if self.shares_compressed_caches() {
            older = self.graph.compute_bytes(bytes(cells), &[older]);
        }
        let all = self.graph.compute_bytes(bytes(memory.cells + cells), &[memory.k, older]);
        let converted = product([memory.converted / memory.cells.max(1), memory.cells + cells]);
        *memory = KeysAndValues { k: all, v: all, cells: memory.cells + cells, converted, ..*memory };
    }

    fn compressed_mask(&mut self, index: usize, cells: u64, sources: [Tensor; 2]) -> Tensor {
        let (layer, rows) = (&self.model.layers[index], sources[0].rows);
        let is_shared = self.shares_compressed_caches();
        let mask =
            self.input_of_size(GraphInput::Named("compressed mask", layer.compression), self.mask_bytes(cells, rows));
        match self.model.indexer {
            Some(indexer) if layer.has_indexer => {
                let visible = match is_shared && self.has_flash_attention {
                    true => mask,
                    false => self
                        .input_of_size(GraphInput::Named("index mask", layer.compression), product([F16, cells, rows])),
                };
                let scores = self.index_scores(index, sources, cells, &[visible]);
                let scores = self.keep_to_candidates(index, scores);
                self.choose_cells(indexer, scores);
            }
            _ if !is_shared => return mask,
            _ => {}
        }
        self.narrow_mask(mask, cells, rows)
    }

    /// One layer's scores name the blocks that later indexers may choose from.
    fn keep_to_candidates(&mut self, index: usize, scores: Tensor) -> Tensor {
        const CANDIDATES: GraphInput = GraphInput::Named("candidates", 0);
        if let Some(candidates) = self.inputs.get(CANDIDATES) {
            return self.graph.update([scores, candidates]);
        }
        if self.model.digest.count("attention.indexer.candidate_source_layer") == Some(index as u64) {
            let blocks = scores.width / self.model.size("attention.indexer.candidate_block_size").max(1);
            let bias = self.graph.input(product([F32, blocks, scores.rows]));
            let best = self.graph.compute(blocks, scores.rows, &[scores, bias]);
            let spread = self.graph.compute(scores.width, scores.rows, &[best]);
            self.inputs.add(CANDIDATES, self.graph.derive(spread));
        }
        scores
    }
}
