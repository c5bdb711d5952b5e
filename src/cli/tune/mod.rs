//! `fleet tune`: measures the candidates that fit on the real host, and proposes the best.

mod commentary;
mod data;
mod plot;
mod report;
mod sweep;
mod text;
mod workload;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::report::Report;
use self::sweep::{Ending, Rig, Turn, alone};
use super::consent::confirm;
use super::hosts::{self, Hosts};
use super::selection::Selection;
use super::terminal::Terminal;
use super::{Answer, Globals, fetch, load, output, proposal};
use crate::base::text::count;
use crate::check::solve;
use crate::check::solve::{Axis, NoSolution, WhatIf};
use crate::check::tune::{Brief, Goal, Lineup, MOST_COMBINATIONS};
use crate::config::survey::Survey;
use crate::deploy::{Run, Server, Trial};
use crate::estimate::Ledger;
use crate::host::probe;
use crate::ops::fit::rewrite::Rewrite;
use crate::ops::rollout;
use crate::ops::rollout::{HostChange, Session, Target};
use crate::render;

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
    goal: Goal,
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
    workload: workload::Args,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let combinations = args.vary.iter().fold(1_usize, |product, axis| product.saturating_mul(axis.0.len()));
    ensure!(
        combinations <= MOST_COMBINATIONS,
        "that is {combinations} candidates, and the limit is {MOST_COMBINATIONS}; `fleet fit --grid` shows which fit"
    );
    let selection = Selection { names: vec![args.name.clone()], ..Selection::default() };
    let hosts = Hosts::with_profiles(globals, &selection, &[])?;
    if load::show_file_problems(&hosts.fleet, &selection) {
        return Ok(Answer::No);
    }
    let target = hosts.targets_of_profiles(&selection)?.pop();
    let target = target.with_context(|| format!("the host of `{}` has `enabled: false`", args.name))?;
    tune(&hosts, &target, &args).await
}

async fn tune(hosts: &Hosts, target: &Target, args: &Args) -> Result<Answer> {
    let (session, inventory) = hosts::on(target, proposal::open(hosts, target)).await?;
    let live = inventory.map(|inventory| proposal::against_lock(hosts, target, inventory));
    let facts = probe::gather_facts(&hosts.fleet, &hosts.lock, live.into_iter().collect());
    let survey = Survey::new(&hosts.fleet, &facts);
    let server = survey.server(&args.name).context("the profile cannot be read")?;
    let subject = WhatIf::of(&survey, server).map_err(load::located)?;
    if let Some(axis) = args.vary.iter().find(|axis| subject.is_locked(axis.key())) {
        bail!("cannot vary `{}`: it is locked", axis.key());
    }
    if let Some(Err(NoSolution::Refused(cause))) = (!args.solve.is_empty()).then(|| subject.solve(&[], &args.solve)) {
        bail!("{cause}");
    }
    let load = args.workload.load(server.estimate.clone().map_err(load::located)?.ctx_per_slot)?;

    let run = rollout::new_run("tune", &hosts.fleet.folder);
    let as_written = render::server(&hosts.fleet, server).map_err(load::located)?;
    let room = proposal::room(&facts, &hosts.fleet, &target.name);
    let Some(HostChange { session, observed, .. }) = prepare(session, as_written, &room, &run, args.yes).await? else {
        return Ok(Answer::No);
    };
    let brief = Brief {
        combinations: if args.vary.is_empty() {
            Vec::new()
        } else {
            solve::combinations(&args.vary).map_err(|cause| anyhow!(cause))?
        },
        goals: &args.solve,
        prompt_tokens: workload::prompt_tokens(&load),
        port: observed.spare_port.ok_or_else(|| anyhow!("{}: it has no spare port on 127.0.0.1", target.name))?,
    };
    let mut lineup = Lineup::new(&survey, server, &subject, &brief).map_err(load::located)?;
    let mut rig = Rig { session, run, name: &args.name, load: &load, ids: BTreeMap::new() };
    hosts::on(target, rig.check(&mut lineup, &room)).await?;

    let mut trials = if args.fresh { BTreeMap::new() } else { hosts::on(target, rig.trials(0)).await? };
    note_earlier(&trials);
    let indices: Vec<usize> = rig.ids.keys().copied().filter(|index| !trials.contains_key(index)).collect();
    let mut ending = Ending::Finished;
    if !indices.is_empty() {
        let turn = Turn { indices: &indices, observed: &observed, budget: args.budget };
        let stopped = turn.announce(&args.name, &lineup);
        let question = format!("Stop {} on {} until they are measured?", stopped.join(" and "), target.name);
        if !confirm(&question, args.yes || stopped.is_empty())? {
            return Ok(Answer::No);
        }
        ending = hosts::on(target, rig.measure(&lineup, turn, &mut trials)).await?;
    }
    conclude(&Report::new((&args.name, &target.name), args.goal, &load, &lineup, &trials), ending, &survey, args)
}

/// The host, once it is at rest and has the server's models. `None` if the operator would rather not fetch them.
async fn prepare(session: Session, server: Server, room: &Ledger, run: &Run, yes: bool) -> Result<Option<HostChange>> {
    let target = session.target.clone();
    let wanted = alone(Server { is_running: true, ..server }, &target.site, room);
    let mut host = hosts::on(&target, proposal::plan_for(session, wanted, Some(run))).await?;
    let files = host.plan.downloads.len();
    if files > 0 && !confirm(&format!("Download {} to {} first?", count(files, "file"), target.name), yes)? {
        return Ok(None);
    }
    fetch::fetch(std::slice::from_mut(&mut host)).await?;
    Ok(Some(host))
}

fn note_earlier(trials: &BTreeMap<usize, Trial>) {
    if !trials.is_empty() {
        let earlier = count(trials.len(), "candidate");
        output::note(format_args!("using the results of {earlier} from the last day; `--fresh` measures again"));
    }
}

fn conclude(report: &Report, ending: Ending, survey: &Survey, args: &Args) -> Result<Answer> {
    let best = report.best().map(|row| row.candidate).filter(|best| !best.is_current());
    let rewrite = best.map(|best| Rewrite::prepare(survey, &args.name, &best.edits));
    match args.format {
        Format::Text => {
            let diff = rewrite
                .iter()
                .flatten()
                .map(|rewrite| format!("\n{}", super::rewrite::diff(rewrite)))
                .collect::<String>();
            output::print(text::render(report, output::width()) + &diff)?;
        }
        Format::Json => output::print_json(&data::json(report))?,
        Format::Csv => output::print_exact(data::csv(report))?,
    }
    match ending {
        Ending::Finished if report.not_reached() > 0 => output::note("the budget ran out"),
        Ending::Finished => {}
        Ending::CutShort(cause) => bail!("{cause}; run the same command again to resume"),
        Ending::NotRestored(cause) => {
            output::error(format_args!("{}: {cause}; `fleet status` says more", report.host));
            return Ok(Answer::No);
        }
    }
    match rewrite {
        Some(rewrite) if args.write => rewrite?.save(&Terminal::default())?,
        Some(Ok(_)) => output::note("run it again with `--write` to make this change; nothing is measured twice"),
        Some(Err(refusal)) => output::warning(format_args!("{refusal:#}")),
        None => {}
    }
    Ok(report.best().is_some().into())
}
