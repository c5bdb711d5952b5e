//! `fleet plan`: compares the profiles with what really runs.

pub(super) mod propose;
mod report;
mod saved;
mod stale;

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

pub use self::report::{PlannedMemory, ProposalSummary};
pub(super) use self::saved::SavedPlan;
use super::answer::Answer;
use super::event::{Event, EventSink};
use super::hosts::Hosts;
use super::proposal::Proposal;
use super::selection::Scope;

pub struct PlanRequest {
    pub scope: Scope,
    /// Whether any change or drift makes the answer no.
    pub check: bool,
    /// Where to save the plan, for `apply --plan`.
    pub out: Option<PathBuf>,
    /// Overrule `policy.require_ancestor`.
    pub allows_stale: bool,
}

#[derive(Serialize)]
pub struct PlanReport {
    #[serde(flatten)]
    summary: ProposalSummary,
    #[serde(skip)]
    pub proposal: Proposal,
    #[serde(skip)]
    pub answer: Answer,
}

pub async fn plan(request: &PlanRequest, events: &dyn EventSink) -> Result<PlanReport> {
    let selection = &request.scope.selection;
    let hosts = Hosts::with_profiles(&request.scope, &[], events)?;
    let (proposal, _) = propose::propose(&hosts, selection, None, request.allows_stale, events).await?;
    events.emit(Event::Findings(&proposal.lint));
    let mut live = proposal.hosts.iter().flat_map(|host| &host.observed.servers);
    let has_drop_ins = live.any(|(name, live)| selection.has_name(name) && !live.drop_ins.is_empty());
    let fails_check = request.check && (!proposal.is_empty() || has_drop_ins);
    let answer = Answer::of_hosts(proposal.unreachable, !proposal.is_refused() && !fails_check);
    match &request.out {
        Some(path) if proposal.is_refused() || proposal.unreachable > 0 => {
            events.note(format!("{} was not written, since this plan cannot be applied", path.display()));
        }
        Some(path) => {
            SavedPlan::of(&hosts, selection, &proposal)?.write(path)?;
            events.note(format!("wrote {0}; `fleet apply --plan {0}` carries it out", path.display()));
        }
        None => {}
    }
    Ok(PlanReport { summary: ProposalSummary::of(&proposal), proposal, answer })
}

/// The same for a front end that changes nothing, and so uploads nothing.
pub async fn preview(scope: &Scope, events: &dyn EventSink) -> Result<ProposalSummary> {
    let hosts = Hosts { may_upload: false, ..Hosts::with_profiles(scope, &[], events)? };
    Ok(ProposalSummary::of(&propose::propose(&hosts, &scope.selection, None, false, events).await?.0))
}
