//! Results go to stdout, and everything else to stderr. Colour follows the terminal and `NO_COLOR`.

mod layout;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::layout::{fitted_table, split_table, table, text_width, wrap};
use crate::base::printable;
use crate::ops::NextStep;
use crate::ops::fit::rewrite::Rewrite;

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

impl Format {
    /// Prints a report as it is, or as `text` draws it.
    pub fn print<R: Serialize>(self, report: &R, text: impl FnOnce(&R) -> String) -> Result<()> {
        match self {
            Format::Text => print(text(report)),
            Format::Json => print_json(report),
        }
    }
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

/// Prints styled text, folded to the terminal. A reader that has gone away, as `head` does, is not an error.
pub fn print(text: impl Display) -> Result<()> {
    print_unfolded(layout::fold(&text.to_string(), terminal_width()))
}

/// Prints styled text whose lines may be copied or searched, so must stay whole.
pub fn print_unfolded(text: impl Display) -> Result<()> {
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
    let line = format!("{}: {}", paint(style, label), printable(&text.to_string()));
    progress(layout::fold(&line, columns_of(std::io::stderr())));
}

/// The columns to lay text out in, which are 100 when output goes elsewhere.
pub fn width() -> usize {
    terminal_width().unwrap_or(100)
}

/// The terminal's columns, or `COLUMNS`.
pub fn terminal_width() -> Option<usize> {
    let declared = || std::env::var("COLUMNS").ok()?.parse().ok();
    columns_of(std::io::stdout()).or_else(declared)
}

fn columns_of(stream: impl AsFd) -> Option<usize> {
    terminal_size::terminal_size_of(stream).map(|(columns, _)| columns.0.into())
}

/// The lines that differ, indented and coloured.
fn diff(old: &str, new: &str, shown: fn(&str) -> String) -> String {
    let mut text = String::new();
    for change in similar::TextDiff::from_lines(old, new).iter_all_changes() {
        let (colour, sign) = match change.tag() {
            similar::ChangeTag::Delete => (AnsiColor::Red, '-'),
            similar::ChangeTag::Insert => (AnsiColor::Green, '+'),
            similar::ChangeTag::Equal => continue,
        };
        text +=
            &format!("    {}\n", paint(colour.on_default(), format_args!("{sign} {}", shown(change.value().trim()))));
    }
    text
}

/// The same for units or commands, which hold any secret that a profile is allowed to.
pub fn settings_diff(old: &str, new: &str) -> String {
    diff(old, new, crate::check::lint::secret::conceal_setting)
}

/// The file's name and the lines that change, styled. It is empty if none do.
pub fn file_diff(rewrite: &Rewrite) -> String {
    let [old, new] = rewrite.shown_texts().map(|text| text.trim_end().to_owned() + "\n");
    if old == new {
        String::new()
    } else {
        format!("{}\n{}", paint(BOLD, &rewrite.file), diff(&old, &new, str::to_owned))
    }
}

/// A question on stderr, with the cursor left after it.
pub fn prompt(text: impl Display) {
    let _ = write!(anstream::stderr().lock(), "{text}");
}

/// A time in RFC 3339 as `2026-12-25 09:30:00`.
pub fn utc(time: &str) -> String {
    format!("{time:.19}").replace('T', " ")
}

pub fn next_steps(steps: &[NextStep]) -> String {
    let row = |step: &NextStep| {
        vec![format!("  {}", paint(BOLD, &step.command)), paint(DIM, format_args!("# {}", step.purpose))]
    };
    format!("Next\n{}", table(&Vec::from_iter(steps.iter().map(row)), &[]))
}
