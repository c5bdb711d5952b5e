//! The GGUF reader, the memory estimate, `fit` and `inspect`.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod accuracy;
mod files;
mod fit;
mod inspect;
mod machines;
mod mechanisms;
mod probes;
mod properties;
mod server;
mod setups;
mod tiny;
