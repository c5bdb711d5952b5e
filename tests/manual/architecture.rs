//! Each folder of `src/` uses only what the architecture page allows it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fancy_regex::Regex;

use crate::support::manual::Page;
use crate::support::repository;

fn text_under(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// The names that follow `crate::`, alone or in braces.
fn used_by(path: &Path) -> BTreeSet<String> {
    let (text, pattern) = (text_under(path), Regex::new(r"crate::(\w+|\{[^;]*)").unwrap());
    let paths = pattern.captures_iter(text.as_str()).map(|found| found.unwrap()[1].to_owned());
    let first_word = |path: &str| {
        path.split(|letter: char| !letter.is_alphabetic()).find(|word| !word.is_empty()).map(str::to_owned)
    };
    paths.flat_map(|paths| paths.split(',').filter_map(first_word).collect::<Vec<_>>()).collect()
}

#[test]
fn no_folder_uses_one_that_it_may_not() {
    let page = Page::read("docs/architecture.md");
    let rows =
        page.prose().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>()).filter(|cells| cells.len() == 6);
    let allowed: BTreeMap<&str, &str> =
        rows.filter_map(|cells| Some((cells[1].strip_prefix('`')?.strip_suffix("/`")?, cells[3]))).collect();

    for entry in fs::read_dir(repository().join("src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let may_use =
            if path.is_dir() { *allowed.get(name).unwrap_or_else(|| panic!("the page lacks {name}/")) } else { "" };
        for folder in used_by(&path).iter().filter(|used| allowed.contains_key(used.as_str()) && *used != name) {
            assert!(may_use == "anything" || may_use.contains(&format!("`{folder}`")), "src/{name} uses {folder}");
        }
    }
}
