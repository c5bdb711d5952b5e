//! The inside of the `fleet` command.
//!
//! **This is not an API.** The command line is the product's interface. What is public here is public for
//! `main`, the tests and the benchmarks, and may change in any release.

pub mod address;
pub mod agent;
pub mod cli;
pub mod config;
pub mod facts;
pub mod files;
pub mod gguf;
pub mod hub;
pub mod import;
pub mod lint;
pub mod llama;
pub mod memory;
pub mod plan;
pub mod process;
pub mod protocol;
pub mod render;
pub mod rollout;
pub mod secret;
pub mod solve;
pub mod supervise;
pub mod survey;
pub mod text;
pub mod tls;
pub mod tune;
pub mod units;
