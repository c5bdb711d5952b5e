//! What `fleet tune` decides: which candidates to measure, and which did best. Nothing here does I/O.

mod edge;
mod lineup;
mod ranking;
mod speed;

pub use lineup::{Brief, Candidate, Lineup, MOST_COMBINATIONS, label};
pub use ranking::{Goal, Ranking, Score, rank};
pub use speed::Speed;
