use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::Format;
use super::terminal::{Terminal, proposal};
use crate::ops::Answer;
use crate::ops::plan::{PlanRequest, plan};

/// Compare the profiles with what really runs, and show what an apply would change
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet plan
  fleet plan moe
  fleet plan --check --format json")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Exit 1 if there is any change or drift
    #[arg(long)]
    check: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = PlanRequest { scope: globals.scope(&args.selection), check: args.check };
    let report = plan(&request, &Terminal::default()).await?;
    args.format.print(&report, |report| proposal::text(&report.proposal))?;
    Ok(report.answer)
}
