//! `fleet restart`, `stop` and `start`: changes to processes that leave the generation as it is.

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::answer::Answer;
use super::event::{Event, EventSink};
use super::hosts::{self, Hosts, Visit};
use super::selection::{Scope, Selection};
use super::{change, git};
use crate::deploy::plan::{Operation, Plan, Planner};
use crate::deploy::{Obstacle, Run};

pub struct OperateRequest {
    pub scope: Scope,
    pub operation: Operation,
    /// Go on although a server that fails could not be brought back.
    pub no_undo: bool,
}

#[derive(Serialize)]
pub struct OperateReport {
    ok: bool,
    /// Those that it was done to.
    pub instances: Vec<ServerOnHost>,
    #[serde(skip)]
    pub answer: Answer,
}

#[derive(Serialize)]
pub struct ServerOnHost {
    pub host: String,
    pub name: String,
}

pub async fn operate(request: &OperateRequest, events: &dyn EventSink) -> Result<OperateReport> {
    let (selection, operation) = (&request.scope.selection, request.operation);
    ensure!(!selection.is_everything(), "name the servers, or give `--host` or `--tag`");
    let hosts = Hosts::load(&request.scope, events)?;
    let (mut visits, unreachable) = hosts.visit(selection, events).await?;
    let run = git::new_run(operation.command(), &hosts.fleet.folder);
    let (facts, mut planned, mut has_worked) = (hosts.locked_facts(), Vec::new(), true);
    for visit in &mut visits {
        let target = visit.session.target.clone();
        let names = hosts::on(&target, prepare(visit, operation, selection, &run, events)).await?;
        let plan = operation.plan(&names, &visit.observed, &target.site, &facts.empty_ledger(&target.name));
        plan.warnings.iter().for_each(|warning| events.warning(format!("{}: {warning}", target.name)));
        has_worked &= may_begin(&target.name, &plan, request, events);
        planned.push((names, plan));
    }
    if !has_worked {
        return Ok(OperateReport { ok: false, instances: Vec::new(), answer: Answer::of_hosts(unreachable, false) });
    }

    events.emit(Event::Changing(&Vec::from_iter(visits.iter().map(Visit::host))));
    let mut instances = Vec::new();
    // One host at a time, so that replicas are never all down.
    for (visit, (names, plan)) in visits.iter_mut().zip(planned) {
        let target = visit.session.target.clone();
        let transaction =
            Planner { site: &target.site, run: &run, observed: &visit.observed }.operate(operation, &names, &plan);
        has_worked = change::transact(&mut visit.session, &transaction, events).await?;
        if !has_worked {
            break;
        }
        instances.extend(names.into_iter().map(|name| ServerOnHost { host: target.name.clone(), name }));
    }
    let answer = Answer::of_hosts(unreachable, has_worked);
    Ok(OperateReport { ok: answer == Answer::Yes, instances, answer })
}

/// Says why not.
fn may_begin(host: &str, plan: &Plan, request: &OperateRequest, events: &dyn EventSink) -> bool {
    for Obstacle { server, message, help } in &plan.obstacles {
        let subject = server.as_ref().map_or(host.into(), |name| format!("{name} on {host}"));
        events.error(format!("{subject} could not start, so nothing was changed: {message}; {help}"));
    }
    let lacks_way_back = !request.no_undo && !plan.no_way_back.is_empty();
    if lacks_way_back && plan.obstacles.is_empty() {
        events.error(format!(
            "{host}: {} changed since the running servers started, so there is no way back if this fails, and nothing \
             was changed; `fleet plan` checks the new files, and `--no-undo` goes on",
            plan.no_way_back.join(", ")
        ));
    }
    plan.obstacles.is_empty() && !lacks_way_back
}

/// The servers to act on. One that cannot be is an error if it was named, and is otherwise passed over.
async fn prepare(
    visit: &mut Visit,
    operation: Operation,
    selection: &Selection,
    run: &Run,
    events: &dyn EventSink,
) -> Result<Vec<String>> {
    let mut chosen = visit.observed.deployed_servers();
    chosen.retain(|name, _| selection.has_name(name) && operation != Operation::Stop);
    visit.observed = change::settled(&mut visit.session, &chosen, run, events).await?;
    let mut names = Vec::new();
    for name in visit.chosen(selection) {
        match operation.objection(&name, &visit.observed) {
            Some(objection) if selection.names.contains(&name) => bail!("{name} {objection}"),
            Some(_) => {}
            None => names.push(name),
        }
    }
    Ok(names)
}
