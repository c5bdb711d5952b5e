//! The split that leaves the most room on the tightest card.
//!
//! A card's memory depends on which run of layers it has. What those layers hold is known beforehand, and is taken as
//! the card's whole use until an estimate shows the rest. The best split by what is known is estimated next, which
//! corrects one run on every card. Once an estimated split beats all the hopeful ones, it is the best.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::WhatIf;
use super::what_if::Measure;
use crate::config::Edit;
use crate::estimate::{self, Estimate, Stack};
use crate::llama::{Key, Value};

/// What a search in a hurry may still estimate.
const FEW_SPLITS: usize = 8;

/// `edits` with the best split after them, if any split fits the cards. By the floor, any that fits will do.
pub fn roomiest(
    what_if: &WhatIf,
    edits: &[Edit],
    measure: Measure,
    must_hurry: impl Fn() -> bool,
) -> Option<(Vec<Edit>, Estimate)> {
    let stack = what_if.ask(edits, estimate::stack).ok()?;
    let mut rooms = Rooms::new(what_if, &stack);
    let (mut best, mut to_beat, mut tried) = (None, -1, HashSet::new());
    loop {
        let (hoped, runs) = rooms.best_split();
        if hoped <= to_beat || !tried.insert(runs.clone()) || (tried.len() > FEW_SPLITS && must_hurry()) {
            return best;
        }
        let edits = [edits, &[shares(&runs)]].concat();
        let estimate = what_if.estimate(&edits).ok()?;
        let room_on = |gpu: usize| {
            let device = estimate.devices.iter().find(|device| device.gpu == gpu);
            what_if.spare_on(gpu) - device.map_or(0, |device| i128::from(measure.of(device)))
        };
        let found = Vec::from_iter(stack.cards.iter().map(|&(gpu, _)| room_on(gpu)));
        let tightest = found.iter().copied().min()?;
        runs.into_iter().zip(found).enumerate().for_each(|(card, (run, room))| rooms.learn(card, run, room));
        if tightest > to_beat {
            (best, to_beat) = (Some((edits, estimate)), tightest);
            if measure == Measure::Floor {
                return best;
            }
        }
    }
}

/// Whether some split has room for what the layers hold.
pub fn may_hold(what_if: &WhatIf, stack: &Stack) -> bool {
    Rooms::new(what_if, stack).best_split().0 >= 0
}

/// Shares that are counts of layers put exactly those layers on each card.
fn shares(runs: &[Range<usize>]) -> Edit {
    let has_layers = runs.iter().any(|run| !run.is_empty());
    let share = |run: &Range<usize>| Value::Float(if has_layers { run.len() as f64 } else { 1.0 });
    Edit::set(Key::TensorSplit, Value::List(runs.iter().map(share).collect()))
}

/// What would be left of each card with each run of layers: as estimated, or else at most.
struct Rooms {
    empty: Vec<i128>,
    /// The bytes of the layers before each boundary.
    before: Vec<i128>,
    /// For each card and each end of a run, by the run's start.
    learnt: HashMap<(usize, usize), Vec<(usize, i128)>>,
}

/// A split of the first layers among the first cards. Of two with the same tightest card, the more even is better.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Partial {
    tightest: i128,
    evenness: f64,
    last_start: usize,
}

impl Rooms {
    fn new(what_if: &WhatIf, stack: &Stack) -> Rooms {
        let sums = stack.layers.iter().scan(0, |sum, &bytes| {
            *sum += i128::from(bytes);
            Some(*sum)
        });
        Rooms {
            empty: stack.cards.iter().map(|&(gpu, own)| what_if.spare_on(gpu) - i128::from(own)).collect(),
            before: std::iter::once(0).chain(sums).collect(),
            learnt: HashMap::new(),
        }
    }

    /// A card with no layers is the same wherever the empty run lies.
    fn learn(&mut self, card: usize, run: Range<usize>, room: i128) {
        let runs = if run.is_empty() { (0..self.before.len()).map(|end| end..end).collect() } else { vec![run] };
        for run in runs {
            self.learnt.entry((card, run.end)).or_default().insert(0, (run.start, room));
        }
    }

    /// The room on the tightest card, and each card's run. Splits that overfill a card are not told apart.
    fn best_split(&self) -> (i128, Vec<Range<usize>>) {
        let boundaries = self.before.len();
        let mut start_of_all = vec![None; boundaries];
        start_of_all[0] = Some(Partial { tightest: i128::MAX, evenness: 0.0, last_start: 0 });
        let mut table = vec![start_of_all];
        for card in 0..self.empty.len() {
            table.push((0..boundaries).map(|end| self.best_ending_at(card, end, &table[card])).collect());
        }
        let Some(whole) = table[self.empty.len()][boundaries - 1] else { return (-1, Vec::new()) };
        let (mut runs, mut end) = (Vec::new(), boundaries - 1);
        for row in table[1..].iter().rev() {
            let start = row[end].map_or(0, |partial| partial.last_start);
            runs.insert(0, start..end);
            end = start;
        }
        (whole.tightest, runs)
    }

    fn best_ending_at(&self, card: usize, end: usize, earlier: &[Option<Partial>]) -> Option<Partial> {
        let learnt = self.learnt.get(&(card, end)).map_or(&[][..], Vec::as_slice);
        let hopes = (0..=end).rev().map(|start| (start, self.empty[card] - (self.before[end] - self.before[start])));
        let partials = hopes.take_while(|&(_, hope)| hope >= 0).filter_map(|(start, hope)| {
            let before = earlier[start]?;
            let room = learnt.iter().find(|(known, _)| *known == start).map_or(hope, |&(_, room)| room);
            let evenness = before.evenness - (room as i64 as f64).powi(2);
            (room >= 0).then_some(Partial { tightest: before.tightest.min(room), evenness, last_start: start })
        });
        partials.reduce(|best, next| if next > best { next } else { best })
    }
}
