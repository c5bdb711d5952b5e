use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BOLD, Format, GOOD, paint};
use super::terminal::Terminal;
use crate::base::text::printable;
use crate::ops::Answer;
use crate::ops::history::{HistoryEntry, HistoryReport, history};

/// List each host's generations, with time, user and git commit
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet history
  fleet history --host den --format json")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let report = history(&globals.scope(&args.selection), &Terminal::default()).await?;
    args.format.print(&report, text)?;
    report.failures.iter().for_each(output::note);
    Ok(report.answer)
}

fn text(report: &HistoryReport) -> String {
    if report.generations.is_empty() {
        return "Nothing is deployed.\n".into();
    }
    let head =
        ["RUN", "HOST", "GEN", "TIME (UTC)", "USER", "COMMIT", "COMMAND", "CHANGES"].map(|title| paint(BOLD, title));
    let rows: Vec<_> = report.generations.iter().map(cells).collect();
    output::fitted_table(head.into(), &rows, &[], output::terminal_width().unwrap_or(usize::MAX))
}

fn cells(entry: &HistoryEntry) -> Vec<String> {
    let edits = if entry.dirty { "+edits" } else { "" };
    let commit = entry.commit.as_ref().map_or("-".into(), |commit| format!("{commit:.8}{edits}"));
    let number = entry.generation;
    let number = if entry.current { paint(GOOD, format_args!("{number}*")) } else { number.to_string() };
    let [run, user, commit, command] = [&entry.run, &entry.user, &commit, &entry.command].map(|text| printable(text));
    vec![
        run,
        entry.host.clone(),
        number,
        output::utc(&entry.time),
        user,
        commit,
        command,
        printable(&entry.changes.join(" ")),
    ]
}
