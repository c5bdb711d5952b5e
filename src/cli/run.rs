use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::logs;
use super::output::{self};
use super::terminal::Terminal;
use crate::deploy::LogLine;
use crate::ops::Answer;
use crate::ops::foreground::{self, RunRequest};

/// Supervise this machine's servers in the foreground, as a container's entry point
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet run
  fleet run small
  fleet run --deployed")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Run what the last apply left here, without reading the profiles
    #[arg(long, conflicts_with = "names")]
    deployed: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = RunRequest { scope: globals.scope(&args.selection), deployed: args.deployed };
    let print =
        |line: &LogLine| drop(output::print_unfolded(logs::line(&line.server, line.priority, &line.text) + "\n"));
    foreground::run(&request, &Terminal::default(), &print).await
}
