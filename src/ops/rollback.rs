//! `fleet rollback`: an apply of an earlier generation.

use anyhow::{Result, ensure};

use super::answer::Answer;
use super::apply::{self, ApplyReport, ApplyRequest};
use super::event::EventSink;
use super::hosts::{self, Hosts};
use super::link::{self, Session};
use super::proposal::Proposal;
use super::{change, git, history};
use crate::deploy::plan::Wanted;
use crate::deploy::{Generation, rollback};

pub struct RollbackRequest {
    /// The run to return to. Without one, the latest run is undone.
    pub to: Option<String>,
    pub apply: ApplyRequest,
}

/// `None` if the operator would rather not.
pub async fn rollback(request: &RollbackRequest, events: &dyn EventSink) -> Result<Option<ApplyReport>> {
    let selection = &request.apply.scope.selection;
    let hosts = Hosts::load(&request.apply.scope, events)?;
    let (read, unreachable) = history::read(&hosts, selection, events).await?;
    ensure!(!read.is_empty() || unreachable == 0, "no host answered, so nothing was changed");
    let histories: Vec<&[Generation]> = read.iter().map(|(_, history)| history.generations.as_slice()).collect();
    let goals = match &request.to {
        Some(id) => rollback::after_run(&histories, id)?,
        None => rollback::before_latest(&histories, &selection.names)?,
    };

    // The commit that matters is the one that the restored profiles came from.
    let source = goals.iter().flatten().map(|goal| &goal.run).max_by_key(|source| source.time);
    let mut run = git::new_run("rollback", &hosts.fleet.folder);
    (run.commit, run.is_dirty) = source.map_or((None, false), |source| (source.commit.clone(), source.is_dirty));

    let facts = hosts.locked_facts();
    let plan_one = async |(mut session, goal): (Session, Generation)| {
        let target = session.target.clone();
        let mut wanted = Wanted::only(goal.servers.clone(), &target.site, &facts.empty_ledger(&target.name));
        wanted.servers.retain(|name, _| selection.has_name(name));
        (wanted.boot_unit, wanted.prunes) = (goal.boot_unit.clone(), selection.names.is_empty());
        wanted.returns_to = Some(goal.number);
        let mut planned = hosts::on(&target, change::plan_for(&mut session, wanted, Some(&run), events)).await?;
        planned.plan.warnings.extend(rollback::replaced_files(&goal, &planned.observed));
        Ok((planned, session))
    };
    let returning = read.into_iter().zip(goals).filter_map(|((session, _), goal)| Some((session, goal?)));
    let (planned, unplanned) = hosts::reached(link::for_each(returning, plan_one).await, events);
    let (plans, sessions) = planned.into_iter().unzip();
    let proposal = Proposal { hosts: plans, unreachable: unreachable + unplanned, ..Proposal::default() };

    let report = apply::carry_out(&proposal, sessions, &run, &request.apply, events).await?;
    if !proposal.is_empty() && report.as_ref().is_some_and(|report| report.answer == Answer::Yes) {
        events.note("the profiles are as they were, so the next apply brings their settings back".into());
    }
    Ok(report)
}
