//! Gives each operation a device, and copies its sources there, as `ggml_backend_sched_split_graph` does.

use super::{Id, Kind, Node};
use crate::estimate::place::Place;

/// An operation with no weight joins a neighbour: a GPU before it, else a GPU after it, else the CPU.
pub(super) fn assign_places(nodes: &mut [Node], order: &[Id]) {
    spread_gpus(nodes, order.iter());
    spread_gpus(nodes, order.iter().rev());
    for index in 0..nodes.len() {
        nodes[index].place = match nodes[index].kind {
            Kind::Slice(whole) => nodes[whole as usize].place,
            _ => nodes[index].place.or(Some(Place::Host)),
        };
    }
}

fn spread_gpus<'a>(nodes: &mut [Node], order: impl Iterator<Item = &'a Id>) {
    let mut current = None;
    for &id in order {
        let node = &mut nodes[id as usize];
        match node.place {
            Some(place) => current = place.is_gpu().then_some(place),
            None => node.place = current,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum ScheduledStep {
    /// Brings a tensor from another device. The copy is a node of its own.
    Copy {
        from: Id,
        to: Id,
    },
    Run(Id),
}

/// Cuts the graph into runs on one device. All that a run needs from elsewhere is copied before it starts.
pub(super) fn insert_copies(nodes: &mut Vec<Node>, order: &[Id], is_pipelined: bool) -> Vec<ScheduledStep> {
    let count = nodes.len();
    let mut steps = Vec::with_capacity(count + count / 8);
    // Each tensor's copies, as a chain from the tensor itself.
    let mut next_copy: Vec<Option<Id>> = vec![None; count];
    let mut run: Vec<ScheduledStep> = Vec::with_capacity(count);
    let mut run_place = None;

    for id in order.iter().map(|&id| id as usize) {
        let place = nodes[id].place;
        // A weight from the host starts a new run, so that its copy can take the memory of the one before.
        let is_weight = |&source: &Id| nodes[source as usize].kind == Kind::Resident { is_weight: true };
        if place != run_place || nodes[id].sources().iter().any(is_weight) {
            steps.append(&mut run);
            run_place = place;
        }
        for position in 0..nodes[id].sources().len() {
            let from = nodes[id].sources[position];
            let mut local = from as usize;
            while nodes[local].place != place {
                local = match next_copy[local] {
                    Some(copy) => copy as usize,
                    None => {
                        let to = nodes.len() as Id;
                        let copy = Node::new(Kind::Result { overwrites: 0 }, nodes[from as usize].bytes, place);
                        nodes.push(Node { is_output: is_pipelined, ..copy });
                        next_copy[local] = Some(to);
                        next_copy.push(None);
                        steps.push(ScheduledStep::Copy { from, to });
                        to as usize
                    }
                };
            }
            nodes[id].sources[position] = local as Id;
        }
        run.push(ScheduledStep::Run(id as Id));
    }
    steps.append(&mut run);
    steps
}
