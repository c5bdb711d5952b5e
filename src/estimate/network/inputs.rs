//! A graph's inputs. Even the smallest matter, since each stays in its gap until the last layer has read it.

use super::{Network, Purpose};
use crate::estimate::graph::{Graph, Tensor};
use crate::estimate::product;
use crate::llama::ReleaseTrait;

#[derive(Clone, Copy)]
pub enum GraphInput {
    Positions,
    OutputRows,
    StateRows,
    /// Where in the cache each token's K goes: of full layers, and of windowed ones.
    KeyRows(bool),
    ValueRows(bool),
    Mask(bool),
}

/// Each is made on first use.
#[derive(Default)]
pub struct Inputs([Option<Tensor>; 9]);

impl Inputs {
    pub fn slot(&mut self, input: GraphInput) -> &mut Option<Tensor> {
        &mut self.0[match input {
            GraphInput::Positions => 0,
            GraphInput::OutputRows => 1,
            GraphInput::StateRows => 2,
            GraphInput::KeyRows(is_windowed) => 3 + usize::from(is_windowed),
            GraphInput::ValueRows(is_windowed) => 5 + usize::from(is_windowed),
            GraphInput::Mask(is_windowed) => 7 + usize::from(is_windowed),
        }]
    }
}

impl Network<'_> {
    pub(super) fn input_of_size(&mut self, input: GraphInput, bytes: u64) -> Tensor {
        *self.inputs.slot(input).get_or_insert_with(|| self.graph.input(bytes))
    }

    /// An input of one or a few integers for each token or slot.
    pub(super) fn small_input(&mut self, input: GraphInput) -> Tensor {
        if let Some(tensor) = *self.inputs.slot(input) {
            return tensor;
        }
        let bytes = match input {
            GraphInput::Positions if self.model.digest.metadata.contains_key("rope.dimension_sections") => {
                16 * self.tokens
            }
            GraphInput::Positions => 4 * self.tokens,
            GraphInput::OutputRows => 4 * self.outputs(),
            GraphInput::StateRows => 4 * self.pass.geometry.slots,
            _ => 8 * self.tokens,
        };
        self.input_of_size(input, bytes)
    }

    /// `build_inp_embd`. A graph holds every way of giving it input, though each batch takes one.
    pub(super) fn embed(&mut self) -> Tensor {
        let (width, input_width, tokens) = (self.model.width, self.model.input_width(), self.tokens);
        let look_up = |graph: &mut Graph, table: Option<&_>| {
            let rows = table.map(|table| graph.look_up(table, tokens));
            rows.inspect(|&rows| graph.run(rows))
        };
        let [per_layer, positions] = ["per_layer_token_embd", "position_embd"]
            .map(|role| look_up(&mut self.graph, self.model.globals.get(role)));
        let table = self.global("token_embd");
        let mut embedded = look_up(&mut self.graph, table).unwrap_or_else(|| self.graph.input_rows(width, tokens));
        if matches!(self.pass.purpose, Purpose::DraftFromState | Purpose::DraftBlock) {
            return embedded;
        }
        let mixed_texts = look_up(&mut self.graph, table.filter(|_| self.release.has(ReleaseTrait::MixesBatches)));
        let images = self.graph.input_rows(input_width, tokens);
        let widen = |graph: &mut Graph, rows: Tensor| {
            let widened = if input_width > width { graph.compute(input_width, tokens, &[rows]) } else { rows };
            graph.run(widened);
            widened
        };
        embedded = widen(&mut self.graph, embedded);
        if let Some(texts) = mixed_texts {
            let texts = widen(&mut self.graph, texts);
            let (others, slots) = (self.graph.input_rows(input_width, tokens), self.graph.input(product([8, tokens])));
            let mixed = self.graph.derive(others);
            self.graph.read(&[texts, slots, mixed]);
            self.graph.keep(mixed);
        }
        if input_width > width {
            // An image's embeddings come from the host, and the buffer grows when the first one does.
            let source = if self.workload.projector.is_some() { images } else { embedded };
            self.deep_inputs = Some((source, input_width / width - 1));
            embedded = self.graph.columns(embedded, width);
        }
        self.per_layer_inputs = per_layer.map(|looked_up| self.project_per_layer_inputs(embedded, looked_up));
        if let Some(positions) = positions {
            embedded = self.graph.update([positions, embedded]);
        }
        if self.model.globals.has("output_norm") || self.model.has_cache() {
            return embedded;
        }
        self.layer_norm(embedded, self.global("token_embd_norm"))
    }
}
