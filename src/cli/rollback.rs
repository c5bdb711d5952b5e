use anyhow::Result;

use super::apply::RolloutFlags;
use super::arguments::{Globals, SelectionArgs};
use crate::ops::Answer;
use crate::ops::rollback::{RollbackRequest, rollback};

/// Return to an earlier generation. It is an apply like any other
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet rollback
  fleet rollback --host den --yes
  fleet rollback --to RUN")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Return to how things stood after this run of `fleet history` [default: undo the latest run]
    #[arg(long, value_name = "RUN")]
    to: Option<String>,
    #[command(flatten)]
    flags: RolloutFlags,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = RollbackRequest { to: args.to, apply: args.flags.request(globals, &args.selection) };
    args.flags.print(rollback(&request, &args.flags.terminal()).await?)
}
