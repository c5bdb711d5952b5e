mod dashboard;
mod prometheus;
mod report;
mod text;

use anyhow::{Result, bail};

use self::report::Watcher;
use super::hosts::Hosts;
use super::selection::Selection;
use super::{Answer, Globals, output};

/// Show every server's state, and its measured memory beside the estimate
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet status
  fleet status --watch
  fleet status --tag home --format prometheus")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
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
    let hosts = Hosts::load(globals)?;
    hosts.warn_of_deleted();
    let mut watcher = Watcher::new(&hosts, &args.selection)?;
    if args.watch {
        return dashboard::run(&mut watcher).await.map(|()| Answer::Yes);
    }
    let report = watcher.report().await;
    let is_listed = |name: &&String| report.instances.iter().any(|row| row.name == **name);
    if let Some(name) =
        args.selection.names.iter().find(|name| !is_listed(name)).filter(|_| report.answer() != Answer::CouldNotRun)
    {
        bail!("there is no server `{name}`; `fleet status` lists them");
    }
    match args.format {
        Format::Text => output::print(text::render(&report, output::width()))?,
        Format::Json => output::print_json(&report)?,
        Format::Prometheus => output::print_exact(prometheus::render(&hosts.fleet.name, &report))?,
    }
    Ok(report.answer())
}
