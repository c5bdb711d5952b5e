use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::apply::{self, Manner};
use super::history::{self, HostHistory};
use super::hosts::{self, Hosts};
use super::proposal::{self, Proposal};
use super::selection::Selection;
use super::{Answer, Globals, output};
use crate::deploy::plan::Wanted;
use crate::deploy::{Generation, Run, changed_paths};
use crate::host::probe;
use crate::ops::rollout;
use crate::ops::rollout::HostChange;

/// Return to an earlier generation. It is an apply like any other
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet rollback
  fleet rollback --host den --yes
  fleet rollback --to RUN")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Return to how things stood after this run of `fleet history` [default: undo the latest run]
    #[arg(long, value_name = "RUN")]
    to: Option<String>,
    #[command(flatten)]
    manner: Manner,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let hosts = Hosts::load(globals)?;
    let (histories, unreachable) = history::read(&hosts, &args.selection).await?;
    if histories.is_empty() && unreachable > 0 {
        return Ok(Answer::CouldNotRun);
    }
    let generations: Vec<&[Generation]> = histories.iter().map(|host| host.history.generations.as_slice()).collect();
    let goals: Vec<Option<Generation>> = match &args.to {
        Some(id) => after_run(&generations, id)?,
        None => before_latest(&generations, &args.selection)?,
    };

    let facts = probe::gather_facts(&hosts.fleet, &hosts.lock, BTreeMap::new());
    let run = rollout::new_run("rollback", &hosts.fleet.folder);
    // The commit that matters is the one that the restored profiles came from.
    let source = goals.iter().flatten().map(|goal| &goal.run).max_by_key(|source| source.time);
    let run = Run {
        commit: source.and_then(|source| source.commit.clone()),
        is_dirty: source.is_some_and(|source| source.is_dirty),
        ..run
    };
    let plan = async |(host, goal): (HostHistory, Generation)| {
        let target = host.session.target.clone();
        let wanted = Wanted {
            site: target.site.clone(),
            servers: goal.servers.clone().into_iter().filter(|(name, _)| args.selection.has_name(name)).collect(),
            boot_unit: goal.boot_unit.clone(),
            prunes: args.selection.names.is_empty(),
            room: proposal::room(&facts, &hosts.fleet, &target.name),
            overrules_fit: false,
        };
        hosts::on(&target, proposal::plan_for(host.session, wanted, Some(&run)))
            .await
            .map(|change| with_warnings(change, &goal))
    };
    let returning = histories.into_iter().zip(goals).filter_map(|(host, goal)| Some((host, goal?)));
    let (planned, unplanned) = hosts::reached(rollout::for_each(returning, plan).await);
    let proposal = Proposal { hosts: planned, unreachable: unreachable + unplanned, ..Proposal::default() };
    let has_changes = !proposal.is_empty();
    let answer = apply::carry_out(proposal, &run, &args.manner).await?;
    if answer == Answer::Yes && has_changes {
        output::note("the profiles are as they were, so the next apply brings their settings back");
    }
    Ok(answer)
}

/// For each host, its generation from before the latest run; `None` where that run changed nothing.
fn before_latest(hosts: &[&[Generation]], selection: &Selection) -> Result<Vec<Option<Generation>>> {
    let steps = |generations: &[Generation]| -> Vec<(Generation, Run)> {
        let empty = |first: &Generation| Generation { servers: BTreeMap::new(), ..first.clone() };
        let start =
            generations.first().filter(|first| first.number == 1).map(|first| (empty(first), first.run.clone()));
        let differs = |pair: &&[Generation]| {
            selection.names.is_empty()
                || selection.names.iter().any(|name| pair[0].servers.get(name) != pair[1].servers.get(name))
        };
        let later = generations.windows(2).filter(differs).map(|pair| (pair[0].clone(), pair[1].run.clone()));
        start.into_iter().chain(later).collect()
    };
    let last_steps: Vec<Option<(Generation, Run)>> = hosts.iter().map(|generations| steps(generations).pop()).collect();
    let latest = last_steps
        .iter()
        .flatten()
        .map(|(_, run)| run)
        .max_by_key(|run| (run.time, &run.id))
        .context("nothing is deployed")?
        .clone();
    let goals: Vec<_> = last_steps
        .into_iter()
        .map(|step| step.filter(|(_, run)| run.id == latest.id).map(|(before, _)| before))
        .collect();
    if !goals.iter().flatten().any(|goal| goal.servers.keys().any(|name| selection.has_name(name))) {
        bail!(
            "there is no earlier generation to return to, since run {} was the first; `fleet down` removes servers",
            latest.id
        );
    }
    Ok(goals)
}

/// For each host, the generation that was in force once the run had ended; `None` where there was none yet.
fn after_run(hosts: &[&[Generation]], id: &str) -> Result<Vec<Option<Generation>>> {
    let mut runs = hosts.iter().copied().flatten().map(|generation| &generation.run);
    let run = runs
        .find(|run| run.id == id)
        .with_context(|| format!("no host has a generation from run `{id}`; `fleet history` lists them"))?;
    let goal = |generations: &&[Generation]| {
        let own = generations.iter().find(|generation| generation.run.id == id);
        own.or_else(|| generations.iter().rfind(|generation| generation.run.id < run.id)).cloned()
    };
    Ok(hosts.iter().map(goal).collect())
}

fn with_warnings(mut change: HostChange, goal: &Generation) -> HostChange {
    for (name, now) in &change.observed.wanted_stamps {
        // A download is known by its checksum, even when it has been fetched again.
        let downloads = goal.servers.get(name).map_or(&[][..], |server| &server.downloads);
        let changed = goal.stamps.get(name).into_iter().flat_map(|then| changed_paths(then, now));
        let changed = changed.filter(|path| downloads.iter().all(|download| download.path != **path));
        change
            .plan
            .warnings
            .extend(changed.map(|path| {
                format!("{path} is no longer the file that {name} ran with in generation {}", goal.number)
            }));
    }
    change
}
