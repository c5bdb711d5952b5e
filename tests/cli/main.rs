//! The commands that need no other machine, run as a user runs them.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod candidates;
mod command;
mod lock;
mod many_hosts;
mod mistakes;
mod released;
mod render;
mod sample;
mod terminal;
