mod dashboard;
mod explanation;
mod prometheus;
mod text;

use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self};
use super::terminal::Terminal;
use crate::ops::Answer;
use crate::ops::status::{StatusWatcher, status};

/// Show every server's state, and its measured memory beside the estimate
///
/// A server that is named is explained too: its recent work, why it is slow, and its latest events.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet status
  fleet status moe
  fleet status --watch
  fleet status --tag home --format prometheus")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Keep a live dashboard on the terminal; q quits
    #[arg(short, long, conflicts_with = "format")]
    watch: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// For node_exporter's textfile collector
    Prometheus,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let (scope, terminal) = (globals.scope(&args.selection), Terminal::default());
    if args.watch {
        return dashboard::run(&mut StatusWatcher::new(&scope, &terminal)?).await.map(|()| Answer::Yes);
    }
    let report = status(&scope, &terminal).await?;
    match args.format {
        Format::Text => output::print(text::render(&report, output::width()))?,
        Format::Json => output::print_json(&report)?,
        Format::Prometheus => output::print_exact(prometheus::render(&report))?,
    }
    Ok(report.answer())
}
