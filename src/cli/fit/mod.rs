//! `fleet fit`: memory per server, per card and in RAM, and the verdict.

mod bar;
mod bare;
mod files;
mod fleet;
mod grid;
pub(super) mod json;
mod report;
mod retype;
mod solve;
mod tables;
mod target;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use report::{Report, Unknown};
use retype::Retype;
use target::Target;

use super::selection::Selection;
use super::terminal::Terminal;
use super::{Answer, Globals, lint, load, output};
use crate::check::solve::{Axis, Goal};
use crate::config::edit::Edit;
use crate::config::survey::Survey;
use crate::ops::fit::rewrite::Rewrite;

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
  fleet fit hf:ggml-org/gemma-3-12b-it-GGUF:Q4_K_M --card 3090 -- -c 32768")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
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
    #[arg(long, value_name = "KEY=A,B,C")]
    grid: Vec<Axis>,
    /// Put the solution, and any `--set`, in the profile's file. Comments and layout are kept
    #[arg(long, requires = "solve", conflicts_with_all = ["grid", "retype"])]
    write: bool,
    /// Ask what requantizing would save, such as `trunk=q4_k` or `experts=q4_k`
    #[arg(long, value_name = "PART=TYPE")]
    retype: Vec<Retype>,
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

impl Args {
    fn searches(&self) -> bool {
        !self.solve.is_empty() || !self.grid.is_empty()
    }

    fn set_as_edits(&self) -> Result<Vec<Edit>> {
        let edit = |text: &String| Edit::parse_assignment(text).map_err(|cause| anyhow!("`--set {text}`: {cause}"));
        self.set.iter().map(edit).collect()
    }
}

pub fn run(globals: &Globals, mut args: Args) -> Result<Answer> {
    args.bare.take_model(&mut args.selection.names)?;
    let is_markdown = args.format == Format::Markdown;
    ensure!(args.base.is_none() || is_markdown, "`--base` needs `--format markdown`");
    ensure!(
        !is_markdown || !(args.bare.is_given() || args.searches() || !args.retype.is_empty()),
        "`--format markdown` shows a fleet as it is, with no command line, `--solve`, `--grid` or `--retype`"
    );
    if !args.bare.is_given() {
        return of_fleet(globals, &args);
    }
    ensure!(args.selection.is_everything(), "`--host` and `--tag` choose profiles, and a command line has none");
    ensure!(!args.write, "`--write` changes a profile, and a command line has none; `fleet import` makes one");
    bare::with_target(&args.bare, &args.retype, args.set_as_edits()?, |target| match args.searches() {
        true => search(globals, &args, target, |_| Ok(())),
        false => show(globals, &args, &bare::report(target)?),
    })
}

fn of_fleet(globals: &Globals, args: &Args) -> Result<Answer> {
    let load::Loaded { fleet, facts } = load::offline(globals, &args.selection, &args.set)?;
    if load::show_file_problems(&fleet, &args.selection) {
        let unknown = Unknown { name: "the fleet".into(), reason: "its files have errors".into() };
        return show(globals, args, &Report { hosts: Vec::new(), unknown: vec![unknown] });
    }
    let survey = Survey::new(&fleet, &facts);
    if args.format == Format::Markdown {
        output::print_exact(lint::fit_table(&survey, &args.selection, args.base.as_deref())?)?;
    }
    let server = args.searches().then(|| fleet::only_server(&survey, &args.selection)).transpose()?;
    let Some(server) = server.filter(|server| fleet::can_be_judged(&survey, server)) else {
        return show(globals, args, &fleet::report(&survey, &args.selection, &args.retype));
    };
    let set = args.write.then(|| args.set_as_edits()).transpose();
    let set = set.context("`--write` saves only llama-server's own settings; put any other in the profile first")?;
    let write = |solution: &[Edit]| {
        let Some(set) = &set else { return Ok(()) };
        let rewrite = Rewrite::prepare(&survey, server.name(), &[set, solution].concat())?;
        match super::rewrite::diff(&rewrite) {
            diff if diff.is_empty() => {}
            diff if args.format == Format::Text => output::print(format_args!("\n{diff}"))?,
            diff => output::progress(diff.trim_end()),
        }
        rewrite.save(&Terminal::default())
    };
    fleet::with_target(&survey, server, &args.retype, |target| search(globals, args, &target, write))
}

fn search(globals: &Globals, args: &Args, target: &Target, keep: impl Fn(&[Edit]) -> Result<()>) -> Result<Answer> {
    if !args.grid.is_empty() {
        return grid::run(target, &args.grid, &args.solve, args.format).map(Answer::from);
    }
    match solve::run(globals, target, &args.solve, args.format)? {
        Some(solution) => keep(&solution).map(|()| Answer::Yes),
        None => Ok(Answer::No),
    }
}

/// A search comes here only when facts are missing.
fn show(globals: &Globals, args: &Args, report: &Report) -> Result<Answer> {
    match args.format {
        Format::Text => output::print(text::render(report, output::width(), globals.verbose > 0))?,
        Format::Json => {
            let mut object = json::render(report);
            if !args.solve.is_empty() {
                object["solution"] = serde_json::Value::Null;
            }
            output::print_json(&object)?;
        }
        Format::Markdown => {}
    }
    Ok(report.fits().filter(|_| !args.searches()).map_or(Answer::CouldNotRun, Answer::from))
}
