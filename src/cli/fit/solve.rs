//! What `fit --solve` found.

use crate::check::solve::{Goal, NoSolution, Solution};
use crate::cli::output::{BAD, BOLD, DIM, GOOD, paint, table};

/// Lines that a profile can take as they are.
pub fn found(solution: &Solution, flags: Option<&str>) -> String {
    let row = |(edit, reason)| vec![format!("  {}", paint(BOLD, edit)), paint(DIM, format_args!("# {reason}"))];
    let rows = Vec::from_iter(solution.edits.iter().zip(&solution.reasons).map(row));
    let flags = flags.map(|flags| format!("As flags: {flags}\n"));
    format!("{}\n{}{}", paint(GOOD, "The best that fits:"), table(&rows, &[]), flags.unwrap_or_default())
}

pub fn none(goals: &[Goal], failure: &NoSolution) -> String {
    let keys = Vec::from_iter(goals.iter().map(|goal| format!("`{}`", goal.key.name()))).join(" and ");
    let has_range = goals.iter().any(|goal| *goal != goal.key.into());
    let line = match failure {
        NoSolution::Lint(_) => format!("Every choice of {keys} that fits has a lint error; correct that first."),
        _ => format!("No choice of {keys} fits{}.", if has_range { " within the range" } else { "" }),
    };
    paint(BAD, line) + "\n"
}
