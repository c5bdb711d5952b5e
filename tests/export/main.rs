//! `fleet export`, with each format given to the real program that reads it. Everything listens on loopback.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod cluster;
mod env;
mod every_format;
mod fixture;
mod kubernetes;
mod preset;
