//! End-to-end tests: the real binary, a real llama-server, and throwaway hosts with real systemd and sshd.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

#[path = "../support/mod.rs"]
mod support;

mod drift;
mod faults;
mod foreground;
mod lifecycle;
mod operating;
mod rollout;
mod scene;
mod supervisor;
mod units;
mod verification;
