use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::Format;
use super::terminal::Terminal;
use crate::base::text::printable;
use crate::ops::Answer;
use crate::ops::lock::{LockReport, LockRequest, lock};

/// Read each host's models, runtimes, cards and RAM into fleet.lock, and get and pin what is published
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet lock
  fleet lock --host den --measure
  fleet lock chat --update")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Write nothing, and exit 1 if the lock is out of date
    #[arg(long)]
    check: bool,
    /// Pin models and builds anew, to what is published now
    #[arg(long, conflicts_with = "forget")]
    update: bool,
    /// Also record the memory that running servers really hold, for `fit` to prefer
    #[arg(long, conflicts_with_all = ["check", "forget"])]
    measure: bool,
    /// Also ask each build how large its servers' buffers are, as is done unasked where the estimate is a guess
    #[arg(long, conflicts_with_all = ["check", "forget"])]
    probe: bool,
    /// Drop a host from the lock, without contacting any; may be repeated
    #[arg(long, value_name = "HOST", conflicts_with = "check")]
    forget: Vec<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let Args { selection, check, update, measure, probe, forget, format } = args;
    let request = LockRequest { scope: globals.scope(&selection), check, update, measure, probe, forget };
    let Some(report) = lock(&request, &Terminal::default()).await? else { return Ok(Answer::No) };
    format.print(&report, |report| text(report, &request))?;
    Ok(report.answer)
}

fn text(report: &LockReport, request: &LockRequest) -> String {
    let path = &report.path;
    let summary = match (report.was_current, request.check) {
        (true, _) if !report.complete => format!("{path} is unchanged, and not everything could be read"),
        (true, _) => format!("{path} is up to date"),
        (false, true) if request.update => format!("{path} is out of date; run `fleet lock --update`"),
        (false, true) => format!("{path} is out of date; run `fleet lock`"),
        (false, false) => format!("wrote {path}"),
    };
    let pins = report.pins.iter().map(|pin| format!("{} {}\n", pin.model, pin.change));
    let hosts = report.changes.iter().map(|host| format!("{} {}\n", host.host, host.change));
    format!("{}{summary}\n", printable(&pins.chain(hosts).collect::<String>()))
}
