use anyhow::Result;

use super::output::{self, BAD, Format, GOOD, paint};
use super::selection::Selection;
use super::{Answer, Globals, load};
use crate::lint::{self, format};
use crate::survey::Survey;
use crate::text::count;

/// Report every problem at once, fit included. Needs no GPU, weights or network
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Also fail on warnings and skipped checks
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let load::Loaded { fleet, facts } = load::offline(globals, &args.selection, &[])?;
    let report = load::narrow(lint::lint(&Survey::new(&fleet, &facts)), &fleet, &args.selection);
    let passes = report.passes(args.strict);
    match args.format {
        Format::Json => output::print_json(&format::json::render(&report))?,
        Format::Text => {
            let resolved = fleet.profiles.iter().filter(|profile| args.selection.has(profile)).count();
            let checked = count(resolved + fleet.unresolved.len(), "profile");
            let summary = paint(if passes { GOOD } else { BAD }, format::text::summary(&report));
            output::print(format_args!("{}{checked}: {summary}\n", format::text::render(&report, output::width())))?;
        }
    }
    Ok(passes.into())
}
