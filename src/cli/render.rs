use std::path::PathBuf;

use anyhow::Result;

use super::{Format, Globals, SelectionArgs, Terminal, output};
use crate::base::count;
use crate::ops::Answer;
use crate::ops::render::{RenderReport, RenderRequest, render};

/// Write each server's systemd unit to units/HOST/, for review
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet render
  fleet render --check
  fleet render moe --out review")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Where to write [default: units, beside the fleet's folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write nothing, and exit 1 if anything would change
    #[arg(long)]
    check: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = RenderRequest { scope: globals.scope(&args.selection), out: args.out, is_check: args.check };
    let Some(report) = render(&request, &Terminal::default())? else { return Ok(Answer::No) };
    args.format.print(&report, text)?;
    Ok(report.answer())
}

fn text(report: &RenderReport) -> String {
    let mut text = String::new();
    for change in &report.changes {
        text += &format!("{} {}\n", change.action, change.file);
        if let (true, Some(old), Some(new)) = (report.is_check, &change.old, &change.new) {
            text += &output::settings_diff(old, new);
        }
    }
    match report.changes.len() {
        0 => format!("{}, all up to date\n", count(report.units, "unit")),
        changed if report.is_check => format!("{text}{} out of date; run `fleet render`\n", count(changed, "unit")),
        changed => format!("{text}{} changed\n", count(changed, "unit")),
    }
}
