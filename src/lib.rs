//! The inside of the `fleet` command.
//!
//! **This is not an API.** The command line is the product's interface. What is public here is public for
//! `main`, the tests and the benchmarks, and may change in any release.

pub mod base;
pub mod check;
pub mod cli;
pub mod config;
pub mod deploy;
pub mod estimate;
pub mod host;
pub mod import;
pub mod llama;
pub mod ops;
pub mod render;
pub mod web;
