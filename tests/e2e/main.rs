//! End-to-end tests: the real binary, a real llama-server, and throwaway hosts with real systemd and sshd.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod builds;
mod clients;
mod damage;
mod drift;
mod faults;
mod fetch;
mod foreground;
mod freeze;
mod front;
mod gateway;
mod hardware;
mod init;
mod lifecycle;
mod link;
mod moving;
mod operating;
mod probing;
mod record;
mod released;
mod renaming;
mod rollback;
mod rollout;
mod scene;
mod slowness;
mod supervisor;
mod takeover;
mod team;
mod traffic;
mod tune;
mod units;
mod verification;
mod waiting;
mod walkthrough;
