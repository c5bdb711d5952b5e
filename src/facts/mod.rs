//! What is known about hosts, runtimes and models.

pub mod cards;
pub mod json;
pub mod runtime;
