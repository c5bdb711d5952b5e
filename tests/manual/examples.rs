//! Every example parses, and one that needs no host is run. The walk-through is run whole in `tests/e2e`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::commands;
use crate::support::manual::{Page, WALKTHROUGH, pages};
use crate::support::skeletons::skeleton;
use crate::support::workspace::Workspace;

const NEEDS_NO_HOST: [&str; 10] =
    ["lint", "fit", "render", "command", "export", "inspect", "explain", "schema", "completions", "man"];

/// The words of a line that runs fleet, up to whatever the shell does with its output.
fn words(line: &str) -> Option<Vec<String>> {
    let line = line.strip_prefix("$ ").unwrap_or(line);
    let words = line.starts_with("fleet ").then(|| shlex::split(line).unwrap())?;
    Some(words.into_iter().take_while(|word| !word.starts_with(['>', '|', '&'])).collect())
}

fn in_help() -> Vec<Vec<String>> {
    let fleet = llama_fleet::cli::definition();
    fleet.get_subcommands().chain([&fleet]).flat_map(commands::examples).filter_map(|line| words(&line)).collect()
}

fn in_pages(languages: &[&str]) -> Vec<Vec<String>> {
    let in_page = |page: &Page| -> Vec<_> {
        let blocks = page.blocks().filter(|block| languages.contains(&block.language));
        blocks.flat_map(|block| block.text.replace("\\\n", "").lines().filter_map(words).collect::<Vec<_>>()).collect()
    };
    pages().iter().flat_map(in_page).collect()
}

#[test]
fn every_command_line_is_understood() {
    for words in [in_help(), in_pages(&["sh", "console"])].concat() {
        // `main` respells this before it parses.
        let long = words.iter().map(|word| if word == "-hf" { "--hf-repo" } else { word });
        let parsed = llama_fleet::cli::definition().try_get_matches_from(long);
        parsed.unwrap_or_else(|error| panic!("{}: {error}", words.join(" ")));
    }
}

#[test]
fn what_needs_no_host_runs_on_the_sample_fleet() {
    let is_remote = |word: &String| word == "-hf" || word.starts_with("hf:") || word.starts_with("https://");
    let mut examples: BTreeSet<_> = [in_help(), in_pages(&["sh"])].concat().into_iter().collect();
    examples.retain(|words| NEEDS_NO_HOST.contains(&words[1].as_str()) && !words.iter().any(is_remote));
    assert!(examples.len() > 2 * NEEDS_NO_HOST.len(), "{examples:?}");
    let base = Workspace::sample();
    for words in examples {
        let workspace = Workspace::sample();
        let stand_in = |word: &String| match word.as_str() {
            "../base" => base.root().display().to_string(),
            model if model.ends_with(".gguf") => skeleton("llama31-8b-q4_k_m").display().to_string(),
            _ => word.clone(),
        };
        let arguments: Vec<String> = words[1..].iter().map(stand_in).collect();
        let ran = workspace.fleet(&shlex::try_join(arguments.iter().map(String::as_str)).unwrap());
        assert!(matches!(ran.status, 0 | 1), "{}: {ran:?}", words.join(" "));
    }
}

#[test]
fn the_files_that_a_page_shows_have_no_lint_error() {
    let mut checked = 0;
    for page in pages() {
        let is_of_a_fleet = |(path, _): &(&str, &str)| path.starts_with("fleet/");
        let files: Vec<_> =
            page.blocks().filter_map(|block| Some((block.file()?, block.text))).filter(is_of_a_fleet).collect();
        if files.is_empty() {
            continue;
        }
        let is_whole = files.iter().any(|(path, _)| *path == "fleet/fleet.yaml");
        let workspace = if is_whole { Workspace::new("") } else { Workspace::sample() };
        for (path, text) in files {
            workspace.write(path, text);
            checked += 1;
        }
        // A page shows no lock, so a whole fleet's models are unknown.
        let is_fault = |found: &&Value| found["severity"] == "error" && !(is_whole && found["rule"] == "no-estimate");
        let report = workspace.fleet("lint --format json").json();
        assert_eq!(report["findings"].as_array().unwrap().iter().find(is_fault), None, "{}", page.path);
    }
    assert!(checked >= 3);
}

#[test]
fn what_a_page_shows_the_sample_printing_is_what_it_prints() {
    let mut checked = 0;
    for page in pages().iter().filter(|page| page.path != WALKTHROUGH) {
        for step in page.blocks().flat_map(|block| block.steps()) {
            if words(step.command).is_some_and(|words| NEEDS_NO_HOST.contains(&words[1].as_str())) {
                let printed = Workspace::sample().fleet(step.command.trim_start_matches("fleet ")).stdout;
                assert_eq!(step.first_line_missing_from(&printed, str::to_owned), None, "{}:\n{printed}", page.path);
                checked += 1;
            }
        }
    }
    assert!(checked >= 3);
}
