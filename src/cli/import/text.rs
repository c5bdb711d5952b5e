//! What an import wrote, what it could not carry over, and what to do next.

use anstyle::Style;
use itertools::Itertools;

use crate::base::{count, printable};
use crate::cli::{BAD, BOLD, DIM, GOOD, NOTE, WARN, output, paint, text_width};
use crate::import::placing::{PlacedInput, PlacedProfile, ProfileFile};
use crate::import::{ImportNote, NoteKind};
use crate::ops::import::ImportReport;

const KINDS: [(NoteKind, &str, Style); 4] = [
    (NoteKind::Todo, "To fill in", BAD),
    (NoteKind::Review, "To review", WARN),
    (NoteKind::Dropped, "Not carried over", NOTE),
    (NoteKind::Assumed, "Assumed", NOTE),
];

pub fn report(report: &ImportReport) -> String {
    let mut parts: Vec<String> = Vec::new();
    for PlacedInput { source, profiles, notes } in &report.inputs {
        parts.extend(profiles.iter().map(|placed| profile(placed, report.dry_run)));
        if profiles.is_empty() {
            parts.push(format!("{}  no server was found in it\n{}", paint(BOLD, source), sections(notes, source)));
        } else if !notes.is_empty() {
            parts.push(format!("{}  as a whole\n{}", paint(BOLD, source), sections(notes, source)));
        }
    }
    if report.profiles.is_empty() && !report.inputs.is_empty() {
        let cure = "Name the files that it reads or runs too, or try `fleet import --running`.";
        parts.push(format!("Nothing was imported. {cure}\n"));
    }
    let created = report.profiles.iter().filter(|profile| profile.status == ProfileFile::Created).count();
    parts.extend((created > 0).then(|| summary(report, created)));
    parts.extend((!report.next.is_empty()).then(|| output::next_steps(&report.next)));
    parts.join("\n")
}

fn profile(PlacedProfile { name, source, file, yaml, status, notes, .. }: &PlacedProfile, is_dry_run: bool) -> String {
    let (name, file) = (paint(if *status == ProfileFile::Exists { BAD } else { GOOD }, name), printable(file));
    let mut text = match status {
        ProfileFile::Created => format!("{name}  {file}, from {}\n", printable(source)),
        ProfileFile::Unchanged => format!("{name}  {file} says this already\n"),
        ProfileFile::Exists => {
            format!("{name}  not written, as {file} exists; move it, or give this one another `--name`\n")
        }
    };
    if is_dry_run {
        text += "\n";
        for line in yaml.lines().skip(2) {
            let style = if line.trim_start().starts_with('#') { DIM } else { Style::new() };
            text.extend([format!("  {}", paint(style, line)).trim_end(), "\n"]);
        }
        text += "\n";
    }
    if is_dry_run || *status == ProfileFile::Created { text + &sections(notes, source) } else { text }
}

fn sections(notes: &[ImportNote], source: &str) -> String {
    // Where no note has a line, the input's own name would only be repeated.
    let obvious = notes.iter().all(|note| note.place.line == 0).then_some(source);
    let rows = Vec::from_iter(rows_of(notes).into_iter().map(|row| (places(&row, obvious), row)));
    let margin = rows.iter().map(|(place, _)| text_width(place)).filter(|width| *width <= 28).max().unwrap_or(0);
    let indent = if margin > 0 { margin + 6 } else { 4 };
    let new_line = format!("\n{:indent$}", "");
    let mut text = String::new();
    for (kind, title, style) in KINDS {
        if notes.iter().any(|note| note.kind == kind) {
            text += &format!("  {}\n", paint(style, title));
        }
        for (place, row) in rows.iter().filter(|(_, row)| row[0].kind == kind) {
            let wrapped = output::wrap(&printable(&message(row)), output::width().saturating_sub(indent).max(40), 0);
            let message = Vec::from_iter(wrapped.lines().map(str::trim_start)).join(&new_line);
            let width = text_width(place);
            let padding = if width > margin { new_line.clone() } else { " ".repeat(indent - 4 - width) };
            text += &format!("    {}{padding}{message}\n", paint(DIM, place));
        }
    }
    text
}

/// The parts of a note of the form "`NAME`: REASON", about something that was dropped.
fn name_and_reason(note: &ImportNote) -> Option<(&str, &str)> {
    note.message.strip_prefix('`').filter(|_| note.kind == NoteKind::Dropped)?.split_once("`: ")
}

/// Such notes share a row when they share a file and a reason.
fn rows_of(notes: &[ImportNote]) -> Vec<Vec<&ImportNote>> {
    let mut rows: Vec<Vec<&ImportNote>> = Vec::new();
    let shared = |note| name_and_reason(note).map(|(_, reason)| (&note.place.file, reason));
    for note in notes {
        match rows.iter_mut().rev().take(32).find(|row| shared(note).is_some() && shared(row[0]) == shared(note)) {
            Some(row) => row.push(note),
            None => rows.push(vec![note]),
        }
    }
    rows
}

fn message(row: &[&ImportNote]) -> String {
    let Some((_, reason)) = name_and_reason(row[0]) else { return row[0].message.clone() };
    let names = row.iter().filter_map(|note| Some(name_and_reason(note)?.0)).dedup().join("`, `");
    format!("`{names}`: {reason}")
}

fn places(notes: &[&ImportNote], obvious: Option<&str>) -> String {
    let lines = notes.iter().map(|note| note.place.line).filter(|&line| line > 0).dedup().join(",");
    let file = notes[0].place.short().file;
    match lines {
        _ if obvious == Some(&*notes[0].place.file) => String::new(),
        lines if lines.is_empty() => file.to_string(),
        lines => format!("{file}:{lines}"),
    }
}

fn summary(report: &ImportReport, created: usize) -> String {
    let (file, profiles) = (printable(&report.fleet_file), count(created, "profile"));
    let (wrote, added) = if report.dry_run { ("Would write", "add") } else { ("Wrote", "added") };
    let runtimes = report.new_runtimes.iter().map(|name| format!("the runtime `{name}`"));
    let additions = report.has_new_gateway.then(|| "a gateway".to_owned()).into_iter().chain(runtimes).join(", ");
    match &report.new_host {
        Some(host) => {
            let gateway = if report.has_new_gateway { ", with a gateway" } else { "" };
            format!("{wrote} {profiles} and {file}, whose host `{host}` is this machine{gateway}\n")
        }
        None if additions.is_empty() => format!("{wrote} {profiles}\n"),
        None => format!("{wrote} {profiles}, and {added} {additions} to {file}\n"),
    }
}
