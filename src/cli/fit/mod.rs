//! `fleet fit`: memory per server, per card and in RAM, and the verdict.

mod bar;
mod bare;
mod grid;
mod quants;
mod tables;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Globals, SelectionArgs, Terminal, output};
use crate::check::solve::{Axis, Goal};
use crate::estimate::Retype;
use crate::ops::Answer;
use crate::ops::fit::{FitReport, FitRequest, MemoryReport, Searched, fit};
use crate::ops::lint::FitTableRequest;

/// Show whether servers fit their cards and RAM, and find the best settings that do
///
/// With `--card` it needs no fleet, and judges a model or a bare llama-server command line.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet fit
  fleet fit moe --set ubatch_size=2048
  fleet fit moe --solve ubatch_size,n_cpu_moe --write
  fleet fit moe --grid n_cpu_moe=30,32,34 --grid ubatch_size=512,1024,2048
  fleet fit --card 3090 --solve ctx_size -- -m model.gguf -np 1
  fleet fit hf:ggml-org/gemma-3-12b-it-GGUF --quants --card 3090 -- -c 32768
  fleet fit hf:ggml-org/gemma-3-12b-it-GGUF:Q4_K_M --card 3090 -- -c 32768")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Ask "what if": change a key in the chosen profiles. The value is YAML
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Find the best values that fit, the most important key first. `KEY=LEAST..MOST` limits one
    ///
    /// The longest ctx_size or ctx_per_slot, the most parallel or n_gpu_layers, the fewest n_cpu_moe, the largest
    /// ubatch_size, and the tensor_split that leaves the most room.
    #[arg(long, value_name = "KEY[,KEY]", value_delimiter = ',')]
    solve: Vec<Goal>,
    /// Show the free memory at each of these values; repeat it to cross keys
    #[arg(long, value_name = "KEY=A,B,C", value_parser = Axis::parse)]
    grid: Vec<Axis>,
    /// Put the solution, and any `--set`, in the profile's file. Comments and layout are kept
    #[arg(long, requires = "solve", conflicts_with_all = ["grid", "retype"])]
    write: bool,
    /// Ask what requantizing would save, such as `trunk=q4_k` or `experts=q4_k`
    #[arg(long, value_name = "PART=TYPE")]
    retype: Vec<Retype>,
    /// Judge every quantization of a repository or a folder, from their headers alone
    #[arg(long, conflicts_with_all = ["solve", "grid", "retype"])]
    quants: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// With Markdown: another checkout of the fleet, to show what a change restarts and how memory moves
    #[arg(long, value_name = "DIR")]
    base: Option<PathBuf>,
    #[command(flatten)]
    bare: Box<bare::Args>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// A table for a pull request
    Markdown,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let (format, terminal) = (args.format, Terminal::default());
    let request = request(globals, args)?;
    let report = fit(&request, &terminal)?;
    match (&report, format) {
        (_, Format::Json) => output::print_json(&report)?,
        (FitReport::Grid(report), _) => output::print(grid::render(report, &request.grid, &request.solve))?,
        (FitReport::Quants(report), _) => output::print(quants::render(report))?,
        (FitReport::Memory(report), Format::Text) => print_memory(report, &request.solve, globals.verbose > 0)?,
        (FitReport::Memory(report), Format::Markdown) => output::print_exact(report.table.as_deref().unwrap_or(""))?,
    }
    let answer = report.answer();
    if let FitReport::Memory(report) = report
        && let Some(file) = report.rewrite.transpose()?
    {
        match output::file_diff(&file) {
            diff if diff.is_empty() => {}
            diff if format == Format::Text => output::print(format_args!("\n{diff}"))?,
            diff => output::progress(diff.trim_end()),
        }
        file.save(&terminal)?;
    }
    Ok(answer)
}

fn request(globals: &Globals, args: Args) -> Result<FitRequest> {
    let Args { mut selection, set, solve, grid, write, retype, quants, format, base, bare } = args;
    let is_model_set =
        set.iter().any(|text| text.starts_with("model=")) || grid.iter().any(|axis| axis.key() == "model");
    let bare = bare.into_command(&mut selection.names, is_model_set, quants)?;
    ensure!(
        !quants || bare.is_some(),
        "`--quants` takes a repository or a folder: `fleet fit hf:OWNER/REPO --quants --card 3090`"
    );
    let scope = globals.scope(&selection);
    let is_markdown = format == Format::Markdown;
    ensure!(base.is_none() || is_markdown, "`--base` needs `--format markdown`");
    ensure!(
        !is_markdown || (bare.is_none() && solve.is_empty() && grid.is_empty() && retype.is_empty()),
        "`--format markdown` shows a fleet as it is, with no command line, `--solve`, `--grid` or `--retype`"
    );
    if bare.is_some() {
        ensure!(scope.selection.is_everything(), "`--host` and `--tag` choose profiles, and a command line has none");
        ensure!(!write, "`--write` changes a profile, and a command line has none; `fleet import` makes one");
    }
    let table = is_markdown.then_some(FitTableRequest { base });
    Ok(FitRequest { scope, bare, set, solve, grid, retype, write, table, quants })
}

fn print_memory(report: &MemoryReport, goals: &[Goal], is_verbose: bool) -> Result<()> {
    let figures = text::figures(report, output::width(), is_verbose);
    if !figures.is_empty() {
        output::print(figures + "\n")?;
    }
    match &report.searched {
        Searched::Solved { outcome: Ok(solution), .. } => {
            output::print_unfolded(text::solution(solution, report.flags.as_deref()))
        }
        Searched::Solved { outcome: Err(cause), .. } => output::print(text::no_solution(goals, cause)),
        _ => output::print(text::verdict(report)),
    }
}
