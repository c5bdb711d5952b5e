//! The manual and `--help`: what is generated is up to date, links lead somewhere, and examples work.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod architecture;
mod commands;
mod examples;
mod links;
