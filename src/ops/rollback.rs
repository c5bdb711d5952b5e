//! `fleet rollback`: an apply of an earlier generation.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::answer::Answer;
use super::apply::{self, ApplyReport, ApplyRequest};
use super::event::EventSink;
use super::hosts::{self, Hosts};
use super::link::{self, Session};
use super::proposal::Proposal;
use super::{Selection, change, git, history, moves, twins};
use crate::deploy::plan::{HostPlan, Wanted};
use crate::deploy::rollback::{self, Return};
use crate::deploy::{Generation, Obstacle, Run};

pub struct RollbackRequest {
    /// The run to return to. Without one, the latest run is undone.
    pub to: Option<String>,
    pub apply: ApplyRequest,
}

/// `None` if the operator would rather not.
pub async fn rollback(request: &RollbackRequest, events: &dyn EventSink) -> Result<Option<ApplyReport>> {
    let selection = &request.apply.scope.selection;
    let hosts = Hosts::load(&request.apply.scope, events)?;
    let (mut read, unanswered) = history::read(&hosts, selection, events).await?;
    ensure!(!read.is_empty() || unanswered == 0, "no host answered, so nothing was changed");
    let unreachable = unanswered + twins::refuse(&mut read, |(session, _)| session, events);
    let (sessions, histories): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    let histories: Vec<&[Generation]> = histories.iter().map(|history| history.generations.as_slice()).collect();
    let returns = match &request.to {
        Some(id) => rollback::after_run(&histories, id, &selection.names)?,
        None => rollback::before_latest(&histories, &selection.names)?,
    };
    let mut run = git::new_run(Run::ROLLBACK, &hosts.fleet.folder);
    let source = source_of(&histories, &returns, selection);
    (run.commit, run.is_dirty) = source.map_or((None, false), |source| (source.commit.clone(), source.is_dirty));

    let mut returning = Vec::new();
    for ((session, history), found) in sessions.into_iter().zip(histories).zip(&returns) {
        let host = &session.target.name;
        match found {
            Return::Nowhere => {}
            Return::NotYetDeployed => events.warning(format!(
                "{host} had no servers yet after that run, and is left as it is; `fleet down --host {host}` removes them"
            )),
            Return::To(goal) => returning.push((session, history, Some(goal.as_ref()))),
            Return::Forgotten => returning.push((session, history, None)),
        }
    }
    let facts = hosts.locked_facts();
    let plan_one = async |(mut session, history, goal): (Session, &[Generation], Option<&Generation>)| {
        let target = session.target.clone();
        let mut wanted = Wanted::only(BTreeMap::new(), &target.site, &facts.empty_ledger(&target.name));
        wanted.boot_unit = goal.or(history.last()).and_then(|generation| generation.boot_unit.clone());
        // Whoever is told now should hear how the rollback went.
        wanted.notify = history.last().and_then(|generation| generation.notify.clone());
        if let Some(goal) = goal {
            (wanted.servers, wanted.prunes) = (goal.servers.clone(), selection.names.is_empty());
            wanted.servers.retain(|name, _| selection.has_name(name));
            wanted.gateway.clone_from(&goal.gateway);
            wanted.returns_to = Some(goal.number);
        }
        let mut planned = hosts::on(&target, change::plan_for(&mut session, wanted, Some(&run), events)).await?;
        remark(&mut planned, history, goal, selection);
        Ok((planned, session))
    };
    let (planned, unplanned) = hosts::reached(link::for_each(returning, plan_one).await, events);
    let (mut plans, sessions): (Vec<HostPlan>, _) = planned.into_iter().unzip();
    let homes = Vec::from_iter(plans.iter().flat_map(started_by));
    let moves = moves::find(&mut plans, &homes.iter().map(|(name, host)| (name.as_str(), host.as_str())).collect());
    let proposal = Proposal { hosts: plans, moves, unreachable: unreachable + unplanned, ..Proposal::default() };

    let report = apply::carry_out(&proposal, sessions, &run, &request.apply, events).await?;
    if !proposal.is_empty() && report.as_ref().is_some_and(|report| report.answer == Answer::Yes) {
        events.note("the profiles are as they were, so the next apply brings their settings back".into());
    }
    Ok(report)
}

/// The run whose commit the hosts will then run: that of the restored profiles, unless newer ones stay beside them.
fn source_of<'a>(histories: &[&'a [Generation]], returns: &'a [Return], selection: &Selection) -> Option<&'a Run> {
    let mut sources = Vec::new();
    for (history, found) in histories.iter().zip(returns) {
        if let Return::To(goal) = found {
            sources.extend(if selection.names.is_empty() { Some(goal.as_ref()) } else { history.last() });
        }
    }
    let recency = rollback::recency(histories);
    sources.into_iter().map(|generation| &generation.run).min_by_key(|run| recency[run.id.as_str()])
}

/// Without a goal, the host has forgotten the generation to return to.
fn remark(planned: &mut HostPlan, history: &[Generation], goal: Option<&Generation>, selection: &Selection) {
    let HostPlan { plan, observed, .. } = planned;
    let Some(goal) = goal else {
        let after_a_gap = history.array_windows().rfind(|[before, after]| before.number + 1 != after.number);
        let oldest = after_a_gap.map(|[_, after]| after).or(history.first()).map_or(0, |oldest| oldest.number);
        let message = format!("its history starts at generation {oldest}, and does not reach so far back");
        let help = "choose a later run, leave this host out with `--host` or `--keep-going`, or apply the old commit";
        return plan.obstacles.push(Obstacle::new(None, message, help));
    };
    plan.warnings.extend(rollback::replaced_files(goal, observed));
    if let Some(undone) = rollback::undone_rollback(history, goal, &selection.names).filter(|_| !plan.is_empty()) {
        plan.warnings.push(format!(
            "this undoes {undone}, and brings back what that took away; `fleet rollback --to RUN` goes further back"
        ));
    }
}

/// Each server that the plan starts, with its host.
fn started_by(planned: &HostPlan) -> impl Iterator<Item = (String, String)> {
    let started = planned.plan.changes.iter().filter(|change| change.starts);
    started.map(|change| (change.name.clone(), planned.host.clone()))
}
