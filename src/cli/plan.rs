use std::path::PathBuf;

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
  fleet plan --check --format json
  fleet plan --out plan.json")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Exit 1 if there is any change or drift
    #[arg(long)]
    check: bool,
    /// Save the plan, for `fleet apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Plan although the checkout may lack what a host runs, whatever `policy.require_ancestor` says
    #[arg(long)]
    allow_stale: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = PlanRequest {
        scope: globals.scope(&args.selection),
        check: args.check,
        out: args.out,
        allows_stale: args.allow_stale,
    };
    let report = plan(&request, &Terminal::default()).await?;
    args.format.print(&report, |report| proposal::text(&report.proposal))?;
    Ok(report.answer)
}
