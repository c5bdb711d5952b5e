//! Hyper-connections: several residual streams, which each block reads a blend of and writes back to.
//! See `deepseek4.cpp`, `qwen4exp.cpp` and `metis16.cpp` in llama.cpp's `src/models/`.

use super::Network;
use crate::estimate::graph::Tensor;
use crate::estimate::model::Layer;

/// Far above any model's.
const MOST_STREAMS: u64 = 16;

/// The roles of one block's weights.
struct Block {
    norm: &'static str,
    blend: &'static str,
    /// Qwen's blend is a gate of low rank: its norm, its two matrices, and the matrix that weighs what is written.
    gate: [&'static str; 4],
}

const ATTENTION: Block = Block {
    norm: "attn_norm",
    blend: "hc_attn_fn",
    gate: ["hc_attn_norm", "hc_attn_down", "hc_attn_up", "hc_attn_inject"],
};
const FEED_FORWARD: Block =
    Block { norm: "ffn_norm", blend: "hc_ffn_fn", gate: ["hc_ffn_norm", "hc_ffn_down", "hc_ffn_up", "hc_ffn_inject"] };

impl Network<'_> {
    pub(super) fn connected_layer(&mut self, index: usize, mut streams: Tensor) -> Tensor {
        let layer = &self.model.layers[index];
        if streams.width == self.model.width {
            streams =
                self.graph.compute(streams.width * self.model.size("hyper_connection.count"), streams.rows, &[streams]);
            if self.model.globals.has("depth_mem_out") {
                self.graph.keep(streams);
            }
        }
        streams = self.add_ngram_memory(layer, streams);
        let recalled = self.recall(streams);
        streams = recalled.map_or(streams, |recalled| self.graph.update([streams, recalled]));

        let (input, shares) = self.read_streams(layer, &ATTENTION, streams);
        let mixed = self.mix_tokens(index, input, input).unwrap_or(input);
        streams = self.write_streams(layer, [mixed, streams, shares]);
        self.graph.run(streams);
        let (input, shares) = self.read_streams(layer, &FEED_FORWARD, streams);
        let fed = self.feed_forward(layer, input).unwrap_or(input);
        recalled.into_iter().for_each(|recalled| self.graph.read(&[fed, recalled]));
        self.write_streams(layer, [fed, streams, shares])
    }

    /// A block's normalized input, and the shares by which its output goes back.
    fn read_streams(&mut self, layer: &Layer, block: &Block, streams: Tensor) -> (Tensor, Tensor) {
        let (weights, width) = (&layer.weights, self.model.width);
        let [norm, down, up, inject] = block.gate.map(|role| weights.get(role));
        let (blend, shares) = if down.is_some() {
            let normed = self.graph.norm(streams, norm);
            let narrow = self.graph.multiply(down, normed);
            let gate = self.graph.multiply(up, narrow);
            (self.graph.compute(width, streams.rows, &[normed, gate]), self.graph.multiply(inject, normed))
        } else if let Some(blend) = weights.get(block.blend) {
            let normed = self.graph.derive(streams);
            let shares = self.graph.multiply(Some(blend), normed);
            let mut blend = self.graph.compute(width, streams.rows, &[streams, shares]);
            // With two shares for each stream there is no kernel, and each stream is read through a strided view.
            let count = streams.width / width.max(1);
            for _ in 0..if shares.width == 2 * count { count.min(MOST_STREAMS) } else { 0 } {
                let stream = self.graph.columns(streams, width);
                blend = self.graph.update([blend, stream]);
            }
            (blend, shares)
        } else {
            (self.graph.compute(width, streams.rows, &[streams]), streams)
        };
        (weights.get(block.norm).map_or(blend, |norm| self.graph.norm(blend, Some(norm))), shares)
    }

    fn write_streams(&mut self, layer: &Layer, [output, streams, shares]: [Tensor; 3]) -> Tensor {
        if !layer.weights.has("hc_attn_write") {
            return self.graph.compute(streams.width, streams.rows, &[output, streams, shares]);
        }
        // Without a kernel for it, what stays and what is added are each as large as the streams.
        let kept = self.graph.derive(streams);
        let added = self.graph.compute(streams.width, streams.rows, &[output]);
        self.graph.update([kept, added])
    }

    /// What Metis reads from its memory of earlier layers.
    fn recall(&mut self, streams: Tensor) -> Option<Tensor> {
        let weight = self.global("depth_mem_out")?;
        let query = self.graph.derive(streams);
        let recalled = self.graph.derive(query);
        self.graph.with_weight(Some(weight), streams.rows);
        let sorted = self.graph.derive(recalled);
        self.graph.read(&[sorted, query]);
        Some(sorted)
    }

    /// Embeddings of the last few tokens, gated by their likeness to each stream.
    fn add_ngram_memory(&mut self, layer: &Layer, streams: Tensor) -> Tensor {
        let Some(projection) = layer.weights.any(["engram_kv", "ple_key"]) else { return streams };
        let looked_up = self.graph.input_rows(projection.tensor.shape.columns(), streams.rows);
        let values = self.graph.compute(streams.width, streams.rows, &[looked_up]);
        let keys = self.graph.multiply(Some(projection), looked_up);
        let [keys, queries] = [keys, streams].map(|side| self.graph.compute(streams.width, streams.rows, &[side]));
        let likeness = self.graph.compute(1, streams.rows, &[keys, queries]);
        let mut added = self.graph.update([values, likeness]);
        if layer.weights.has("ple_conv1d") {
            let normed = self.graph.derive(added);
            let extended = self.graph.derive(normed);
            let taps = [(); 2].map(|()| self.graph.derive(extended));
            let convolved = self.graph.update(taps);
            self.graph.also_read(extended);
            added = self.graph.update([added, convolved]);
        }
        self.graph.update([streams, added])
    }
}
