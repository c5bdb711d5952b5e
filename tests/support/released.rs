//! What each release offered and stored, in `tests/data/released/VERSION`. `scripts/freeze` adds one; none is ever edited.
//!
//! | In a release's folder | Holds |
//! |---|---|
//! | `interface.txt` | Its commands, flags, keys and rules |
//! | `sample/` | Its sample fleet, with a lock |
//! | `deployed/` | A fleet that it deployed |
//! | `hosts/NAME/` | What that left on each host, from `/` |
//! | `reports/` | Its JSON about those two fleets |

use std::collections::BTreeSet;
use std::fs;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use llama_fleet::check::lint::Rule;
use llama_fleet::config::{Shape, fleet_shape, profile_shape};
use llama_fleet::llama::Kind;
use serde_json::Value;

use super::run::Ran;
use super::workspace::Workspace;

/// Commands whose JSON about the sample is kept.
pub const OF_SAMPLE: [&str; 14] = [
    "fit",
    "fit moe --solve n_cpu_moe",
    "fit moe --set n_cpu_moe=30",
    "fit moe --grid n_cpu_moe=31,32",
    "fit fleet/models --quants --card 3090",
    "command moe",
    "command fork",
    "explain port-clash",
    "render",
    "export endpoints",
    "export kubernetes small",
    "export llama-swap",
    "inspect fleet/models/llama31-8b-q4_k_m.gguf",
    "import --dry-run -- llama-server -m /a.gguf",
];
/// The same for the deployed fleet.
pub const OF_HOSTS: [&str; 7] = ["lint", "status", "history", "doctor", "plan", "events", "prune --dry-run"];

pub fn folder() -> PathBuf {
    super::repository().join("tests/data/released")
}

pub fn releases() -> Vec<PathBuf> {
    let releases = entries(&folder());
    assert!(!releases.is_empty());
    releases
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

pub fn report_path(release: &Path, command: &str) -> PathBuf {
    let words = command.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    release.join(format!("reports/{}.json", words.collect::<Vec<_>>().join("-")))
}

/// Those of the commands that a release had.
pub fn reported_by<'a>(release: &Path, commands: &[&'a str]) -> Vec<&'a str> {
    commands.iter().copied().filter(|command| report_path(release, command).exists()).collect()
}

pub fn report_on_sample(files: &Workspace, command: &str) -> Ran {
    let (ours, theirs) = command.split_at(command.find(" -- ").unwrap_or(command.len()));
    files.model("llama31-8b-q4_k_m").fleet(&format!("{ours} --format json{theirs}"))
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Asserts that a report still has every field that it had, and that none has another type. Any may be null.
#[track_caller]
pub fn assert_keeps_fields(release: &Path, command: &str, now: &Value) {
    let field =
        |pointer: &str| pointer.split('/').filter(|step| step.parse::<usize>().is_err()).collect::<Vec<_>>().join("/");
    let (then, now) = (read_json(&report_path(release, command)), leaves(now));
    for (pointer, old) in leaves(&then) {
        let is_alike = |new: &Value| old.is_null() || new.is_null() || discriminant(old) == discriminant(new);
        let is_kept = now.iter().any(|(place, new)| field(place) == field(&pointer) && is_alike(new));
        assert!(is_kept, "`{command}` has lost {pointer}, which {} had", release.display());
    }
}

/// Every value that is neither a list nor an object, with its JSON pointer.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field)).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        leaf => return vec![(String::new(), leaf)],
    };
    let below =
        |(step, child)| leaves(child).into_iter().map(move |(pointer, leaf)| (format!("/{step}{pointer}"), leaf));
    children.into_iter().flat_map(below).collect()
}

/// A line for each name that a user may have written down.
pub fn interface() -> BTreeSet<String> {
    let mut lines: BTreeSet<String> = Rule::all().map(|rule| format!("rule {}", rule.id)).collect();
    add_keys("fleet.yaml", fleet_shape(), &mut lines);
    add_keys("profile", profile_shape(), &mut lines);
    add_flags("fleet", &llama_fleet::cli::definition(), &mut lines);
    lines
}

fn add_flags(name: &str, command: &clap::Command, lines: &mut BTreeSet<String>) {
    lines.insert(name.into());
    command.get_subcommands().for_each(|inner| add_flags(&format!("{name} {}", inner.get_name()), inner, lines));
    for arg in command.get_arguments() {
        let longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        let mut spellings: Vec<String> = longs.map(|long| format!("{name} --{long}")).collect();
        spellings.extend(arg.get_short().map(|short| format!("{name} -{short}")));
        spellings.extend(arg.is_positional().then(|| name.to_owned()));
        for spelling in spellings {
            let choices = arg.get_possible_values().into_iter().filter(|_| arg.get_action().takes_values());
            lines.extend(choices.map(|choice| format!("{spelling} {}", choice.get_name())));
            lines.insert(spelling);
        }
    }
}

fn add_keys(place: &str, shape: &Shape, lines: &mut BTreeSet<String>) {
    match shape {
        Shape::Record(fields) => {
            for field in fields {
                lines.extend([&field.name].into_iter().chain(field.short_forms).map(|name| format!("{place} {name}")));
                // Defaults are a profile's keys again.
                if field.name != "defaults" {
                    add_keys(&format!("{place} {}", field.name), &field.shape, lines);
                }
            }
        }
        Shape::List(inner) | Shape::Map(inner) => add_keys(place, inner, lines),
        Shape::Either(shapes) => shapes.iter().for_each(|shape| add_keys(place, shape, lines)),
        Shape::Value(Kind::Choice(choices)) => lines.extend(choices.iter().map(|choice| format!("{place}: {choice}"))),
        _ => {}
    }
}
