//! Findings, and the search for settings that fit. Nothing here does I/O.

pub mod lint;
pub mod solve;
pub mod tune;
