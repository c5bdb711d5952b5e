//! `fleet fit`: memory per server, per card and in RAM, and the verdict.

mod bar;
mod bare;
mod files;
mod fleet;
mod json;
mod report;
mod retype;
mod tables;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::output;
use super::selection::Selection;
use super::{Answer, Globals, lint, load};
use crate::survey::Survey;
use report::{Report, Unknown};
use retype::Retype;

/// Show whether servers fit their cards and RAM, and what to change if not
///
/// With `--card NAME -- ARGS` it needs no fleet, and judges a bare llama-server command line.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Ask "what if": change a key in the chosen profiles. The value is YAML
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Ask what requantizing would save, such as `trunk=q4_k` or `experts=q4_k`
    #[arg(long, value_name = "PART=TYPE")]
    retype: Vec<Retype>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// With Markdown: another checkout of the fleet, to show what a change restarts and how memory moves
    #[arg(long, value_name = "DIR")]
    base: Option<PathBuf>,
    #[command(flatten)]
    bare: bare::Args,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// A table for a pull request
    Markdown,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let is_markdown = args.format == Format::Markdown;
    ensure!(args.base.is_none() || is_markdown, "`--base` needs `--format markdown`");
    ensure!(
        !is_markdown || (!args.bare.is_given() && args.retype.is_empty()),
        "`--format markdown` shows a fleet as it is, with no command line and no `--retype`"
    );
    let report = if args.bare.is_given() { bare::report(&args.bare, &args.retype)? } else { of_fleet(globals, &args)? };
    match args.format {
        Format::Text => output::print(text::render(&report, output::width(), globals.verbose > 0))?,
        Format::Json => output::print_json(&json::render(&report))?,
        Format::Markdown => {}
    }
    Ok(report.fits().map_or(Answer::CouldNotRun, Answer::from))
}

/// Markdown is printed here, since it shows more of the fleet than a report holds.
fn of_fleet(globals: &Globals, args: &Args) -> Result<Report> {
    let load::Loaded { fleet, facts } = load::offline(globals, &args.selection, &args.set)?;
    if load::show_file_problems(&fleet, &args.selection) {
        let unknown = Unknown { name: "the fleet".into(), reason: "its files have errors".into() };
        return Ok(Report { hosts: Vec::new(), unknown: vec![unknown] });
    }
    let survey = Survey::new(&fleet, &facts);
    if args.format == Format::Markdown {
        output::print_exact(lint::fit_table(&survey, &args.selection, args.base.as_deref())?)?;
    }
    Ok(fleet::report(&survey, &args.selection, &args.retype))
}
