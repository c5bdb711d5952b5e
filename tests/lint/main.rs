//! `fleet lint`, and the configuration that it reads.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod allow;
mod cases;
mod config;
mod conformance;
mod examples;
mod fixture;
mod formats;
mod keys_page;
mod limits;
mod notify;
mod properties;
mod pull_request;
mod replicas;
mod runtimes;
mod samples;
mod saved_files;
mod schemas;
mod secrets;
mod special_files;
mod turns;
