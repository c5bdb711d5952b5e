use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{BAD, GOOD, Globals, SelectionArgs, Terminal, output, paint};
use crate::base::count;
use crate::check::lint::format;
use crate::ops::Answer;
use crate::ops::lint::{FitTableRequest, LintRequest, lint};

/// Report every problem at once, fit included. Needs no GPU, weights or network
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet lint
  fleet lint moe --strict
  fleet lint --format sarif > fleet.sarif")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Also fail on warnings and skipped checks
    #[arg(long)]
    strict: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// With `--format markdown`: the fleet before a change, to show what restarts and how memory moves
    #[arg(long, value_name = "DIR")]
    base: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations, for GitHub Actions
    Github,
    /// The findings and the fit table, for a pull request
    Markdown,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    ensure!(args.base.is_none() || args.format == Format::Markdown, "`--base` needs `--format markdown`");
    let table = (args.format == Format::Markdown).then_some(FitTableRequest { base: args.base });
    let request = LintRequest { scope: globals.scope(&args.selection), is_strict: args.strict, table };
    let report = lint(&request, &Terminal::default())?;

    let found = &report.found;
    let counts = paint(if report.passes { GOOD } else { BAD }, format::text::summary(found));
    let summary = format!("{}: {counts}\n", count(report.profiles, "profile"));
    match args.format {
        Format::Text => output::print(format::text::render(found, output::width()) + &summary)?,
        Format::Json => output::print_json(&report)?,
        Format::Sarif => output::print_json(&format::sarif::render(found))?,
        Format::Github => output::print_unfolded(format::github::render(found) + &summary)?,
        Format::Markdown => {
            let table = report.table.as_deref().unwrap_or_default();
            output::print_exact(format_args!("{}\n{table}", format::markdown::render(found)))?;
        }
    }
    Ok(report.answer())
}
