//! The command line: a file for each command, which gathers, calls and prints.

mod command;
mod fit;
mod inspect;
mod lint;
mod load;
mod output;
mod render;
mod schema;
mod selection;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};

#[derive(Parser)]
#[command(name = "fleet", version, about = "Check, fit and deploy llama-server from YAML profiles")]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// The folder that holds fleet.yaml [default: ./fleet or ., here or in a parent]
    #[arg(long, global = true, env = "FLEET_DIR", value_name = "DIR")]
    fleet: Option<PathBuf>,
    /// Show more; twice or more for debug logs, which RUST_LOG also controls
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Verb {
    Lint(lint::Args),
    Fit(fit::Args),
    Render(render::Args),
    Command(command::Args),
    Inspect(inspect::Args),
    Schema(schema::Args),
}

/// What a command found, as its exit status. A command that returns an error could not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    Yes = 0,
    No = 1,
    CouldNotRun = 2,
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Answer {
        if yes { Answer::Yes } else { Answer::No }
    }
}

pub fn main() -> ExitCode {
    let Cli { globals, verb } = Cli::parse();
    output::start_logging(globals.verbose);
    let result = match verb {
        Verb::Fit(args) => fit::run(&globals, args),
        Verb::Lint(args) => lint::run(&globals, args),
        Verb::Render(args) => render::run(&globals, args),
        Verb::Command(args) => command::run(&globals, args),
        Verb::Schema(args) => schema::run(args),
        Verb::Inspect(args) => inspect::run(&globals, args),
    };
    let answer = result.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        Answer::CouldNotRun
    });
    ExitCode::from(answer as u8)
}
