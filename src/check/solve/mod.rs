//! The search for settings that fit. Nothing here does I/O.
//!
//! A [`Subject`] is one server beside its neighbours. It judges any edits, solves [`Goal`]s, and gives advice.
//! `docs/solving.md` says why the search is exact, although memory does not rise steadily with any key.

mod advice;
mod goal;
mod grid;
mod ladder;
mod search;
mod solution;
mod split;
mod subject;

pub use advice::{Change, add_advice};
pub use goal::{Goal, Knob};
pub use grid::{Axis, combinations};
pub use solution::{Failure, Solution};
pub use subject::{Subject, Verdict};
