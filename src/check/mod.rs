//! Findings, the causes of slowness, and the search for settings that fit. Nothing here does I/O.

pub mod lint;
pub mod slowness;
pub mod solve;
pub mod tune;
