//! Results go to stdout, and everything else to stderr. Colour follows the terminal and `NO_COLOR`.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use unicode_width::UnicodeWidthStr;

use crate::text::printable;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTE: Style = AnsiColor::Cyan.on_default().bold();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn start_logging(verbosity: u8) {
    let level = [Level::WARN, Level::INFO, Level::DEBUG].into_iter().nth(verbosity.into()).unwrap_or(Level::TRACE);
    let asked = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|text| text.parse().ok());
    let filter: Targets = asked.unwrap_or_else(|| Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let is_coloured = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    tracing_subscriber::registry().with(lines.with_ansi(is_coloured)).with(filter).init();
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

/// Prints styled text as it is. A reader that has gone away, as `head` does, is not an error.
pub fn print(text: impl Display) -> Result<()> {
    unless_closed(write!(anstream::stdout().lock(), "{text}"))
}

/// Prints text that must arrive byte for byte, so no escape sequence is taken for a style.
pub fn print_exact(text: impl Display) -> Result<()> {
    unless_closed(write!(std::io::stdout().lock(), "{text}"))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_exact(serde_json::to_string_pretty(value)? + "\n")
}

fn unless_closed(result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// One styled line on stderr.
pub fn progress(text: impl Display) {
    // With stderr gone there is nowhere left to report to.
    let _ = writeln!(anstream::stderr().lock(), "{text}");
}

pub fn note(text: impl Display) {
    labelled(NOTE, "note", text);
}

pub fn warning(text: impl Display) {
    labelled(WARN, "warning", text);
}

pub fn error(text: impl Display) {
    labelled(BAD, "error", text);
}

fn labelled(style: Style, label: &str, text: impl Display) {
    progress(format_args!("{}: {}", paint(style, label), printable(&text.to_string())));
}

/// The columns to lay text out in, which are 100 when output goes elsewhere.
pub fn width() -> usize {
    terminal_width().unwrap_or(100)
}

/// The terminal's columns, or `COLUMNS`.
pub fn terminal_width() -> Option<usize> {
    let declared = || std::env::var("COLUMNS").ok()?.parse().ok();
    terminal_size::terminal_size_of(std::io::stdout()).map(|(columns, _)| columns.0.into()).or_else(declared)
}

/// The columns that styled text takes.
pub fn text_width(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(UnicodeWidthStr::width).sum()
}

/// Lines up styled cells. Columns named in `right` are aligned to the right.
pub fn table(rows: &[Vec<String>], right: &[usize]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| text_width(cell)).max();
    let widths: Vec<usize> = (0..columns).map(|column| widest(column).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - text_width(cell));
            if right.contains(&column) { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A table less its empty columns. Where that is too wide, each row is a paragraph that names its cells.
pub fn fitted_table(head: Vec<String>, rows: &[Vec<String>], right: &[usize], width: usize) -> String {
    let used: Vec<usize> = (0..head.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let kept = |row: &Vec<String>| used.iter().map(|&column| row[column].clone()).collect();
    let right: Vec<usize> = (0..used.len()).filter(|&place| right.contains(&used[place])).collect();
    let lined_up = table(&[&head].into_iter().chain(rows).map(kept).collect::<Vec<_>>(), &right);
    if lined_up.lines().all(|line| text_width(line) <= width) {
        return lined_up;
    }
    let paragraph = |row: &Vec<String>| {
        let named =
            head.iter().zip(row).filter(|(_, cell)| !cell.is_empty()).map(|(title, cell)| {
                if text_width(title) == 0 { format!("{cell} ") } else { format!("{title} {cell} ") }
            });
        fill(named, width, 0)
    };
    rows.iter().map(paragraph).collect()
}

/// The lines that differ, indented and coloured.
pub fn diff(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::from_lines(old, new);
    let lines = diff.iter_all_changes().filter_map(|change| match change.tag() {
        similar::ChangeTag::Delete => Some((AnsiColor::Red, '-', change.value())),
        similar::ChangeTag::Insert => Some((AnsiColor::Green, '+', change.value())),
        similar::ChangeTag::Equal => None,
    });
    lines
        .map(|(colour, sign, line)| {
            format!("    {}\n", paint(colour.on_default(), format_args!("{sign} {}", line.trim())))
        })
        .collect()
}

/// A question on stderr, with the cursor left after it.
pub fn prompt(text: impl Display) {
    let _ = write!(anstream::stderr().lock(), "{text}");
}

/// `2026-12-25 09:30:00`, in UTC.
pub fn utc(seconds: u64) -> String {
    const LAST_OF_9999: u64 = 253_402_300_799;
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds.min(LAST_OF_9999));
    humantime::format_rfc3339_seconds(time).to_string().replace('T', " ").replace('Z', "")
}

/// Styled text as indented lines that fit the width, broken at spaces. Later lines are indented further.
pub fn wrap(text: &str, width: usize, indent: usize) -> String {
    fill(text.split(' ').filter(|_| !text.is_empty()), width, indent)
}

fn fill(words: impl Iterator<Item = impl AsRef<str>>, width: usize, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        let word = word.as_ref();
        match lines.last_mut() {
            Some(line) if text_width(line) + 1 + text_width(word) <= width => line.extend([" ", word]),
            Some(_) => lines.push(" ".repeat(indent + 2) + word),
            None => lines.push(" ".repeat(indent) + word),
        }
    }
    lines.into_iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}
