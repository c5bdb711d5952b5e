//! `fleet tune`: measures the candidates that fit on the real host, and proposes the best.

mod json;
mod report;
mod sweep;
mod workload;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::report::{CandidateResult, CandidateRow, TuneReport};
use self::sweep::{HostSweep, SweepEnd};
pub use self::workload::LoadRequest;
use super::fit::rewrite::Rewrite;
use super::hosts::Hosts;
use super::link::{Session, Target};
use super::plan::propose;
use super::{Answer, Event, EventSink, Scope, change, git, hosts, load};
use crate::base::count;
use crate::check::solve::{self, Axis, Goal, NoSolution, WhatIf};
use crate::check::tune::{self, CandidateSpec, Candidates, MOST_COMBINATIONS, SpeedGoal};
use crate::config::facts::Inventory;
use crate::config::{Profile, Survey};
use crate::deploy::plan::Wanted;
use crate::deploy::{self, Request};
use crate::host::probe;
use crate::render;

pub struct TuneRequest {
    /// It names one profile.
    pub scope: Scope,
    pub vary: Vec<Axis>,
    pub solve: Vec<Goal>,
    pub goal: SpeedGoal,
    pub budget: Option<Duration>,
    /// Measure again what the host already has results for.
    pub fresh: bool,
    pub load: LoadRequest,
}

/// A report, and what is left to do once it has been shown.
pub struct Tuning {
    pub report: TuneReport,
    /// The change that the best candidate makes to the profile's file, or why it cannot be made.
    pub rewrite: Option<Result<Rewrite>>,
    end: SweepEnd,
}

/// `None` if the profile has errors, or the operator would rather not.
pub async fn tune(request: &TuneRequest, events: &dyn EventSink) -> Result<Option<Tuning>> {
    let combinations = request.vary.iter().fold(1_usize, |product, axis| product.saturating_mul(axis.0.len()));
    ensure!(
        combinations <= MOST_COMBINATIONS,
        "that is {combinations} candidates, and the limit is {MOST_COMBINATIONS}; `fleet fit --grid` shows which fit"
    );
    let selection = &request.scope.selection;
    let [name] = selection.names.as_slice() else { bail!("name one profile") };
    let hosts = Hosts::with_profiles(&request.scope, &[], events)?;
    if load::report_file_problems(&hosts.fleet, selection, events) {
        return Ok(None);
    }
    let target = hosts.targets_of_profiles(selection)?.pop();
    let target = target.with_context(|| format!("the host of `{name}` has `enabled: false`"))?;
    tune_on(&hosts, &target, name, request, events).await
}

async fn tune_on(
    hosts: &Hosts,
    target: &Target,
    name: &str,
    request: &TuneRequest,
    events: &dyn EventSink,
) -> Result<Option<Tuning>> {
    let host = &target.name;
    let varied = solve::combinations(&request.vary).map_err(|cause| anyhow!(cause))?;
    let (mut session, mut inventory) = hosts::on(target, propose::open(hosts, target, events)).await?;
    if let Some((inventory, profile)) = inventory.as_mut().zip(hosts.profiles_on(target).find(|it| it.name == name)) {
        let variants = Vec::from_iter(varied.iter().map(|edits| profile.edited(edits, None)));
        hosts::on(target, read_other_models(hosts, &mut session, &variants, inventory)).await?;
    }
    let live = inventory.map(|found| (host.clone(), found)).into_iter().collect();
    let facts = probe::gather_facts(&hosts.fleet, &hosts.lock, live);
    let survey = Survey::new(&hosts.fleet, &facts);
    let server = survey.server(name).context("the profile cannot be read")?;
    let what_if = WhatIf::of(&survey, server).map_err(load::located)?;
    if let Some(axis) = request.vary.iter().find(|axis| what_if.is_locked(axis.key())) {
        bail!("cannot vary `{}`: it is locked", axis.key());
    }
    if let Some(Err(NoSolution::Refused(cause))) =
        (!request.solve.is_empty()).then(|| what_if.solve(&[], &request.solve))
    {
        bail!("{cause}");
    }
    let load = request.load.load(server.estimate.clone().map_err(load::located)?.ctx_per_slot)?;

    // The host must be at rest, and have the server's models.
    let run = git::new_run("tune", &hosts.fleet.folder);
    let mut as_written = render::server(&hosts.fleet, server).map_err(load::located)?;
    as_written.is_running = true;
    let wanted = Wanted::only([(name.into(), as_written)].into(), &target.site, &facts.empty_ledger(host));
    let planned = hosts::on(target, change::plan_for(&mut session, wanted, Some(&run), events)).await?;
    let files = planned.plan.downloads.len();
    if files > 0 && !events.confirm(&format!("Download {} to {host} first?", count(files, "file")))? {
        return Ok(None);
    }
    hosts::on(target, change::fetch(&mut session, &planned, events)).await?;

    let spec = CandidateSpec {
        combinations: if request.vary.is_empty() { Vec::new() } else { varied },
        goals: &request.solve,
        prompt_tokens: workload::prompt_tokens(&load),
        port: planned.observed.spare_port.with_context(|| format!("{host}: it has no spare port on 127.0.0.1"))?,
    };
    let candidates = Candidates::new(&what_if, &spec).map_err(load::located)?;
    let (ids, trials) = (BTreeMap::new(), BTreeMap::new());
    let mut sweep = HostSweep { session, planned: &planned, run, name, load: &load, candidates, ids, trials };
    hosts::on(target, sweep.check()).await?;
    if !request.fresh {
        hosts::on(target, sweep.collect_trials(0)).await?;
    }
    if !sweep.trials.is_empty() {
        let earlier = count(sweep.trials.len(), "candidate");
        events.note(format!("using the results of {earlier} from the last day; `--fresh` measures again"));
    }
    let end = if sweep.unmeasured().is_empty() {
        SweepEnd::Finished
    } else if may_measure(&sweep, events)? {
        hosts::on(target, sweep.measure(request.budget, events)).await?
    } else {
        return Ok(None);
    };

    let report = TuneReport::new(sweep, request.goal);
    let best = report.best().map(|row| &row.candidate).filter(|best| !best.is_current());
    Ok(Some(Tuning { rewrite: best.map(|best| Rewrite::prepare(&survey, name, &best.edits)), report, end }))
}

/// A candidate may name a model on the host that no profile does.
async fn read_other_models(
    hosts: &Hosts,
    session: &mut Session,
    variants: &[Profile],
    inventory: &mut Inventory,
) -> Result<()> {
    let mut query = deploy::query_for(&hosts.fleet, &session.target.site, variants, Some(&inventory.facts));
    query.runtimes.clear();
    query.models.retain(|name, _| !inventory.facts.models.contains_key(name));
    let names = Vec::from_iter(query.models.keys().cloned());
    if !names.is_empty() {
        let found: Inventory = session.ask(&Request::Inventory(query)).await?;
        names.iter().for_each(|name| inventory.copy_from(&found, name));
    }
    Ok(())
}

/// Says what will be tried, and asks if anything has to be stopped for it.
fn may_measure(sweep: &HostSweep, events: &dyn EventSink) -> Result<bool> {
    let (Candidates { keys, list, .. }, observed) = (&sweep.candidates, &sweep.planned.observed);
    let listed = sweep.unmeasured().into_iter().map(|index| (tune::label(index), list[index].settings(keys)));
    events.emit(Event::WillMeasure(&Vec::from_iter(listed)));
    let live = observed.is_up(sweep.name).then_some(sweep.name);
    let stopped: Vec<&str> = live.into_iter().chain(observed.replaceable.iter().map(String::as_str)).collect();
    let question = format!("Stop {} on {} until they are measured?", stopped.join(" and "), sweep.planned.host);
    Ok(stopped.is_empty() || events.confirm(&question)?)
}

impl Tuning {
    /// Says how the sweep ended and, if it `writes`, puts the best settings in the profile.
    pub fn conclude(self, writes: bool, events: &dyn EventSink) -> Result<Answer> {
        match self.end {
            SweepEnd::Finished if self.report.not_reached() > 0 => events.note("the budget ran out".into()),
            SweepEnd::Finished => {}
            SweepEnd::CutShort(cause) => bail!("{cause}; run the same command again to resume"),
            SweepEnd::NotRestored(cause) => {
                events.error(format!("{}: {cause}; `fleet status` says more", self.report.host));
                return Ok(Answer::No);
            }
        }
        match self.rewrite {
            Some(rewrite) if writes => rewrite?.save(events)?,
            Some(Ok(_)) => {
                events.note("run it again with `--write` to make this change; nothing is measured twice".into())
            }
            Some(Err(refusal)) => events.warning(format!("{refusal:#}")),
            None => {}
        }
        Ok(self.report.best().is_some().into())
    }
}
