use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::Format;
use super::terminal::Terminal;
use crate::base::text::count;
use crate::ops::Answer;
use crate::ops::down::{DownRequest, down};

/// Remove this fleet from its hosts: servers, units, state and logs. Models and binaries of llama.cpp stay
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet down
  fleet down small
  fleet down --host rig --yes")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Do not ask; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// Leave the units that the servers replaced stopped and disabled
    #[arg(long)]
    keep_replaced: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = DownRequest { scope: globals.scope(&args.selection), reinstates: !args.keep_replaced };
    let Some(report) = down(&request, &Terminal::granting(args.yes)).await? else {
        return Ok(Answer::No);
    };
    args.format.print(&report, |report| match report.changes.len() {
        0 if report.answer == Answer::Yes => "Nothing is deployed.\n".into(),
        removed => {
            let back =
                report.reinstated.iter().map(|back| format!("{} on {} has its place back.\n", back.unit, back.host));
            format!("Removed {}.\n{}", count(removed, "server"), String::from_iter(back))
        }
    })?;
    Ok(report.answer)
}
