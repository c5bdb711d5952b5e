//! `fleet import`, run as a user runs it.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod containers;
mod fleets;
mod promises;
mod proxies;
mod round_trip;
mod safety;
mod saved_files;
mod scripts;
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

/// An import of some files into a fleet, as it was written.
struct Imported {
    files: Workspace,
    report: Value,
    profiles: Vec<Value>,
    fleet: Value,
}

fn import(fleet_yaml: &str, inputs: &[(&str, &str)]) -> Imported {
    let files = Workspace::new(fleet_yaml);
    import_into(files, inputs)
}

fn import_into(files: Workspace, inputs: &[(&str, &str)]) -> Imported {
    for (name, text) in inputs {
        files.write(name, text);
    }
    let names = Vec::from_iter(inputs.iter().map(|(name, _)| *name)).join(" ");
    let report = files.fleet(&format!("import --format json {names}")).exits(0).json();
    Imported { profiles: profiles(&report), fleet: keys(&files.read("fleet/fleet.yaml")), report, files }
}

impl Imported {
    /// One key of every profile. It may be a path, such as `service/warm`.
    fn each(&self, key: &str) -> Value {
        self.profiles.iter().map(|profile| profile.pointer(&format!("/{key}")).cloned().unwrap_or_default()).collect()
    }

    fn gateway(&self) -> &Value {
        &self.fleet["hosts"]["den"]["gateway"]
    }

    fn runtime(&self) -> &Value {
        self.fleet["runtimes"].as_object().unwrap().values().next().unwrap()
    }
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
