//! What `fleet tune` decides: which candidates to measure, and which did best. Nothing here does I/O.

mod candidates;
mod edge;
mod ranking;
mod slowdown;
mod speed;

pub use candidates::{Candidate, CandidateSpec, Candidates, MOST_COMBINATIONS, label};
pub use ranking::{Ranking, Score, SpeedGoal, rank};
pub use slowdown::{FEWEST_SAMPLES, slowdown};
pub use speed::Speed;
