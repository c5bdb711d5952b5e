//! `fleet fit`: memory per server, per card and in RAM, and the verdict.

mod bar;
mod bare;
mod fleet;
mod json;
mod report;
mod retype;
mod tables;
mod text;

use anyhow::Result;

use super::output::{self, Format};
use super::selection::Selection;
use super::{Answer, Globals};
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
    #[command(flatten)]
    bare: bare::Args,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let report = match args.bare.is_given() {
        true => bare::report(&args.bare, &args.retype)?,
        false => fleet::report(globals, &args.selection, &args.set, &args.retype)?,
    };
    match args.format {
        Format::Text => output::print(text::render(&report, output::width(), globals.verbose > 0))?,
        Format::Json => output::print_json(&json::render(&report))?,
    }
    Ok(report.fits().map_or(Answer::CouldNotRun, Answer::from))
}
