//! The command line: a file for each command, which parses its arguments, calls `ops` and draws the report.

mod apply;
mod arguments;
mod command;
mod completions;
mod doctor;
mod down;
mod events;
mod explain;
mod export;
mod fit;
mod hf_flags;
mod history;
mod import;
mod init;
mod inspect;
mod internal;
mod lint;
mod lock;
mod logs;
mod man;
mod operate;
mod output;
mod plan;
mod prune;
mod render;
mod rollback;
mod run;
mod schema;
mod since;
mod status;
mod terminal;
mod tune;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::arguments::{Globals, SelectionArgs};
use self::output::{BAD, BOLD, DIM, Format, GOOD, NOTE, WARN, paint, split_table, table, text_width};
use self::terminal::Terminal;
use crate::deploy::plan::Operation;
use crate::ops::Answer;

#[derive(Parser)]
#[command(name = "fleet", version, about = "Check, fit and deploy llama-server from YAML profiles")]
#[command(after_help = "Examples:
  fleet init                 # start from this machine's cards and models
  fleet import run-llama.sh  # or from what you run today
  fleet fit                  # will it fit?
  fleet apply                # it works, or everything is put back

Exit status: 0 yes, 1 no, 2 could not run.
On a host, each server runs under `fleet supervise`.")]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Init(init::Args),
    Import(import::Args),
    Lint(lint::Args),
    Fit(fit::Args),
    Render(render::Args),
    Command(command::Args),
    Export(export::Args),
    Inspect(inspect::Args),
    Explain(explain::Args),
    Schema(schema::Args),
    Lock(lock::Args),
    Doctor(doctor::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Rollback(rollback::Args),
    History(history::Args),
    Down(down::Args),
    Prune(prune::Args),
    Status(status::Args),
    Events(events::Args),
    Logs(logs::Args),
    Ui(ui::Args),
    /// Drain and restart servers, as they are deployed
    #[command(after_help = "Examples:\n  fleet restart moe\n  fleet restart --host den")]
    Restart(operate::Args),
    /// Hold servers down, through applies and reboots
    #[command(after_help = "Examples:\n  fleet stop moe\n  fleet stop --tag rented")]
    Stop(operate::Args),
    /// Release servers that `stop` holds, and start them
    #[command(after_help = "Examples:\n  fleet start moe\n  fleet start --tag rented")]
    Start(operate::Args),
    Run(run::Args),
    Tune(tune::Args),
    Completions(completions::Args),
    Man(man::Args),
}

/// The commands and their flags, for what is generated from them.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    // A supervisor lives for months, and stays small by never building the parser of the other commands.
    let parse = || Cli::parse_from(hf_flags::respelled(std::env::args_os()));
    let result = internal::Verb::parse_if_named().map_or_else(|| run(parse()), internal::run);
    let answer = result.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        Answer::CouldNotRun
    });
    ExitCode::from(answer as u8)
}

fn run(Cli { globals, verb }: Cli) -> Result<Answer> {
    output::start_logging(globals.verbose);
    match verb {
        Verb::Init(args) => block_on(init::run(&globals, args)),
        Verb::Import(args) => block_on(import::run(&globals, args)),
        Verb::Export(args) => export::run(&globals, args),
        Verb::Tune(args) => block_on(tune::run(&globals, args)),
        Verb::Fit(args) => fit::run(&globals, args),
        Verb::Lint(args) => lint::run(&globals, args),
        Verb::Render(args) => render::run(&globals, args),
        Verb::Command(args) => command::run(&globals, args),
        Verb::Explain(args) => explain::run(args),
        Verb::Schema(args) => schema::run(args),
        Verb::Lock(args) => block_on(lock::run(&globals, args)),
        Verb::Doctor(args) => block_on(doctor::run(&globals, args)),
        Verb::Plan(args) => block_on(plan::run(&globals, args)),
        Verb::Apply(args) => block_on(apply::run(&globals, args)),
        Verb::Rollback(args) => block_on(rollback::run(&globals, args)),
        Verb::History(args) => block_on(history::run(&globals, args)),
        Verb::Down(args) => block_on(down::run(&globals, args)),
        Verb::Prune(args) => block_on(prune::run(&globals, args)),
        Verb::Status(args) => block_on(status::run(&globals, args)),
        Verb::Events(args) => block_on(events::run(&globals, args)),
        Verb::Ui(args) => block_on(ui::run(&globals, args)),
        Verb::Logs(args) => block_on(logs::run(&globals, args)),
        Verb::Restart(args) => block_on(operate::run(&globals, Operation::Restart, args)),
        Verb::Stop(args) => block_on(operate::run(&globals, Operation::Stop, args)),
        Verb::Start(args) => block_on(operate::run(&globals, Operation::Start, args)),
        Verb::Run(args) => block_on(run::run(&globals, args)),
        Verb::Completions(args) => completions::run(args),
        Verb::Man(args) => man::run(args),
        Verb::Inspect(args) => inspect::run(&globals, args),
    }
}

fn block_on(command: impl Future<Output = Result<Answer>>) -> Result<Answer> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(command);
    // A probe that still waits for a frozen server must not keep the process alive.
    runtime.shutdown_background();
    answer
}
