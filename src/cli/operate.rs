//! `restart`, `stop` and `start`.

use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::Format;
use super::terminal::Terminal;
use crate::deploy::plan::Operation;
use crate::ops::Answer;
use crate::ops::operate::{OperateRequest, operate};

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Restart although a model, or a binary with no kept copy, has been replaced, so that a failure could not be undone
    #[arg(long)]
    no_undo: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, operation: Operation, args: Args) -> Result<Answer> {
    let request = OperateRequest { scope: globals.scope(&args.selection), operation, no_undo: args.no_undo };
    let report = operate(&request, &Terminal::default()).await?;
    let state = match operation {
        Operation::Restart => "restarted",
        Operation::Stop => "stopped until `fleet start`",
        Operation::Start => "running",
    };
    args.format.print(&report, |report| {
        report.instances.iter().map(|server| format!("{} on {} is {state}.\n", server.name, server.host)).collect()
    })?;
    Ok(report.answer)
}
