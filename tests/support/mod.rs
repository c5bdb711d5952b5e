//! Shared by the test binaries. Each uses its own part of it.
#![allow(dead_code, clippy::unwrap_used)]

pub mod builds;
pub mod generated;
pub mod hub;
pub mod machines;
pub mod manual;
pub mod page;
pub mod ports;
pub mod real;
pub mod released;
pub mod run;
pub mod skeletons;
pub mod testbed;
pub mod workspace;

use std::path::{Path, PathBuf};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder under `target/` for files that tests share and that are slow to make.
pub fn cache_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Property tests use a fixed seed, so a failure can be repeated.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
