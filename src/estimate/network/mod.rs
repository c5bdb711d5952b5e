//! The compute graph of a language model, told from the tensors that each layer has.
//!
//! Each function names the builder in llama.cpp whose order of operations it follows.

mod alternating;
mod attention;
mod blocks;
mod compressed;
mod extras;
mod feed_forward;
mod indexed;
mod inputs;
mod recurrent;
mod relative;
mod scores;
mod streams;

use std::ops::Range;

use inputs::GraphInput;

use super::Workload;
use super::cache::Caches;
use super::geometry::Geometry;
use super::graph::{Graph, GraphNeeds, Tensor};
use super::kernels::Kernels;
use super::model::{Layer, Model, Sparsity};
use super::place::{PerPlace, Place};
use super::placement::Placement;
use super::weights::Weight;
use crate::llama::{Key, ModelTrait, Release, ReleaseTrait};

/// What a context's graph is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Logits,
    /// Embeddings or ranks. Unless they are pooled, logits are computed too.
    Embeddings {
        is_pooled: bool,
    },
    /// Drafts from a token and the target's hidden state: multi-token prediction, and EAGLE.
    DraftFromState,
    /// Drafts a block of tokens at once, as DFlash does.
    DraftBlock,
}

/// The largest batch that a context reserves memory for.
#[derive(Clone)]
pub struct Pass<'a> {
    pub purpose: Purpose,
    pub layers: Range<usize>,
    pub geometry: Geometry,
    /// The most tokens whose logits or embeddings are wanted.
    pub outputs: u64,
    /// Layers whose input a draft reads.
    pub tapped_layers: &'a [i64],
    /// Whether those inputs are gathered on the output device.
    pub gathers_taps: bool,
    /// Whether a draft reads the last hidden state of every token.
    pub exposes_state: bool,
    /// The model whose embeddings and head a draft uses when it has none.
    pub lender: Option<&'a Model<'a>>,
}

struct Network<'a> {
    graph: Graph,
    workload: &'a Workload<'a>,
    release: Release,
    model: &'a Model<'a>,
    caches: &'a Caches,
    pass: &'a Pass<'a>,
    placement: &'a Placement,
    tokens: u64,
    /// Whether this is the graph of a full context, and not the one that is reserved at the start.
    is_filled: bool,
    has_flash_attention: bool,
    routing: feed_forward::Routing,
    /// Whether the gate is activated step by step, before up is computed.
    has_separate_activation: bool,
    inputs: inputs::Inputs,
    /// Gemma's second embedding, of which each layer adds its own slice.
    per_layer_inputs: Option<Tensor>,
    /// Embeddings with a part for each of the first layers, and how many layers have yet to add theirs.
    deep_inputs: Option<(Tensor, u64)>,
    banked_residuals: Option<Tensor>,
    /// What the last indexer chose, which layers with none of their own go by.
    chosen_cells: Option<Tensor>,
}

pub fn demand(
    workload: &Workload,
    model: &Model,
    placement: &Placement,
    caches: &Caches,
    pass: &Pass,
) -> PerPlace<GraphNeeds> {
    let mut demands = replay(workload, (model, placement), caches, pass, false);
    if model.indexer.is_some_and(|indexer| matches!(indexer.selection, Sparsity::Blocks { .. })) {
        let filled = replay(workload, (model, placement), caches, pass, true);
        Place::all()
            .for_each(|place| demands[place].growth = filled[place].buffer.saturating_sub(demands[place].buffer));
    }
    demands
}

fn replay(
    workload: &Workload,
    (model, placement): (&Model, &Placement),
    caches: &Caches,
    pass: &Pass,
    is_filled: bool,
) -> PerPlace<GraphNeeds> {
    let offload_to = placement.devices.first().copied();
    let offload_to = offload_to.filter(|_| !workload.settings.is_off(Key::OpOffload) && !placement.is_sliced());
    let mut network = Network {
        graph: Graph::new(pass.layers.len(), Kernels::of(workload), offload_to, is_pipelined(workload, placement)),
        workload,
        release: Release::of(workload.build),
        model,
        caches,
        pass,
        placement,
        tokens: pass.geometry.tokens(),
        is_filled,
        has_flash_attention: scores::uses_flash_attention(workload, model, caches),
        routing: feed_forward::Routing::of(model),
        has_separate_activation: model.digest.metadata.contains_key("activation.situ_beta"),
        inputs: inputs::Inputs::default(),
        deep_inputs: None,
        per_layer_inputs: None,
        banked_residuals: None,
        chosen_cells: None,
    };
    network.build();
    network.graph.demand()
}

/// See the constructor in `src/llama-context.cpp`.
pub fn is_pipelined(workload: &Workload, placement: &Placement) -> bool {
    placement.devices.len() > 1
        && placement.is_complete
        && !workload.has_trait(ReleaseTrait::NeverPipelines)
        && !placement.has_overrides
        && !workload.settings.is_off(Key::KvOffload)
        && workload.count(Key::MoeCacheMib).unwrap_or(0) == 0
}

/// Whether a layer's norms have no weights. Such a norm runs wherever its input was made.
fn has_plain_norms(layer: &Layer) -> bool {
    layer.weights.any(["attn_norm", "post_attention_norm", "attn_output_norm"]).is_none()
        && layer.weights.has("attn_output")
}

impl<'a> Network<'a> {
    fn build(&mut self) {
        let mut hidden = self.embed();
        let mut taps = Vec::new();
        let is_alternating = self.model.globals.has("altup_proj");
        let is_connected = self.model.size("hyper_connection.count") > 1;
        for index in self.pass.layers.clone() {
            if self.pass.tapped_layers.contains(&(index as i64)) {
                self.graph.keep(hidden);
                taps.push(hidden);
            }
            hidden = if is_alternating {
                self.alternating_layer(index, hidden)
            } else if is_connected {
                self.connected_layer(index, hidden)
            } else {
                let pruned = self.prune_before(index, hidden);
                self.layer(index, pruned)
            };
        }
        if is_alternating || is_connected {
            let kept = if is_connected && !self.pass.exposes_state { self.select(hidden) } else { hidden };
            hidden = self.graph.compute(self.model.width, kept.rows, &[kept]);
        }
        self.head(hidden);
        if self.pass.gathers_taps {
            taps.into_iter().for_each(|tap| self.graph.store(self.placement.output, &[tap]));
        }
    }

    fn outputs(&self) -> u64 {
        self.pass.outputs.min(self.tokens)
    }

    fn global(&self, role: &str) -> Option<&'a Weight<'a>> {
        self.model.globals.get(role).or_else(|| self.pass.lender?.globals.get(role))
    }

    fn layer(&mut self, index: usize, input: Tensor) -> Tensor {
        let layer = &self.model.layers[index];
        let weights = &layer.weights;
        let (mut hidden, normed) = self.enter(layer, input);
        let starts_block = self.bank_residual(index, input);

        let mixed = self.mix_tokens(index, input, normed);
        let mut feed = normed;
        if let Some(mut mixed) = mixed {
            let is_cropped = index + 1 == self.pass.layers.end && self.crops_last_layer();
            if is_cropped {
                (mixed, hidden) = (self.select(mixed), self.select(hidden));
            }
            // With a norm after each block, this one follows attention. Otherwise it comes before the feed-forward.
            let (mut norm_after, mut norm_before) = (weights.get("post_attention_norm"), weights.get("ffn_norm"));
            if norm_before.is_none() && !weights.has("post_ffw_norm") {
                norm_before = norm_after.take();
            }
            if norm_after.is_some() {
                mixed = self.graph.norm(mixed, norm_after);
            }

            let is_reshaped = layer.recurrence.is_some() && !self.release.has(ReleaseTrait::OverwritesRecurrentResults);
            let parts = if is_reshaped || self.banked_residuals.is_some() { [hidden, mixed] } else { [mixed, hidden] };
            hidden = if starts_block { mixed } else { self.graph.update(parts) };
            hidden = self.layer_norm(hidden, weights.get("attn_output_norm"));
            let blended = self.blend_residuals(hidden, weights.any(["ffn_res_score", "ffn_res_query"]));
            feed = match norm_before {
                Some(_) => self.graph.norm(blended, norm_before),
                // With one norm for both, the feed-forward runs beside attention.
                None if weights.has("attn_norm") && !is_cropped => normed,
                None if has_plain_norms(layer) => self.graph.derive(blended),
                None => blended,
            };
        }
        if let Some(fed) = self.feed_forward(layer, feed) {
            let fed = weights.get("post_ffw_norm").map_or(fed, |norm| self.graph.norm(fed, Some(norm)));
            hidden = self.graph.update(if self.banked_residuals.is_some() { [hidden, fed] } else { [fed, hidden] });
        }
        hidden = self.layer_norm(hidden, weights.get("layer_output_norm"));
        hidden = self.add_per_layer_input(layer, hidden);
        self.add_deep_input(hidden)
    }

    /// A layer's attention, its recurrence, or the sum of both.
    fn mix_tokens(&mut self, index: usize, input: Tensor, normed: Tensor) -> Option<Tensor> {
        let layer = &self.model.layers[index];
        let attended = layer.attention.map(|attention| self.attention(index, attention, normed));
        let recurred = layer.recurrence.map(|recurrence| {
            // A layer with both kinds normalizes its input again.
            let normed = attended.map_or(normed, |_| self.graph.norm(input, layer.weights.get("attn_norm")));
            self.recurrence(layer, recurrence, normed)
        });
        match (attended, recurred) {
            (Some(attended), Some(recurred)) => Some(self.graph.update([attended, recurred])),
            (attended, recurred) => attended.or(recurred),
        }
    }

    /// The residual stream at the start of a layer, and the normalized input of its first block.
    fn enter(&mut self, layer: &Layer, input: Tensor) -> (Tensor, Tensor) {
        let weights = &layer.weights;
        let (hidden, normed) = match self.pass.purpose {
            Purpose::DraftFromState if !self.model.globals.has("nextn.pre_projection") => {
                self.join_target_state(layer, input)
            }
            _ => (input, self.blend_residuals(input, weights.any(["attn_res_score", "attn_res_query"]))),
        };
        let normed = match weights.get("attn_norm") {
            Some(norm) => self.graph.norm(normed, Some(norm)),
            None if has_plain_norms(layer) => self.graph.derive(normed),
            None => normed,
        };
        (hidden, normed)
    }

    fn crops_last_layer(&self) -> bool {
        let needs_all_rows = self.pass.exposes_state || self.banked_residuals.is_some();
        !needs_all_rows && matches!(self.pass.purpose, Purpose::Logits | Purpose::Embeddings { .. })
    }

    /// The rows that have an output.
    fn select(&mut self, source: Tensor) -> Tensor {
        let rows = self.small_input(GraphInput::OutputRows);
        self.graph.compute(source.width, self.outputs(), &[source, rows])
    }

    /// An encoder's norm after a block. Unlike an RMS norm, it cannot overwrite its source.
    fn layer_norm(&mut self, source: Tensor, weight: Option<&Weight>) -> Tensor {
        let Some(weight) = weight else { return source };
        let normed = self.graph.derive(source);
        self.graph.scale(normed, Some(weight))
    }

    fn head(&mut self, hidden: Tensor) {
        let hidden = self.blend_residuals(hidden, self.global("output_res_score"));
        let mut hidden = self.graph.norm(hidden, self.global("output_norm"));
        self.graph.keep(hidden);
        self.graph.run(hidden);
        if hidden.rows > self.outputs() {
            hidden = self.select(hidden);
        }
        let is_pooled = self.pass.purpose == (Purpose::Embeddings { is_pooled: true });
        let skips_logits = self.release.has(ReleaseTrait::PoolsWithoutLogits)
            || self.model.architecture.has(ModelTrait::EmbedsWithoutLogits);
        if (is_pooled && skips_logits) || !self.model.has_cache() {
            return;
        }
        let own_head = self.model.layers[self.pass.layers.end - 1].weights.get("nextn.shared_head_head");
        let Some(head) = own_head.or_else(|| self.global("output")) else { return };
        // A draft with a smaller vocabulary scatters its logits into a tensor of the target's size.
        let scattered =
            self.model.globals.has("d2t").then(|| self.graph.compute(self.model.vocabulary(), hidden.rows, &[]));
        let own = self.graph.multiply(Some(head), hidden);
        let logits = scattered.unwrap_or(own);
        self.graph.read(&[logits, own]);
        self.graph.keep(logits);
        if self.samples_on_device() && head.place != Place::Host {
            // `build_sampling` pads the logits with one more row.
            let padded = self.graph.compute(logits.width, logits.rows + 1, &[logits]);
            self.graph.run(padded);
        }
    }

    fn samples_on_device(&self) -> bool {
        match self.pass.purpose {
            Purpose::Logits => self.workload.settings.is_on(Key::BackendSampling),
            Purpose::Embeddings { .. } => false,
            Purpose::DraftFromState | Purpose::DraftBlock => self.release.has(ReleaseTrait::SamplesDraftsOnDevice),
        }
    }
}
