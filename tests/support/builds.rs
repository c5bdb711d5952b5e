//! The flags of five real builds, as `fleet lock` records them.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

use llama_fleet::llama::Build;

pub const NAMES: [&str; 5] = ["b6441", "b7880", "b9222", "2026-07", "2026-12"];

pub fn build(name: &str) -> Build {
    serde_json::from_str(&digest(name)).unwrap()
}

fn digest(name: &str) -> String {
    std::fs::read_to_string(super::repository().join(format!("tests/data/builds/{name}.json"))).unwrap()
}

/// A file for `help_file` or `--runtime` that reads as that build.
pub fn help_file(name: &str) -> PathBuf {
    let folder = super::cache_folder("builds");
    let path = folder.join(format!("{name}.txt"));
    let mut file = tempfile::NamedTempFile::new_in(folder).unwrap();
    file.write_all(help_text(name).as_bytes()).unwrap();
    file.persist(&path).unwrap();
    path
}

/// The build's flags in the layout of `--help`, without the descriptions.
pub fn help_text(name: &str) -> String {
    let mut text = String::new();
    let mut entry = |head: String, description: String| writeln!(text, "{head}\n{:40}{description}", "").unwrap();
    for (name, flag) in build(name).flags() {
        let spellings: Vec<&str> = std::iter::once(name).chain(flag.also.iter().map(String::as_str)).collect();
        let words = (!flag.words.is_empty()).then(|| format!("allowed values: {}", flag.words.join(", ")));
        let default = flag.default.as_ref().map(|default| format!("(default: {default})"));
        let env = flag.env.as_ref().map(|env| format!("(env: {env})"));
        let description: Vec<String> = [words, default, env].into_iter().flatten().collect();
        entry(spellings.join(", ") + &" X".repeat(flag.values), description.join(" "));
    }
    let digest: serde_json::Value = serde_json::from_str(&digest(name)).unwrap();
    for spelling in digest["removed"].as_array().into_iter().flatten() {
        entry(spelling.as_str().unwrap().into(), "has been removed".into());
    }
    text
}
