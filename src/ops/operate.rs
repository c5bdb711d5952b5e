//! `fleet restart`, `stop` and `start`: changes to processes that leave the generation as it is.

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::answer::Answer;
use super::event::{Event, EventSink};
use super::hosts::{self, Hosts, Visit};
use super::selection::{Scope, Selection};
use super::{change, git};
use crate::deploy::Run;
use crate::deploy::plan::{Operation, Planner};

pub struct OperateRequest {
    pub scope: Scope,
    pub operation: Operation,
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
    events.emit(Event::Changing(&Vec::from_iter(visits.iter().map(Visit::host))));
    let (mut instances, mut has_worked) = (Vec::new(), true);
    // One host at a time, so that replicas are never all down.
    for visit in &mut visits {
        let target = visit.session.target.clone();
        let names = hosts::on(&target, prepare(visit, operation, selection, &run, events)).await?;
        let transaction =
            Planner { site: &target.site, run: &run, observed: &visit.observed }.operate(operation, &names);
        has_worked = change::transact(&mut visit.session, &transaction, events).await?;
        if !has_worked {
            break;
        }
        instances.extend(names.into_iter().map(|name| ServerOnHost { host: target.name.clone(), name }));
    }
    let answer = Answer::of_hosts(unreachable, has_worked);
    Ok(OperateReport { ok: answer == Answer::Yes, instances, answer })
}

/// The servers to act on. One that cannot be is an error if it was named, and is otherwise passed over.
async fn prepare(
    visit: &mut Visit,
    operation: Operation,
    selection: &Selection,
    run: &Run,
    events: &dyn EventSink,
) -> Result<Vec<String>> {
    visit.observed = change::settled(&mut visit.session, &Default::default(), run, events).await?;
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
