//! A compute graph reduced to what decides its memory: each result's size, its sources, and where it must run.
//!
//! Operations are added in the order in which they run. Views and reshapes are left out, and so is any operation
//! that merely overwrites its only source, such as a bias or an activation.

mod allocate;
mod arena;
mod schedule;

use super::model::Weight;
use super::place::{PerPlace, Place};
use super::placement::allocated_bytes;
use super::product;
use crate::gguf::TensorType;

pub const F32: u64 = 4;
pub const F16: u64 = 2;

const MAX_SOURCES: usize = 6;
/// CUDA runs a product on host weights itself from this many tokens (`GGML_OP_OFFLOAD_MIN_BATCH`).
const MIN_OFFLOADED_ROWS: u64 = 32;
/// Up to this many rows, ggml's own kernels multiply float matrices (`ggml_cuda_should_use_mmf`).
const MAX_ROWS_WITHOUT_BLAS: u64 = 16;

pub type Id = u32;

/// A matrix of f32 values, usually with one row for each token.
#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    pub id: Id,
    pub width: u64,
    pub rows: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Filled on the host before the graph runs.
    Input,
    /// A weight or a cache, which has a buffer of its own.
    Resident { is_weight: bool },
    /// A part of this other tensor. It is copied to another device on its own.
    Slice(Id),
    /// The result of an operation, which may overwrite one of this many leading sources.
    Result { overwrites: u8 },
}

#[derive(Clone, Copy)]
struct Node {
    kind: Kind,
    bytes: u64,
    /// The scheduler chooses where there is none.
    place: Option<Place>,
    sources: [Id; MAX_SOURCES],
    source_count: u8,
    /// Read after the graph has run, so never freed.
    is_output: bool,
    /// Taken from the back end's pool while the operation runs.
    scratch: u64,
    needs_blas: bool,
}

impl Node {
    fn new(kind: Kind, bytes: u64, place: Option<Place>) -> Self {
        let sources = [0; MAX_SOURCES];
        Self { kind, bytes, place, sources, source_count: 0, is_output: false, scratch: 0, needs_blas: false }
    }

    fn sources(&self) -> &[Id] {
        &self.sources[..self.source_count.into()]
    }

    fn read(&mut self, source: Id) {
        self.sources[usize::from(self.source_count)] = source;
        self.source_count += 1;
    }

    fn is_operation(&self) -> bool {
        matches!(self.kind, Kind::Result { .. })
    }
}

/// What running a graph takes on one device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub buffer: u64,
    pub scratch: u64,
    pub needs_blas: bool,
    /// The largest weight that is copied here from the host for prefill.
    pub staged_weight: u64,
}

pub struct Graph {
    nodes: Vec<Node>,
    /// The GPU that runs large products on host weights, if one does.
    offload_to: Option<Place>,
    /// Whether transfers between devices have four buffers each, so that batches overlap.
    is_pipelined: bool,
}

impl Graph {
    pub fn new(layers: usize, offload_to: Option<Place>, is_pipelined: bool) -> Self {
        Self { nodes: Vec::with_capacity(32 * (layers + 1)), offload_to, is_pipelined }
    }

    pub fn demand(mut self) -> PerPlace<Demand> {
        schedule::assign_places(&mut self.nodes);
        let steps = schedule::insert_copies(&mut self.nodes, self.is_pipelined);
        allocate::replay(&self.nodes, &steps, self.is_pipelined)
    }

    pub fn input(&mut self, bytes: u64) -> Tensor {
        self.push(Node::new(Kind::Input, bytes, Some(Place::Host)), 0, 0)
    }

    pub fn input_rows(&mut self, width: u64, rows: u64) -> Tensor {
        Tensor { width, rows, ..self.input(product([F32, width, rows])) }
    }

    pub fn cache(&mut self, place: Place, bytes: u64) -> Tensor {
        self.push(Node::new(Kind::Resident { is_weight: false }, bytes, Some(place)), 0, 0)
    }

    /// Some columns of `whole`. They are strided, so a copy of them is as large as the whole.
    pub fn columns(&mut self, whole: Tensor, width: u64) -> Tensor {
        self.push(Node::new(Kind::Slice(whole.id), self.nodes[whole.id as usize].bytes, None), width, whole.rows)
    }

    /// An operation whose result needs new memory.
    pub fn compute(&mut self, width: u64, rows: u64, sources: &[Tensor]) -> Tensor {
        Tensor { width, rows, ..self.compute_bytes(product([F32, width, rows]), sources) }
    }

    pub fn compute_bytes(&mut self, bytes: u64, sources: &[Tensor]) -> Tensor {
        let mut node = Node::new(Kind::Result { overwrites: 0 }, bytes, None);
        sources.iter().for_each(|source| node.read(source.id));
        self.push(node, 0, 0)
    }

    /// A new tensor of the same size. Any operation on a view of `source` makes one, since views are not overwritten.
    pub fn derive(&mut self, source: Tensor) -> Tensor {
        self.compute(source.width, source.rows, &[source])
    }

    /// An element-wise operation, which overwrites the first of `candidates` that nothing reads later.
    pub fn update<const N: usize>(&mut self, candidates: [Tensor; N]) -> Tensor {
        let result = self.compute(candidates[0].width, candidates[0].rows, &candidates);
        self.last().kind = Kind::Result { overwrites: N as u8 };
        result
    }

    /// Writes into a cache, and so runs where the cache is.
    pub fn store(&mut self, place: Place, sources: &[Tensor]) {
        self.compute_bytes(0, sources);
        self.run_at(place);
    }

    /// Looks up rows of an embedding table, which is never worth copying to a GPU.
    pub fn look_up(&mut self, table: &Weight, rows: u64) -> Tensor {
        let result = self.compute(table.tensor.shape.columns(), rows, &[]);
        self.run_at(table.place);
        result
    }

    pub fn norm(&mut self, source: Tensor, weight: Option<&Weight>) -> Tensor {
        let result = self.update([source]);
        self.with_weight(weight, source.rows);
        result
    }

    /// The product with a matrix, or with one matrix for each head. A missing weight passes `source` on.
    pub fn multiply(&mut self, weight: Option<&Weight>, source: Tensor) -> Tensor {
        let Some(weight) = weight else { return source };
        let shape = weight.tensor.shape;
        let result = self.compute(shape.rows() * shape.matrices(), source.rows, &[source]);
        self.as_product(weight, source.rows, product([source.rows, shape.matrices()]));
        self.adapt(weight, source, result)
    }

    /// The product with the experts that `choice` names for each token. The result has a row for each choice.
    pub fn multiply_experts(&mut self, weight: &Weight, source: Tensor, choice: Tensor) -> Tensor {
        let rows = product([choice.width, choice.rows]);
        let result = self.compute(weight.tensor.shape.rows(), rows, &[source, choice]);
        self.as_product(weight, choice.rows, rows);
        self.adapt(weight, source, result)
    }

    /// Lets the last operation use a weight, which decides where it runs (`ggml_backend_sched_backend_id_from_cur`).
    pub fn with_weight(&mut self, weight: Option<&Weight>, rows: u64) {
        let Some(weight) = weight else { return };
        match self.offload_to {
            Some(gpu) if weight.place == Place::Host && rows >= MIN_OFFLOADED_ROWS => {
                let bytes = allocated_bytes(weight.tensor, gpu, true);
                let copied = self.push(Node::new(Kind::Resident { is_weight: true }, bytes, Some(Place::Host)), 0, 0);
                self.also_read(copied);
                self.run_at(gpu);
            }
            _ => self.run_at(weight.place),
        }
    }

    pub fn run_at(&mut self, place: Place) {
        self.last().place = Some(place);
    }

    /// Keeps a tensor allocated until the last operation has run.
    pub fn also_read(&mut self, source: Tensor) {
        self.last().read(source.id);
    }

    pub fn keep(&mut self, tensor: Tensor) {
        self.nodes[tensor.id as usize].is_output = true;
    }

    pub fn with_scratch(&mut self, bytes: u64, needs_blas: bool) {
        let node = self.last();
        (node.scratch, node.needs_blas) = (bytes, needs_blas);
    }

    /// Quantized weights need their input as q8_1 (`ggml_cuda_mul_mat_q`). Float weights go to cuBLAS, with input
    /// and output converted to their type (`ggml_cuda_mul_mat_cublas`).
    fn as_product(&mut self, weight: &Weight, tokens: u64, rows: u64) {
        let shape = weight.tensor.shape;
        let needs_blas = tokens > MAX_ROWS_WITHOUT_BLAS && shape.rows() > 1;
        match weight.tensor.kind {
            TensorType::F32 => self.with_scratch(0, needs_blas),
            TensorType::BF16 => self.with_scratch(product([F16, rows, shape.columns()]), needs_blas),
            TensorType::F16 => {
                self.with_scratch(product([F16, rows, shape.columns() + shape.rows()]), needs_blas);
            }
            _ => self.with_scratch(product([rows, shape.columns().next_multiple_of(512), 9]) / 8, false),
        }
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

    fn push(&mut self, node: Node, width: u64, rows: u64) -> Tensor {
        self.nodes.push(node);
        Tensor { id: (self.nodes.len() - 1) as Id, width, rows }
    }

    /// The latest operation. Every caller has just added one.
    fn last(&mut self) -> &mut Node {
        let position = self.nodes.iter().rposition(Node::is_operation).unwrap_or(0);
        &mut self.nodes[position]
    }
}
