use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BOLD, DIM, Format, GOOD, paint};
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
    let rows = Vec::from_iter(report.generations.iter().map(|entry| cells(entry).to_vec()));
    let (table, width) = (output::table(&[vec![head.into()], rows].concat(), &[]), output::terminal_width());
    match width.filter(|&width| table.lines().any(|line| output::text_width(line) > width)) {
        Some(width) => report.generations.chunk_by(|a, b| a.run == b.run).map(|run| narrow(run, width)).collect(),
        None => table,
    }
}

/// What a run has in common is said once, and each of its hosts has a line under that.
fn narrow(entries: &[HistoryEntry], width: usize) -> String {
    let [run, _, _, _, user, commit, command, _] = cells(&entries[0]);
    let at = if entries[0].commit.is_some() { format!(" at {commit}") } else { String::new() };
    let of_host = |entry| {
        let [_, host, number, time, .., changes] = cells(entry);
        output::wrap(format!("{}  {host} generation {number}  {changes}", paint(DIM, time)).trim_end(), width, 2)
    };
    output::wrap(&format!("{}  {command} by {user}{at}", paint(BOLD, run)), width, 0)
        + &String::from_iter(entries.iter().map(of_host))
}

fn cells(entry: &HistoryEntry) -> [String; 8] {
    let edits = if entry.dirty { "+edits" } else { "" };
    let commit = entry.commit.as_ref().map_or("-".into(), |commit| format!("{commit:.8}{edits}"));
    let number = entry.generation;
    let number = if entry.current { paint(GOOD, format_args!("{number}*")) } else { number.to_string() };
    let [run, user, commit, command] = [&entry.run, &entry.user, &commit, &entry.command].map(|text| printable(text));
    [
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
