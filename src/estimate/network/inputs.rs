//! A graph's inputs. Even the smallest matter, since each stays in its gap until the last layer has read it.

use super::{Network, Purpose};
use crate::estimate::graph::{Graph, Tensor};
use crate::estimate::product;
use crate::llama::{ModelTrait, ReleaseTrait};

#[derive(Clone, Copy, PartialEq)]
pub enum GraphInput {
    Positions,
    OutputRows,
    StateRows,
    /// Where in the cache each token's K goes: of full layers, and of windowed ones.
    KeyRows(bool),
    ValueRows(bool),
    Mask(bool),
    /// A family's own, by its name and a number that tells several apart.
    Named(&'static str, u64),
}

/// Each is made on first use.
#[derive(Default)]
pub struct Inputs(Vec<(GraphInput, Tensor)>);

impl Inputs {
    pub fn get(&self, wanted: GraphInput) -> Option<Tensor> {
        self.0.iter().find(|(input, _)| *input == wanted).map(|&(_, tensor)| tensor)
    }

    pub fn add(&mut self, input: GraphInput, tensor: Tensor) -> Tensor {
        self.0.push((input, tensor));
        tensor
    }

    pub fn forget_masks(&mut self) {
        self.0.retain(|(input, _)| !matches!(input, GraphInput::Mask(_)));
    }
}

impl Network<'_> {
    pub(super) fn input_of_size(&mut self, input: GraphInput, bytes: u64) -> Tensor {
        self.inputs.get(input).unwrap_or_else(|| self.inputs.add(input, self.graph.input(bytes)))
    }

    /// An input of one or a few integers for each token or slot.
    pub(super) fn small_input(&mut self, input: GraphInput) -> Tensor {
        if let Some(tensor) = self.inputs.get(input) {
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
        let globals = &self.model.globals;
        let layer_table = globals.get("per_layer_token_embd").filter(|_| globals.has("per_layer_model_proj"));
        // A look-up keeps all that comes before it on the host, and Gemma 3n's comes last.
        let per_layer = look_up(&mut self.graph, layer_table.filter(|_| !globals.has("altup_proj")));
        let positions = look_up(&mut self.graph, globals.get("position_embd"));
        let table = self.global("token_embd");
        let mut embedded = look_up(&mut self.graph, table).unwrap_or_else(|| self.graph.input_rows(width, tokens));
        if let Some(projection) = globals.get("nextn.pre_projection") {
            // The target's embedding and its state, side by side.
            let joined = self.graph.input_rows(projection.tensor.shape.columns(), tokens);
            let joined = self.graph.derive(joined);
            return self.graph.multiply(Some(projection), joined);
        }
        if matches!(self.pass.purpose, Purpose::DraftFromState | Purpose::DraftBlock) {
            return embedded;
        }
        let mixes =
            self.release.has(ReleaseTrait::MixesBatches) && !self.model.architecture.has(ModelTrait::NoMixedBatches);
        let mixed_texts = look_up(&mut self.graph, table.filter(|_| mixes));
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
        let per_layer = per_layer.or_else(|| look_up(&mut self.graph, layer_table));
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
