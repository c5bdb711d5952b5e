//! `fleet apply`: makes the hosts run the profiles. It works, or everything is put back.

mod answers;
mod outcome;
mod rollout;

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use self::answers::HeardProbes;
pub use self::outcome::{HostOutcome, HostResult};
use self::rollout::{Participant, Rollout};
use super::answer::Answer;
use super::event::{Event, EventSink};
use super::git;
use super::hosts::Hosts;
use super::link::Session;
use super::plan::{ProposalSummary, SavedPlan, propose};
use super::proposal::Proposal;
use super::selection::Scope;
use crate::deploy::Run;

pub struct ApplyRequest {
    pub scope: Scope,
    /// Hosts to change at once, after the first has worked.
    pub parallel: usize,
    /// Leave out the hosts that are in trouble, and change the others.
    pub keep_going: bool,
    /// Go on although a failure could not be undone exactly.
    pub no_undo: bool,
    /// Overrule `policy.require_ancestor`.
    pub allows_stale: bool,
    /// What `plan --out` wrote. It gives the selection, and nothing else is applied.
    pub plan: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct ApplyReport {
    #[serde(flatten)]
    summary: ProposalSummary,
    pub run: String,
    ok: bool,
    pub hosts: Vec<HostResult>,
    #[serde(skip)]
    pub answer: Answer,
}

/// `None` if the operator would rather not.
pub async fn apply(request: &ApplyRequest, events: &dyn EventSink) -> Result<Option<ApplyReport>> {
    let saved = request.plan.as_deref().map(SavedPlan::read).transpose()?;
    let selection = saved.as_ref().map_or(&request.scope.selection, |saved| &saved.selection);
    let scope = Scope { selection: selection.clone(), ..request.scope.clone() };
    let hosts = Hosts::with_profiles(&scope, &[], events)?;
    let run = git::new_run(Run::APPLY, &hosts.fleet.folder);
    let (mut proposal, sessions) =
        propose::propose(&hosts, selection, Some(&run), request.allows_stale, events).await?;
    if let Some(saved) = &saved {
        proposal.unreviewed = saved.differences(&SavedPlan::of(&hosts, selection, &proposal)?);
    }
    let answers = HeardProbes::new(events);
    let report = carry_out(&proposal, sessions, &run, request, &answers).await;
    answers.keep(&hosts, &proposal);
    report
}

/// Shows a proposal, asks, and rolls it out. There is a session for each of its hosts, in order.
pub(super) async fn carry_out(
    proposal: &Proposal,
    sessions: Vec<Session>,
    run: &Run,
    request: &ApplyRequest,
    events: &dyn EventSink,
) -> Result<Option<ApplyReport>> {
    events.emit(Event::Findings(&proposal.lint));
    events.emit(Event::Proposed(proposal));
    let may_begin = may_begin(proposal, request, events);
    let mut participants = Vec::new();
    for (planned, session) in proposal.hosts.iter().zip(sessions) {
        if may_begin && !planned.plan.is_empty() && planned.plan.obstacles.is_empty() {
            participants.push(Participant::new(planned, session));
        }
    }
    if !participants.is_empty() && !events.confirm("Apply this?")? {
        return Ok(None);
    }

    // Runs are put in order by their times, and a host's clock is more to be trusted than a laptop's.
    let hosts_time = participants.iter().map(Participant::time).max();
    let run = &Run { time: hosts_time.unwrap_or(run.time), ..run.clone() };
    let ApplyRequest { parallel, keep_going, .. } = *request;
    let rollout = Rollout { run, parallel, keep_going, moves: &proposal.moves, probes: &proposal.probes, events };
    rollout.fetch(&mut participants).await;
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => {
            bail!("interrupted; a host that has begun finishes or undoes its change alone, and `fleet plan` shows what is left")
        }
        () = rollout.change(&mut participants) => {}
    }

    let hosts: Vec<HostResult> = participants.into_iter().map(|host| host.result).collect();
    let as_proposed = Answer::of_hosts(proposal.unreachable, may_begin && !proposal.is_refused());
    let answer = hosts.iter().map(|host| host.outcome.answer()).fold(as_proposed, Answer::max);
    let summary = ProposalSummary::of(proposal);
    Ok(Some(ApplyReport { summary, run: run.id.clone(), ok: answer == Answer::Yes, hosts, answer }))
}

/// Says why not, where the proposal itself does not show it.
fn may_begin(proposal: &Proposal, request: &ApplyRequest, events: &dyn EventSink) -> bool {
    if proposal.lint.has_errors() || !proposal.unreviewed.is_empty() || (proposal.is_refused() && !request.keep_going) {
        false
    } else if proposal.unreachable > 0 && !request.keep_going {
        events.error("nothing was changed; `--keep-going` or `--host` would change the other hosts".into());
        false
    } else if !request.no_undo && proposal.hosts.iter().any(|host| !host.plan.no_way_back.is_empty()) {
        events.error("there is no way back if this fails, so nothing was changed; pass `--no-undo` to go on".into());
        false
    } else {
        true
    }
}
