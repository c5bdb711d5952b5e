use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::output::{self, BAD, GOOD, paint};
use super::selection::Selection;
use super::{Answer, Globals, load};
use crate::base::text::count;
use crate::check::lint::format;
use crate::config::facts::Lock;
use crate::config::survey::Survey;
use crate::config::{Fleet, folder};
use crate::host::probe;

/// Report every problem at once, fit included. Needs no GPU, weights or network
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet lint
  fleet lint moe --strict
  fleet lint --format sarif > fleet.sarif")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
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
    let load::Loaded { fleet, facts } = load::offline(globals, &args.selection, &[])?;
    let survey = Survey::new(&fleet, &facts);
    let report = load::findings(&survey, &args.selection);
    let passes = report.passes(args.strict);
    let summary = || {
        let resolved = fleet.profiles.iter().filter(|profile| args.selection.has(profile)).count();
        let found = paint(if passes { GOOD } else { BAD }, format::text::summary(&report));
        format!("{}: {found}\n", count(resolved + fleet.unresolved.len(), "profile"))
    };
    match args.format {
        Format::Text => output::print(format::text::render(&report, output::width()) + &summary())?,
        Format::Json => output::print_json(&report)?,
        Format::Sarif => output::print_json(&format::sarif::render(&report))?,
        Format::Github => output::print_unfolded(format::github::render(&report) + &summary())?,
        Format::Markdown => {
            let table = fit_table(&survey, &args.selection, args.base.as_deref())?;
            output::print_exact(format_args!("{}\n{table}", format::markdown::render(&report)))?;
        }
    }
    Ok(passes.into())
}

/// The fit table in Markdown, compared with the fleet in `base` if there is one.
pub(super) fn fit_table(survey: &Survey, selection: &Selection, base: Option<&Path>) -> Result<String> {
    let base = base
        .map(|base| read_base(base, survey.fleet).context("cannot read the fleet that `--base` names"))
        .transpose()?;
    let base = base.as_ref().map(|load::Loaded { fleet, facts }| Survey::new(fleet, facts));
    Ok(format::fit_table::render(survey, base.as_ref(), |profile| selection.has(profile)))
}

fn read_base(path: &Path, changed: &Fleet) -> Result<load::Loaded> {
    let mut fleet = Fleet::read(&folder::read(&folder::find(Some(path))?)?, |_, _| false);
    let facts = probe::gather_facts(&fleet, &Lock::read(&fleet.folder)?, BTreeMap::new());
    // Relative paths are rendered from the folder, and a copy's place must not look like a change.
    fleet.folder.clone_from(&changed.folder);
    Ok(load::Loaded { fleet, facts })
}
