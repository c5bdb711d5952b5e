//! A compute graph reduced to what decides its memory: each result's size, its sources, and where it must run.
//!
//! As in ggml, operations run in the depth-first order in which [`Graph::run`] reaches them. Reshapes are left out,
//! and so is any operation that merely overwrites its only source, such as an activation.

mod allocate;
mod arena;
mod schedule;
mod weighted;

use super::kernels::Kernels;
use super::place::{PerPlace, Place};
use super::product;

pub const F32: u64 = 4;
pub const F16: u64 = 2;

const MAX_SOURCES: usize = 7;

type Id = u32;

/// A matrix of f32 values, usually with one row for each token.
#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    id: Id,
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
    is_ordered: bool,
    /// Taken from the back end's pool while the operation runs.
    scratch: u64,
    needs_blas: bool,
    /// The size of flash attention's heads, if this is that.
    head: u16,
}

impl Node {
    fn new(kind: Kind, bytes: u64, place: Option<Place>) -> Self {
        let sources = [0; MAX_SOURCES];
        Self {
            kind,
            bytes,
            place,
            sources,
            source_count: 0,
            is_output: false,
            is_ordered: false,
            scratch: 0,
            needs_blas: false,
            head: 0,
        }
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
pub struct GraphNeeds {
    pub buffer: u64,
    /// The part of the buffer that is there only because of the gaps between tensors.
    pub waste: u64,
    /// What the buffer grows by as the context fills.
    pub growth: u64,
    pub scratch: u64,
    pub needs_blas: bool,
    /// Of those that flash attention runs on here.
    pub widest_head: u64,
    /// The largest weight that is copied here from the host for prefill.
    pub staged_weight: u64,
}

pub struct Graph {
    nodes: Vec<Node>,
    /// The operations so far, in the order in which they run.
    order: Vec<Id>,
    /// The GPU that runs large products on host weights, if one does.
    offload_to: Option<Place>,
    /// Whether transfers between devices have four buffers each, so that batches overlap.
    is_pipelined: bool,
    kernels: Kernels,
}

impl Tensor {
    /// The same memory, read as another shape.
    pub fn shaped(self, width: u64, rows: u64) -> Self {
        Self { width, rows, ..self }
    }
}

impl Graph {
    pub fn new(layers: usize, kernels: Kernels, offload_to: Option<Place>, is_pipelined: bool) -> Self {
        let room = 40 * (layers + 1);
        Self { nodes: Vec::with_capacity(room), order: Vec::with_capacity(room), offload_to, is_pipelined, kernels }
    }

    pub fn demand(mut self) -> PerPlace<GraphNeeds> {
        schedule::assign_places(&mut self.nodes, &self.order);
        let steps = schedule::insert_copies(&mut self.nodes, &self.order, self.is_pipelined);
        allocate::replay(&self.nodes, &steps, self.is_pipelined, self.kernels.chunk_size())
    }

    /// Puts a tensor next in the order, after whatever it needs that is not there yet (`ggml_build_forward_expand`).
    pub fn run(&mut self, tensor: Tensor) {
        self.visit(tensor.id);
    }

    fn visit(&mut self, id: Id) {
        let node = &mut self.nodes[id as usize];
        if std::mem::replace(&mut node.is_ordered, true) {
            return;
        }
        match node.kind {
            Kind::Slice(whole) => self.visit(whole),
            Kind::Result { .. } => {
                let (sources, count) = (node.sources, node.source_count.into());
                sources[..count].iter().for_each(|&source| self.visit(source));
                self.order.push(id);
            }
            Kind::Input | Kind::Resident { .. } => {}
        }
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

    /// One of `count` equal parts of `whole`, which lie one after another.
    pub fn part(&mut self, whole: Tensor, count: u64) -> Tensor {
        let (count, bytes) = (count.max(1), self.nodes[whole.id as usize].bytes);
        self.push(Node::new(Kind::Slice(whole.id), bytes / count, None), whole.width / count, whole.rows)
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
        self.read(sources);
        self.run_at(place);
    }

    /// Runs an operation with no result of its own, until which its sources stay allocated.
    pub fn read(&mut self, sources: &[Tensor]) {
        let nothing = self.compute_bytes(0, sources);
        self.run(nothing);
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

    pub fn with_head(&mut self, size: u64) {
        self.last().head = size.try_into().unwrap_or(u16::MAX);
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
