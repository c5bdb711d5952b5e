//! Branch and bound over the keys, in their order of priority.
//!
//! Each key's values are tried from the best down, so the first that fits is the best. What makes that quick is a
//! lower bound on memory that does rise steadily: bisecting on it skips only values that cannot fit.

use std::cell::{Cell, RefCell};

use super::ladder::Ladder;
use super::what_if::Measure;
use super::{Goal, SolvedKey, WhatIf, split};
use crate::check::lint::Finding;
use crate::config::Edit;
use crate::estimate;

pub struct Search<'a> {
    what_if: &'a WhatIf<'a>,
    /// Every goal but the split, which is chosen last.
    goals: Vec<Goal>,
    splits: bool,
    /// Rules whose errors do not count against a candidate.
    pub tolerated: Vec<&'static str>,
    /// The count of estimates at which it stops proving, and settles for an edge.
    deadline: usize,
    has_cut_corners: Cell<bool>,
    /// The errors of the best candidate that fitted and had some.
    pub errors: RefCell<Vec<Finding>>,
    /// Set once an error is seen to have nothing to do with the keys.
    is_hopeless: Cell<bool>,
}

impl<'a> Search<'a> {
    pub fn new(what_if: &'a WhatIf<'a>, goals: &[Goal], most_estimates: usize) -> Search<'a> {
        let (splits, goals): (Vec<_>, _) = goals.iter().cloned().partition(|goal| goal.key == SolvedKey::TensorSplit);
        Search {
            what_if,
            goals,
            splits: !splits.is_empty(),
            tolerated: Vec::new(),
            deadline: what_if.estimates() + most_estimates,
            has_cut_corners: Cell::new(false),
            errors: RefCell::default(),
            is_hopeless: Cell::new(false),
        }
    }

    /// `fixed`, and after it an edit for each goal, the split last.
    pub fn run(&self, fixed: &[Edit]) -> Option<Vec<Edit>> {
        self.best(fixed, 0, Measure::Budget)
    }

    pub fn is_exhaustive(&self) -> bool {
        !self.has_cut_corners.get()
    }

    /// Whoever is told yes must skip something.
    fn must_hurry(&self) -> bool {
        self.has_cut_corners.set(self.what_if.estimates() >= self.deadline);
        self.has_cut_corners.get()
    }

    pub fn ladder(&self, edits: &[Edit], depth: usize) -> Option<Ladder> {
        let (goal, later) = self.goals.get(depth..)?.split_first()?;
        let is_total_solved = self.goals.iter().any(|goal| goal.key == SolvedKey::CtxSize);
        Some(Ladder::new(self.what_if, edits, goal, later, is_total_solved))
    }

    pub fn goal_with_no_values(&self, fixed: &[Edit]) -> Option<SolvedKey> {
        let is_empty = |&depth: &usize| self.ladder(fixed, depth).is_some_and(|ladder| ladder.values.is_empty());
        (0..self.goals.len()).find(is_empty).map(|depth| self.goals[depth].key)
    }

    /// By the floor, any completion that fits will do.
    fn best(&self, edits: &[Edit], depth: usize, measure: Measure) -> Option<Vec<Edit>> {
        let Some(ladder) = self.ladder(edits, depth) else { return self.complete(edits, measure) };
        let (key, values) = (self.goals[depth].key, ladder.values.as_slice());
        let attempt = |value: u64, measure| self.best(&ladder.after(edits, value), depth + 1, measure);
        if measure == Measure::Floor {
            let found = attempt(*values.last()?, measure);
            if found.is_some() || key.is_steady() || self.must_hurry() {
                return found;
            }
        }
        let may_fit = |value: u64| match key.is_steady() {
            true => attempt(value, Measure::Floor).is_some(),
            false => self.may_hold(&ladder.after(edits, value), depth),
        };
        let (skipped, mut open) = values.split_at(first_where(values, may_fit));
        // A measurement may be below the floor.
        let measured = skipped.iter().find(|&&value| self.may_be_measured(&ladder.after(edits, value), key));
        if let Some(found) = measured.and_then(|&value| attempt(value, measure)) {
            return Some(found);
        }
        while let Some((&value, rest)) = open.split_first().filter(|_| !self.is_hopeless.get()) {
            match attempt(value, measure) {
                Some(found) => return Some(found),
                None if !rest.is_empty() && self.must_hurry() => {
                    let edge = first_where(rest, |value| attempt(value, measure).is_some());
                    return attempt(*rest.get(edge)?, measure);
                }
                None => open = rest,
            }
        }
        None
    }

    fn may_be_measured(&self, edits: &[Edit], key: SolvedKey) -> bool {
        let Some(measured) = self.what_if.measured_settings() else { return false };
        measured.get(key.setting()) == self.what_if.settings(edits).get(key.setting())
    }

    /// Whether weights, caches and state alone leave room, with every later key at its least demanding.
    fn may_hold(&self, edits: &[Edit], depth: usize) -> bool {
        let mut edits = edits.to_vec();
        for later in depth + 1..self.goals.len() {
            let Some(ladder) = self.ladder(&edits, later) else { break };
            let Some(&least) = ladder.values.last() else { return true };
            edits.push(ladder.edit(least));
        }
        let key = self.goals[depth].key;
        // Slots that divide one total are each rounded up, so more of them can take less.
        let divides = !self.what_if.keeps_slot_length(&edits)
            && self.goals[depth..].iter().all(|goal| goal.key != SolvedKey::CtxSize);
        if key == SolvedKey::Parallel && divides {
            return true;
        }
        if self.splits {
            return self.what_if.ask(&edits, estimate::stack).is_ok_and(|stack| split::may_hold(self.what_if, &stack));
        }
        let Ok(estimate) = self.what_if.estimate(&edits) else { return false };
        let mut spare = estimate.devices.iter().map(|device| {
            let held = device.buffers.weights + device.buffers.kv + device.buffers.state + device.overhead.process;
            self.what_if.spare_on(device.gpu) - i128::from(held)
        });
        // As layers leave the cards the others shift, so only their sum falls steadily.
        let layers_shift = self.goals[depth..].iter().any(|goal| goal.key == SolvedKey::NGpuLayers);
        if layers_shift { spare.sum::<i128>() >= 0 } else { spare.all(|spare| spare >= 0) }
    }

    /// Every key but the split has its value.
    fn complete(&self, edits: &[Edit], measure: Measure) -> Option<Vec<Edit>> {
        let (edits, estimate) = match self.splits {
            true => split::roomiest(self.what_if, edits, measure, || self.must_hurry())?,
            false => (edits.to_vec(), self.what_if.estimate(edits).ok()?),
        };
        (measure.fits(self.what_if, &estimate) && (measure == Measure::Floor || self.passes_lint(&edits)))
            .then_some(edits)
    }

    fn passes_lint(&self, edits: &[Edit]) -> bool {
        let mut errors = self.what_if.errors(edits);
        errors.retain(|error| !self.tolerated.contains(&error.rule));
        if errors.is_empty() {
            return true;
        }
        let fixed = &edits[..edits.len() - self.goals.len() - usize::from(self.splits)];
        let is_unmoved =
            |old: &Finding| errors.iter().any(|error| (error.rule, &error.message) == (old.rule, &old.message));
        self.is_hopeless.set(self.what_if.errors(fixed).iter().any(is_unmoved));
        if self.errors.borrow().is_empty() {
            self.errors.replace(errors);
        }
        false
    }
}

/// Bisects for a place where `holds` is true and was false just before, or the end. The best value often fits.
fn first_where(values: &[u64], holds: impl Fn(u64) -> bool) -> usize {
    let (mut low, mut high) = (0, values.len());
    while low < high {
        let middle = if low == 0 { 0 } else { low.midpoint(high) };
        if holds(values[middle]) { high = middle } else { low = middle + 1 }
    }
    low
}
