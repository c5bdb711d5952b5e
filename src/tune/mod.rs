//! What `fleet tune` decides: which candidates to measure, and which did best. Nothing here does I/O.

mod ranking;
mod speed;

pub use ranking::{Goal, Ranking, Score, rank};
pub use speed::Speed;
