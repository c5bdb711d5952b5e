//! Replays a scheduled graph against one arena for each device, as `ggml_gallocr_alloc_graph_impl` does.

use super::arena::Arena;
use super::schedule::ScheduledStep;
use super::{GraphNeeds, Id, Kind, Node};
use crate::estimate::place::{PerPlace, Place};

/// `GGML_SCHED_MAX_COPIES`.
const PIPELINE_COPIES: u64 = 4;

struct Replay<'a> {
    nodes: &'a [Node],
    arenas: PerPlace<Arena>,
    /// For each tensor, the reads still to come.
    readers: Vec<u32>,
    offsets: Vec<Option<u64>>,
}

pub(super) fn replay(
    nodes: &[Node],
    steps: &[ScheduledStep],
    is_pipelined: bool,
    chunk_size: Option<u64>,
) -> PerPlace<GraphNeeds> {
    let mut replay = Replay::new(nodes, steps);
    Place::all().filter(|place| place.is_gpu()).for_each(|gpu| replay.arenas[gpu] = Arena::new(chunk_size));
    let mut demands = PerPlace::<GraphNeeds>::default();

    // A pipeline's inputs and copies are never freed, so they lie apart from all that is.
    let reserve = |demand: &mut GraphNeeds, node: &Node| demand.buffer += PIPELINE_COPIES * size(node);
    for (id, input) in (0..).zip(nodes).filter(|(_, node)| node.kind == Kind::Input) {
        if is_pipelined { reserve(&mut demands[Place::Host], input) } else { replay.allocate(id) }
    }
    for &step in steps {
        match step {
            ScheduledStep::Copy { from, to } => {
                let (source, copy) = (&nodes[from as usize], &nodes[to as usize]);
                let demand = &mut demands[place(copy)];
                replay.finish_reading(from);
                if is_pipelined {
                    reserve(demand, copy)
                } else {
                    replay.allocate(to)
                }
                if source.kind == (Kind::Resident { is_weight: true }) {
                    demand.staged_weight = demand.staged_weight.max(source.bytes);
                }
            }
            ScheduledStep::Run(id) => {
                let node = &nodes[id as usize];
                replay.run(id);
                let demand = &mut demands[place(node)];
                demand.scratch = demand.scratch.max(node.scratch);
                demand.needs_blas |= node.needs_blas;
                demand.widest_head = demand.widest_head.max(node.head.into());
            }
        }
    }
    for place in Place::all() {
        demands[place].buffer += replay.arenas[place].high_water();
        demands[place].waste = replay.arenas[place].waste();
    }
    demands
}

impl<'a> Replay<'a> {
    fn new(nodes: &'a [Node], steps: &[ScheduledStep]) -> Self {
        let mut replay = Self {
            nodes,
            arenas: PerPlace::default(),
            readers: vec![0; nodes.len()],
            offsets: vec![None; nodes.len()],
        };
        for step in steps {
            let sources = match step {
                ScheduledStep::Copy { from, .. } => std::slice::from_ref(from),
                ScheduledStep::Run(id) => nodes[*id as usize].sources(),
            };
            for &source in sources {
                let owner = replay.owner(source);
                replay.readers[owner] += 1;
            }
        }
        replay
    }

    /// The tensor whose memory this one uses.
    fn owner(&self, id: Id) -> usize {
        match self.nodes[id as usize].kind {
            Kind::Slice(whole) => whole as usize,
            _ => id as usize,
        }
    }

    fn run(&mut self, id: Id) {
        let node = &self.nodes[id as usize];
        let Kind::Result { overwrites } = node.kind else { return };
        let spent = node.sources()[..overwrites.into()].iter().map(|&source| source as usize).find(|&source| {
            let candidate = &self.nodes[source];
            self.readers[source] == 1
                && self.offsets[source].is_some()
                && !candidate.is_output
                && candidate.bytes == node.bytes
        });
        match spent {
            Some(source) => self.offsets[id as usize] = self.offsets[source].take(),
            None => self.allocate(id),
        }
        node.sources().iter().for_each(|&source| self.finish_reading(source));
    }

    fn allocate(&mut self, id: Id) {
        let node = &self.nodes[id as usize];
        self.offsets[id as usize] = (node.bytes > 0).then(|| self.arenas[place(node)].take(size(node)));
    }

    fn finish_reading(&mut self, id: Id) {
        let owner = self.owner(id);
        let node = &self.nodes[owner];
        self.readers[owner] -= 1;
        if self.readers[owner] == 0
            && !node.is_output
            && let Some(offset) = self.offsets[owner].take()
        {
            self.arenas[place(node)].give_back(offset, size(node));
        }
    }
}

fn place(node: &Node) -> Place {
    node.place.unwrap_or(Place::Host)
}

fn size(node: &Node) -> u64 {
    node.bytes.next_multiple_of(128)
}
