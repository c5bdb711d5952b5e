//! Any text as `fleet.yaml` and a profile, which a form feed separates, through every rule and into a report.
#![no_main]

use std::collections::BTreeMap;

use libfuzzer_sys::fuzz_target;
use llama_fleet::check::lint;
use llama_fleet::check::lint::format;
use llama_fleet::config::facts::{Inventory, Lock};
use llama_fleet::config::survey::Survey;
use llama_fleet::config::{Fleet, FleetFiles, Source};
use llama_fleet::host::probe;

fuzz_target!(|text: &str| {
    let (fleet, profile) = text.split_once('\u{c}').unwrap_or((text, text));
    let files = FleetFiles {
        folder: "/nonexistent".into(),
        fleet: Source::new("fleet.yaml", fleet),
        profiles: vec![("chat".into(), Source::new("chat.yaml", profile))],
        overrides: Vec::new(),
        unreadable: Vec::new(),
        strays: Vec::new(),
    };
    let fleet = Fleet::read(&files, |_, _| false);
    // With an answer from every host, no `bin` that the fuzzer makes up is ever run.
    let answers: BTreeMap<_, _> = fleet.hosts.iter().map(|host| (host.name.clone(), Inventory::default())).collect();
    let facts = probe::gather_facts(&fleet, &Lock::default(), answers);
    format::text::render(&lint::lint(&Survey::new(&fleet, &facts)), 80);
});
