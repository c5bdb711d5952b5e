//! Sparse attention: which layers have an indexer or a compressed cache, and of what kind.

use super::{MAX_SIZE, Model};
use crate::llama::ModelTrait;

/// What an indexer chooses among.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sparsity {
    Tokens,
    /// Runs of this many tokens, each with one key. A cell holds `parts` vectors, of which that key is one.
    Pools {
        tokens: u64,
        parts: u64,
    },
    /// Runs of this many tokens, each scored by its best, and chosen for each KV head.
    Blocks {
        tokens: u64,
    },
    /// The cells of a compressed cache.
    Compressed,
}

#[derive(Clone, Copy, Debug)]
pub struct Indexer {
    pub selection: Sparsity,
    pub heads: u64,
    pub head: u64,
    /// How many it chooses.
    pub top: u64,
}

impl Model<'_> {
    pub(super) fn describe_indexers(&mut self) {
        let [heads, head, top] =
            ["attention.indexer.head_count", "attention.indexer.key_length", "attention.indexer.top_k"]
                .map(|key| self.size(key));
        if head == 0 || top == 0 {
            return;
        }
        let digest = self.digest;
        let ratio = |layer| digest.count_in_layer("attention.compress_ratios", layer).unwrap_or(0).min(MAX_SIZE);
        let has_any = |role| self.layers.iter().any(|layer| layer.weights.has(role));
        let selection = match (self.size("attention.indexer.kpool"), (0..self.layers.len()).map(ratio).max()) {
            _ if has_any("attn_output_a") => Sparsity::Compressed,
            (tokens @ 1.., _) => Sparsity::Pools { tokens, parts: 3 },
            (_, Some(tokens @ 1..)) => Sparsity::Pools { tokens, parts: 2 },
            _ if has_any("indexer.k_proj") => {
                Sparsity::Blocks { tokens: self.size("attention.indexer.block_size").max(1) }
            }
            _ => Sparsity::Tokens,
        };
        self.indexer = Some(Indexer { selection, heads, head, top });

        let has_few = self.architecture.traits.iter().any(|model_trait| {
            matches!(*model_trait, ModelTrait::SharesIndexersFrom(tokens) if digest.trained_context() >= Some(tokens))
        });
        for (index, layer) in self.layers.iter_mut().enumerate() {
            let has_weights = layer.weights.has("indexer.attn_q_b") || layer.weights.has("indexer.q_proj");
            let is_used = match digest.count_in_layer("attention.indexer.types", index) {
                Some(flag) => flag != 0,
                None => !has_few || index < 2 || index % 4 == 2,
            };
            // A prediction layer attends to every cell, unless its indexer is one of pools.
            let is_sparse = index < self.trunk_layers || matches!(selection, Sparsity::Pools { .. });
            layer.has_indexer = has_weights && is_used && is_sparse && layer.attention.is_some();
            if selection == Sparsity::Compressed && is_sparse {
                layer.compression = ratio(index);
            }
        }
    }
}
