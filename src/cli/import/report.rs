//! What an import wrote, what it could not carry over, and what to do next.

use std::path::Path;

use anstyle::Style;
use serde_json::{Value, json};

use super::destination::Destination;
use super::placing::{Group, Outcome, Placed, Status};
use crate::base::text::count;
use crate::cli::init::fresh::fleet_option;
use crate::cli::output;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, NOTE, WARN, paint, table, text_width};
use crate::config::folder::shown;
use crate::import::{Kind, Note};

const KINDS: [(Kind, &str, Style); 4] = [
    (Kind::Todo, "To fill in", BAD),
    (Kind::Review, "To review", WARN),
    (Kind::Dropped, "Not carried over", NOTE),
    (Kind::Assumed, "Assumed", NOTE),
];

fn plain(text: &str) -> String {
    paint(Style::new(), text)
}

pub fn text(outcome: &Outcome, destination: &Destination, is_dry_run: bool, named: Option<&Path>) -> String {
    let mut parts: Vec<String> = Vec::new();
    for Group { source, profiles, notes } in &outcome.0 {
        parts.extend(profiles.iter().map(|placed| profile(placed, is_dry_run)));
        if profiles.is_empty() {
            parts.push(format!("{}  no server was found in it\n{}", paint(BOLD, source), sections(notes, source)));
        } else if !notes.is_empty() {
            parts.push(format!("{}  as a whole\n{}", paint(BOLD, source), sections(notes, source)));
        }
    }
    if outcome.profiles().next().is_none() && !outcome.0.is_empty() {
        parts.push(
            "Nothing was imported. Name the files that it reads or runs too, or try `fleet import --running`.\n".into(),
        );
    }
    let created = outcome.new_files().len();
    if created > 0 {
        parts.push(summary(created, destination, is_dry_run));
    }
    if created > 0 && !is_dry_run {
        parts.push(next_steps(outcome, &fleet_option(&destination.folder, named)));
    }
    parts.join("\n")
}

fn profile(Placed { name, source, path, text, status, notes, .. }: &Placed, is_dry_run: bool) -> String {
    let (name, path) = (paint(if *status == Status::Exists { BAD } else { GOOD }, name), plain(&shown(path)));
    let title = match status {
        Status::Created => format!("{name}  {path}, from {}\n", plain(source)),
        Status::Unchanged => format!("{name}  {path} says this already\n"),
        Status::Exists => {
            format!("{name}  not written, as {path} exists; move it, or give this one another `--name`\n")
        }
    };
    let line =
        |line: &str| format!("  {}", paint(if line.trim_start().starts_with('#') { DIM } else { Style::new() }, line));
    let yaml: String =
        text.lines().skip(2).filter(|_| is_dry_run).map(|text| line(text).trim_end().to_owned() + "\n").collect();
    let notes = if *status == Status::Created || is_dry_run { sections(notes, source) } else { String::new() };
    if is_dry_run { format!("{title}\n{yaml}\n{notes}") } else { title + &notes }
}

fn sections(notes: &[Note], source: &str) -> String {
    // Where no note has a line, the input's own name would only be repeated.
    let obvious = notes.iter().all(|note| note.place.line == 0).then_some(source);
    let rows: Vec<(Kind, String, String)> =
        merged(notes).into_iter().map(|(notes, message)| (notes[0].kind, places(&notes, obvious), message)).collect();
    let margin = rows.iter().map(|(_, place, _)| text_width(place)).filter(|width| *width <= 28).max().unwrap_or(0);
    let row = |(_, place, message): &(Kind, String, String)| {
        let indent = if margin > 0 { margin + 6 } else { 4 };
        let wrapped = output::wrap(&plain(message), output::width().saturating_sub(indent).max(40), 0);
        let text = wrapped.lines().map(str::trim_start).collect::<Vec<_>>().join(&format!("\n{:indent$}", ""));
        match text_width(place) {
            width if width > margin => format!("    {}\n{:indent$}{text}\n", paint(DIM, place), ""),
            width => format!("    {}{:rest$}{text}\n", paint(DIM, place), "", rest = indent - 4 - width),
        }
    };
    let section = |(kind, title, style): &(Kind, &str, Style)| {
        let lines: String = rows.iter().filter(|row| row.0 == *kind).map(row).collect();
        if lines.is_empty() { lines } else { format!("  {}\n{lines}", paint(*style, title)) }
    };
    KINDS.iter().map(section).collect()
}

/// Notes of the form "`NAME`: REASON" share a row when they share a file and a reason.
fn merged(notes: &[Note]) -> Vec<(Vec<&Note>, String)> {
    let parts = |note: &'_ Note| {
        note.message
            .split_once("`: ")
            .filter(|_| note.kind == Kind::Dropped && note.message.starts_with('`'))
            .map(|(name, reason)| (name.len() + 1, reason.to_owned()))
    };
    let mut rows: Vec<Vec<&Note>> = Vec::new();
    for note in notes {
        let reason = parts(note).map(|(_, reason)| reason);
        let is_alike = |row: &&mut Vec<&Note>| {
            reason.is_some()
                && row[0].place.file == note.place.file
                && parts(row[0]).map(|(_, reason)| reason) == reason
        };
        match rows.iter_mut().rev().take(32).find(is_alike) {
            Some(row) => row.push(note),
            None => rows.push(vec![note]),
        }
    }
    let message = |row: &[&Note]| {
        let Some((_, reason)) = parts(row[0]) else { return row[0].message.clone() };
        let mut names: Vec<&str> = row.iter().filter_map(|note| Some(&note.message[..parts(note)?.0])).collect();
        names.dedup();
        format!("{}: {reason}", names.join(", "))
    };
    rows.into_iter().map(|row| (row.clone(), message(&row))).collect()
}

fn places(notes: &[&Note], obvious: Option<&str>) -> String {
    let mut lines: Vec<String> =
        notes.iter().filter(|note| note.place.line > 0).map(|note| note.place.line.to_string()).collect();
    lines.dedup();
    let file = notes[0].place.short().file;
    match lines.join(",") {
        _ if obvious == Some(&*notes[0].place.file) => String::new(),
        lines if lines.is_empty() => file.to_string(),
        lines => format!("{file}:{lines}"),
    }
}

fn summary(created: usize, destination: &Destination, is_dry_run: bool) -> String {
    let (file, profiles) = (plain(&destination.fleet_file()), count(created, "profile"));
    let runtimes: Vec<String> = destination.runtimes.iter().map(|entry| format!("`{}`", entry.key)).collect();
    let (wrote, added) = if is_dry_run { ("Would write", "add") } else { ("Wrote", "added") };
    match runtimes.len() {
        _ if destination.is_new() => {
            format!("{wrote} {profiles} and {file}, whose host `{}` is this machine\n", destination.host)
        }
        0 => format!("{wrote} {profiles}\n"),
        several => format!(
            "{wrote} {profiles}, and {added} the runtime{} {} to {file}\n",
            if several > 1 { "s" } else { "" },
            runtimes.join(", ")
        ),
    }
}

fn next_steps(outcome: &Outcome, option: &str) -> String {
    let has_gaps = outcome.profiles().flat_map(|profile| &profile.notes).any(|note| note.kind == Kind::Todo);
    let gaps = has_gaps.then_some(("lint", "see each TODO that is still to be filled in"));
    let steps = gaps.into_iter().chain([
        ("lock", "read the host's cards, binaries and models"),
        ("plan", "check everything, and see what would change"),
        ("apply", "take over"),
    ]);
    let row = |(verb, why)| {
        vec![format!("  {}", paint(BOLD, format_args!("fleet {verb}{option}"))), paint(DIM, format_args!("# {why}"))]
    };
    format!("Next\n{}", table(&steps.map(row).collect::<Vec<_>>(), &[]))
}

pub fn json(outcome: &Outcome, destination: &Destination, is_dry_run: bool) -> Value {
    let profile = |placed: &Placed| {
        json!({"name": placed.name, "host": destination.host, "file": shown(&placed.path), "source": placed.source,
               "status": placed.status, "gaps": placed.gaps, "yaml": placed.text})
    };
    let note = |profile: Option<&str>, Note { kind, place, message }: &Note| {
        let line = (place.line > 0).then_some(place.line);
        json!({"kind": kind, "profile": profile, "file": &*place.file, "line": line, "message": message})
    };
    let own = outcome.profiles().flat_map(|placed| placed.notes.iter().map(|one| note(Some(&placed.name), one)));
    let shared = outcome.0.iter().flat_map(|group| &group.notes).map(|one| note(None, one));
    let mut files: Vec<String> = outcome.new_files().iter().map(|(path, _)| shown(path)).collect();
    if !files.is_empty() && (destination.is_new() || !destination.runtimes.is_empty()) {
        files.insert(0, destination.fleet_file());
    }
    json!({
        "dry_run": is_dry_run,
        "files": files,
        "profiles": outcome.profiles().map(profile).collect::<Value>(),
        "notes": own.chain(shared).collect::<Value>(),
    })
}
