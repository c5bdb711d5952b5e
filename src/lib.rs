//! The inside of the `fleet` command.
//!
//! **This is not an API.** The command line is the product's interface. What is public here is public for
//! `main`, the tests and the benchmarks, and may change in any release.

pub mod cli;
pub mod facts;
pub mod gguf;
pub mod llama;
pub mod memory;
pub mod text;
pub mod units;
