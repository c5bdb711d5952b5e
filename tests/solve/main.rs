//! The search for settings that fit, and the edits that `--write` makes.
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../memory/server.rs"]
mod server;
#[path = "../support/mod.rs"]
mod support;

mod command;
mod edits;
mod exactness;
mod what_if;
