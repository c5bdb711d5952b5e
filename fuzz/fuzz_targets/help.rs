//! Any text as a runtime's `--help`, and then any command line read against that build.
#![no_main]

use libfuzzer_sys::fuzz_target;
use llama_fleet::llama::spell::spell;
use llama_fleet::llama::{Build, argv};

fuzz_target!(|text: &str| {
    let Ok(build) = Build::from_help(text) else { return };
    let words: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
    spell(&argv::settings(&argv::parse(&words, Some(&build))), Some(&build));
});
