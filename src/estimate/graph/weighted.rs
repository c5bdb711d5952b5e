//! Operations with a weight, which decides where they run (`ggml_backend_sched_backend_id_from_cur`).

use super::{F16, Graph, Kind, Node, Tensor};
use crate::estimate::place::Place;
use crate::estimate::placement::allocated_bytes;
use crate::estimate::product;
use crate::estimate::weights::Weight;

/// CUDA runs a product on host weights itself from this many tokens (`GGML_OP_OFFLOAD_MIN_BATCH`).
const MIN_OFFLOADED_ROWS: u64 = 32;

impl Graph {
    /// Looks up rows of an embedding table, which is never worth copying to a GPU.
    pub fn look_up(&mut self, table: &Weight, rows: u64) -> Tensor {
        let result = self.compute(table.tensor.shape.columns(), rows, &[]);
        self.run_at(table.place);
        result
    }

    /// An RMS norm, and its scaling by a weight.
    pub fn norm(&mut self, source: Tensor, weight: Option<&Weight>) -> Tensor {
        let normed = self.update([source]);
        self.scale(normed, weight)
    }

    /// Applies a vector of weights to the result of the last operation.
    pub fn scale(&mut self, last: Tensor, weight: Option<&Weight>) -> Tensor {
        // On a GPU this makes no difference to memory, and is folded into the operation before.
        let scaled = if weight.is_some_and(|weight| weight.place == Place::Host) { self.update([last]) } else { last };
        self.with_weight(weight, last.rows);
        scaled
    }

    /// The product with a matrix, or with one matrix for each head. A missing weight passes `source` on.
    pub fn multiply(&mut self, weight: Option<&Weight>, source: Tensor) -> Tensor {
        let Some(weight) = weight else { return source };
        let shape = weight.tensor.shape;
        let result = self.compute(shape.rows() * shape.matrices(), source.rows, &[source]);
        self.as_product(weight, source.rows, product([source.rows, shape.matrices()]));
        let adapted = self.adapt(weight, source, result);
        self.add_bias(weight, adapted, source.rows)
    }

    /// The product with a matrix for each group of `source`'s columns, all stored as one.
    pub fn multiply_groups(&mut self, weight: Option<&Weight>, source: Tensor) -> Tensor {
        let Some(weight) = weight else { return source };
        let shape = weight.tensor.shape;
        let result = self.compute(shape.rows() * shape.matrices(), source.rows, &[source]);
        self.as_product(weight, source.rows, product([source.rows, source.width / shape.columns().max(1)]));
        result
    }

    /// The product with the experts that `choice` names for each token. The result has a row for each choice.
    pub fn multiply_experts(&mut self, weight: &Weight, source: Tensor, choice: Tensor) -> Tensor {
        let rows = product([choice.width, choice.rows]);
        let result = self.compute(weight.tensor.shape.rows(), rows, &[source, choice]);
        let busy =
            if self.kernels.offloads_busy_experts { rows / weight.tensor.shape.matrices().max(1) } else { choice.rows };
        self.as_product(weight, busy, rows);
        let adapted = self.adapt(weight, source, result);
        self.add_bias(weight, adapted, choice.rows)
    }

    /// Lets the last operation use a weight.
    pub fn with_weight(&mut self, weight: Option<&Weight>, rows: u64) {
        let Some(weight) = weight else { return };
        let bytes = || allocated_bytes(weight.tensor, Place::Gpu(0), true);
        self.with_constant(weight.place, bytes, rows);
    }

    /// The same for anything in a buffer of weights. Its size on a GPU matters only if it is copied there.
    pub fn with_constant(&mut self, place: Place, bytes: impl FnOnce() -> u64, rows: u64) {
        match self.offload_to {
            Some(gpu) if place == Place::Host && rows >= MIN_OFFLOADED_ROWS => {
                let copied = self.push(Node::new(Kind::Resident { is_weight: true }, bytes(), Some(Place::Host)), 0, 0);
                self.also_read(copied);
                self.run_at(gpu);
            }
            _ => self.run_at(place),
        }
    }

    /// Only a bias on the host matters, because copying it starts a new run.
    fn add_bias(&mut self, weight: &Weight, result: Tensor, tokens: u64) -> Tensor {
        let Some(bias) = weight.bias.filter(|_| weight.place == Place::Host) else { return result };
        let biased = self.update([result]);
        self.with_weight(Some(&Weight { tensor: bias, ..*weight }), tokens);
        biased
    }

    fn as_product(&mut self, weight: &Weight, tokens: u64, rows: u64) {
        let (scratch, needs_blas) = self.kernels.product_needs(weight.tensor, tokens, rows);
        self.with_scratch(scratch, needs_blas);
        self.with_weight(Some(weight), tokens);
    }

    /// Adds a LoRA's low-rank product to `result`.
    fn adapt(&mut self, weight: &Weight, source: Tensor, result: Tensor) -> Tensor {
        if weight.adapter_rank == 0 {
            return result;
        }
        let narrow = self.compute(weight.adapter_rank, result.rows, &[source]);
        self.with_scratch(product([F16, source.rows, source.width]), true);
        let change = self.compute(result.width, result.rows, &[narrow]);
        self.with_scratch(product([F16, result.rows, result.width]), true);
        self.update([result, change])
    }
}
