//! The search for settings that fit, and the edits that `--write` makes.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod edits;
