//! `fit --solve`: the report of the best settings that fit, and those settings.

use anyhow::{Result, bail};
use serde_json::json;

use super::target::Target;
use super::{Format, json, text};
use crate::check::lint;
use crate::check::solve::{Failure, Goal, Knob, Solution};
use crate::cli::output::{BAD, BOLD, DIM, paint, table};
use crate::cli::{Globals, load, output};
use crate::config::edit::Edit;
use crate::llama::Key;

/// Returns the solution's edits, if there is one.
pub fn run(globals: &Globals, target: &Target, goals: &[Goal], format: Format) -> Result<Option<Vec<Edit>>> {
    let outcome = target.subject.solve(&target.fixed, goals);
    let estimates = target.subject.estimates();
    match &outcome {
        Err(Failure::Refused(cause)) => bail!("{cause}"),
        Err(Failure::Lint(errors)) => {
            load::show_findings(&lint::Report { findings: errors.clone(), skipped: Vec::new() })
        }
        Err(Failure::NothingFits) => {}
        Ok(solution) => remarks(target, goals, solution),
    }
    let solution = outcome.as_ref().ok();
    let report = target.report(solution.map_or(&[], |solution| &solution.edits))?;
    if format == Format::Json {
        let mut object = json::render(&report);
        object["solution"] = json!(solution.map(|solution| json::edits(&solution.edits)));
        object["search"] = json!({"estimates": estimates, "exhaustive": solution.map(|found| found.is_exhaustive)});
        output::print_json(&object)?;
    } else {
        output::print(text::figures(&report, output::width(), globals.verbose > 0) + "\n")?;
        match &outcome {
            Ok(solution) => output::print_unfolded(found(target, solution))?,
            Err(failure) => output::print(none(goals, failure))?,
        }
    }
    Ok(outcome.ok().map(|solution| solution.edits))
}

fn remarks(target: &Target, goals: &[Goal], solution: &Solution) {
    if !solution.is_exhaustive {
        output::warning("the search was cut short, so better values may fit; narrow a key with `KEY=LEAST..MOST`");
    }
    let is_solved = |key| goals.iter().any(|goal| goal.knob.setting() == key);
    if is_solved(Knob::Parallel.setting())
        && !is_solved(Key::CtxSize)
        && !target.subject.keeps_slot_length(&target.fixed)
    {
        output::note("these slots divide one `ctx_size`; for slots of a given length, add `--set ctx_per_slot=TOKENS`");
    }
}

/// Lines that a profile can take as they are.
fn found(target: &Target, solution: &Solution) -> String {
    let row = |(edit, reason)| vec![format!("  {}", paint(BOLD, edit)), paint(DIM, format_args!("# {reason}"))];
    let rows = Vec::from_iter(solution.edits.iter().zip(&solution.reasons).map(row));
    let flags = target.host.is_none().then(|| format!("As flags: {}\n", target.flags(&solution.edits)));
    format!("{}\n{}{}", paint(output::GOOD, "The best that fits:"), table(&rows, &[]), flags.unwrap_or_default())
}

fn none(goals: &[Goal], failure: &Failure) -> String {
    let keys = Vec::from_iter(goals.iter().map(|goal| format!("`{}`", goal.knob.name()))).join(" and ");
    let has_range = goals.iter().any(|goal| *goal != goal.knob.into());
    let line = match failure {
        Failure::Lint(_) => format!("Every choice of {keys} that fits has a lint error; correct that first."),
        _ => format!("No choice of {keys} fits{}.", if has_range { " within the range" } else { "" }),
    };
    paint(BAD, line) + "\n"
}
