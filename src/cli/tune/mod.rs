mod csv;
mod plot;
mod text;

use std::time::Duration;

use anyhow::Result;

use super::{Globals, SelectionArgs, Terminal, output};
use crate::check::solve::{self, Axis};
use crate::check::tune::SpeedGoal;
use crate::ops::Answer;
use crate::ops::tune::{LoadRequest, TuneRequest, tune};

/// Measure the settings that fit on the real host, and propose the best
///
/// Candidates run in the server's place, on a private port, and whatever was serving is always started again.
/// Results are kept on the host for a day, so running it again resumes a sweep, or reports it at once.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet tune moe --budget 20m
  fleet tune moe --for prefill --write
  fleet tune moe --vary n_cpu_moe=32,34 --vary ubatch_size=1024,2048
  fleet tune moe --vary cache_type_k=f16,q8_0 --solve n_cpu_moe --format csv")]
pub struct Args {
    /// The profile
    name: String,
    /// Values to try; repeat it for every combination [default: each ubatch_size, with as much on the cards as fits]
    #[arg(long, value_name = "KEY=A,B")]
    vary: Vec<Axis>,
    /// Keys to solve for each combination, as `fit --solve` does
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    solve: Vec<solve::Goal>,
    /// What to make fastest
    #[arg(long = "for", value_enum, default_value_t)]
    goal: SpeedGoal,
    /// The longest that it may take, such as 20m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    /// Measure again what the host already has results for
    #[arg(long)]
    fresh: bool,
    /// Put the best settings in the profile
    #[arg(long)]
    write: bool,
    /// Do not ask before stopping a live server; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    load: LoadRequest,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let Args { name, vary, solve, goal, budget, fresh, load, .. } = args;
    let scope = globals.scope(&SelectionArgs { names: vec![name], ..SelectionArgs::default() });
    let request = TuneRequest { scope, vary, solve, goal, budget, fresh, load };
    let Some(tuning) = tune(&request, &Terminal::granting(args.yes)).await? else { return Ok(Answer::No) };
    match args.format {
        Format::Text => {
            let diff: String =
                tuning.rewrite.iter().flatten().map(|change| format!("\n{}", output::file_diff(change))).collect();
            output::print(text::render(&tuning.report, output::width()) + &diff)?;
        }
        Format::Json => output::print_json(&tuning.report)?,
        Format::Csv => output::print_exact(csv::render(&tuning.report)?)?,
    }
    tuning.conclude(args.write, &Terminal::default())
}
