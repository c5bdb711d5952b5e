//! The search for settings that fit. Nothing here does I/O.
//!
//! A [`WhatIf`] is one server beside its neighbours. It judges any edits, solves [`Goal`]s, and gives advice.
//! `docs/solving.md` says why the search is exact, although memory does not rise steadily with any key.

mod advice;
mod goal;
mod grid;
mod ladder;
mod search;
mod solution;
mod split;
mod turns;
mod what_if;

pub use advice::{Advice, add_advice};
pub use goal::{Goal, SolvedKey};
pub use grid::{Axis, combinations};
pub use solution::{NoSolution, Solution};
pub use what_if::{WhatIf, other_errors};
