//! MiniMax's sparse attention, in which each KV head chooses blocks of cells. See `src/models/minimax-m3.cpp`.

use super::scores::KeysAndValues;
use super::{GraphInput, Network};
use crate::estimate::graph::{F16, F32, Tensor};
use crate::estimate::model::{Attention, Indexer, Layer};
use crate::estimate::product;

/// The server reserves memory to score only this many, and takes more as a slot fills.
const RESERVED_POSITIONS: u64 = 256;

impl Network<'_> {
    /// Otherwise the model attends to every cell.
    pub(super) fn can_choose_blocks(&self) -> bool {
        self.has_flash_attention && self.caches.streams == self.pass.geometry.slots
    }

    pub(super) fn attend_to_blocks(
        &mut self,
        layer: &Layer,
        shape: Attention,
        (indexer, block): (Indexer, u64),
        [q, input]: [Tensor; 2],
        memory: &KeysAndValues,
    ) -> Tensor {
        let (cells, streams) = (memory.cells, memory.streams);
        let positions = if self.is_filled { cells } else { RESERVED_POSITIONS };
        let blocks = positions.div_ceil(block);
        let [visible, bias] = [("visible", positions), ("block bias", blocks)]
            .map(|(name, width)| self.input_of_size(GraphInput::Named(name, 0), product([F32, width, q.rows])));
        let wide_mask = self.inputs.get(GraphInput::Named("wide mask", 0)).unwrap_or_else(|| {
            let mask = self.mask(false, memory, q.rows);
            self.inputs.add(GraphInput::Named("wide mask", 0), self.graph.compute(cells, q.rows, &[mask]))
        });
        let queries = self.graph.multiply(layer.weights.get("indexer.q_proj"), input);
        let queries = self.position(queries, queries.width, layer.weights.get("indexer.q_norm"));

        let rows = product([q.rows / streams, indexer.heads]);
        let stream = KeysAndValues { streams: 1, converted: memory.converted / streams, ..*memory };
        let mut all: Option<Tensor> = None;
        for _ in 0..streams {
            // Every layer takes a view of the inputs, and each view is copied to its device.
            let [visible, bias, wide_mask] = [visible, bias, wide_mask].map(|whole| self.graph.part(whole, streams));
            let keys = self.graph.compute(indexer.head, positions, &[]);
            let scores = self.graph.compute(positions, rows, &[keys, queries]);
            self.graph.with_scratch(0, true);
            let best = self.graph.compute(blocks, rows, &[scores, visible]);
            let chosen = self.graph.compute(blocks, rows, &[best, bias]);
            let spread = self.graph.compute(cells, rows, &[chosen]);
            let transposed = self.graph.derive(spread);
            self.graph.read(&[transposed, wide_mask]);
            let mask = self.graph.compute_bytes(product([F16, cells, rows]), &[transposed]);
            let attended = self.attend(shape, q.shaped(q.width, q.rows / streams), &stream, mask);
            let packed = self.graph.derive(attended);
            let joined = all.map(|all| self.graph.compute(packed.width, all.rows + packed.rows, &[all, packed]));
            self.graph.run(*all.insert(joined.unwrap_or(packed)));
        }
        all.unwrap_or(q)
    }
}
