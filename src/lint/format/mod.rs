//! The ways to show a report.

pub mod json;
pub mod text;
