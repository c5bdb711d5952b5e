//! The code is as the architecture page says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fancy_regex::Regex;

use crate::support::manual::Page;
use crate::support::repository;

/// The source under a path, without its tests.
fn code_under(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| code_under(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().into(),
    }
}

fn matches(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.unwrap()[1].to_owned()).collect()
}

/// The page's folders in its order, each with what it says of its I/O.
fn folders() -> Vec<(String, String)> {
    let page = Page::read("docs/architecture.md");
    let rows = page.prose().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let folder =
        |cells: Vec<&str>| Some((cells.get(1)?.strip_prefix('`')?.strip_suffix("/`")?.into(), cells[3].into()));
    rows.filter(|cells| cells.len() == 5).filter_map(folder).collect()
}

fn code_of(folder: &str) -> String {
    code_under(&repository().join("src").join(folder))
}

#[test]
fn each_folder_uses_only_those_above_it() {
    let order: Vec<String> = folders().into_iter().map(|(name, _)| name).collect();
    let entries = fs::read_dir(repository().join("src")).unwrap();
    let present: BTreeSet<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(present, order.iter().cloned().chain(["lib.rs".into(), "main.rs".into()]).collect());

    for (place, folder) in order.iter().enumerate() {
        for paths in matches(r"crate::(\w+|\{[^;]*)", &code_of(folder)) {
            let below =
                matches(r"(?:^|[{,]\s*)(\w+)", &paths).into_iter().find(|name| order[place + 1..].contains(name));
            assert_eq!(below, None, "in src/{folder}");
        }
    }
}

#[test]
fn a_folder_without_io_does_none_and_no_operation_prints() {
    for (folder, _) in folders().into_iter().filter(|(_, io)| io == "none") {
        let io = matches(r"(std::fs|std::process|std::env|ureq|tokio|text::read\b)", &code_of(&folder));
        assert_eq!(io, [""; 0], "in src/{folder}");
    }
    assert_eq!(matches(r"(io::std(out|err)|anstyle|anstream|json!)", &code_of("ops")), [""; 0]);
}

#[test]
fn no_two_public_types_have_one_name() {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for name in matches(r"\bpub (?:struct|enum|trait|type) (\w+)", &code_of("")) {
        *counts.entry(name).or_default() += 1;
    }
    // Each command has its `Args`.
    counts.retain(|name, count| *count > 1 && name != "Args");
    assert_eq!(counts, BTreeMap::new());
}

#[test]
fn the_listed_dependencies_are_real() {
    let (page, manifest) =
        (Page::read("docs/architecture.md"), fs::read_to_string(repository().join("Cargo.toml")).unwrap());
    let table = page.prose().skip_while(|line| !line.starts_with("| Crate")).take_while(|line| line.starts_with('|'));
    let crates: Vec<String> = table.flat_map(|row| matches("`([^`]+)`", row.split('|').nth(1).unwrap())).collect();
    assert!(crates.len() > 10);
    for name in crates {
        assert!(manifest.contains(&format!("\n{name} = ")), "{name} is not a dependency");
    }
}
