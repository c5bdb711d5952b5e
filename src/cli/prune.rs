use anyhow::Result;

use super::{BOLD, Format, Globals, SelectionArgs, Terminal, paint, table};
use crate::base::{printable, show_size};
use crate::ops::Answer;
use crate::ops::prune::{HostEntry, PruneReport, PruneRequest, prune};

/// Show and delete the builds and models that neither the lock nor a kept generation uses
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet prune --dry-run
  fleet prune --host den --keep 2 --yes")]
pub struct Args {
    /// Only this host; may be repeated
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<String>,
    /// Spare only what the latest N generations use. A rollback further back fetches its files again
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    keep: Option<u64>,
    /// Only show them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask; needed without a terminal
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let scope = globals.scope(&SelectionArgs { hosts: args.hosts, ..SelectionArgs::default() });
    let request = PruneRequest { scope, generations: args.keep, is_dry_run: args.dry_run };
    let Some(report) = prune(&request, &Terminal::granting(args.yes)).await? else { return Ok(Answer::No) };
    args.format.print(&report, text)?;
    Ok(report.answer)
}

fn text(PruneReport { deleted, entries, .. }: &PruneReport) -> String {
    let size = show_size(entries.iter().map(|found| found.entry.bytes).sum());
    match deleted {
        true => format!("Deleted {size}.\n"),
        false if entries.is_empty() => "Nothing is unused.\n".into(),
        false => format!("{}{size} is unused.\n", listing(entries)),
    }
}

pub fn listing(entries: &[HostEntry]) -> String {
    let head = ["HOST", "SIZE", "WHAT", "FOLDER"].map(|title| paint(BOLD, title)).into();
    let row = |HostEntry { host, entry }: &HostEntry| {
        vec![host.clone(), show_size(entry.bytes), printable(&entry.label), printable(&entry.path)]
    };
    table(&Vec::from_iter([head].into_iter().chain(entries.iter().map(row))), &[1])
}
