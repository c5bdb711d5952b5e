//! `fleet import`, run as a user runs it.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod fleets;
mod round_trip;
mod safety;
mod saved_files;
mod shell;

use llama_fleet::config::{Source, yaml};
use serde_json::Value;
use support::workspace::Workspace;

/// Its host is another machine, so nothing depends on what this one has.
const FAR_FLEET: &str = "hosts:\n  den: {ssh: den, systemd: system}\n";

/// A checkout with the files of a folder in `cases/`, and their names.
fn case(name: &str, fleet_yaml: &str) -> (Workspace, Vec<String>) {
    let (files, mut names) = (Workspace::new(fleet_yaml), Vec::new());
    for entry in support::repository().join("tests/import/cases").join(name).read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if !name.starts_with("expected") {
            files.write(name, std::fs::read(&path).unwrap());
            names.push(name.to_owned());
        }
    }
    names.sort();
    (files, names)
}

fn keys(yaml: &str) -> Value {
    yaml::parse(&Source::new("profile", yaml)).unwrap().to_json()
}

/// The report of a dry run.
fn tried(files: &Workspace, args: &str) -> Value {
    files.fleet(&format!("import --dry-run --format json {args}")).exits(0).json()
}

/// The keys of each profile in a report.
fn profiles(report: &Value) -> Vec<Value> {
    report["profiles"].as_array().unwrap().iter().map(|profile| keys(profile["yaml"].as_str().unwrap())).collect()
}

/// Each note of a kind, as `FILE:LINE MESSAGE`.
fn notes(report: &Value, kind: &str) -> Vec<String> {
    let of_kind = report["notes"].as_array().unwrap().iter().filter(|note| note["kind"] == kind);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    of_kind.map(|note| format!("{}:{} {}", text(&note["file"]), note["line"], text(&note["message"]))).collect()
}

#[track_caller]
fn assert_note(report: &Value, kind: &str, start: &str) {
    let notes = notes(report, kind);
    assert!(notes.iter().any(|note| note.starts_with(start)), "no `{start}` in {notes:#?}");
}
