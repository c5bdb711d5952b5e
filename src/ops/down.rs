//! `fleet down`: removes servers, or all of a fleet, from its hosts.

use anyhow::Result;
use serde::Serialize;

use super::answer::Answer;
use super::event::{Event, EventSink};
use super::hosts::{self, Hosts, Visit};
use super::selection::{Scope, Selection};
use super::{change, git, link};
use crate::deploy::plan::{Action, Planner, reinstated_after_removal};
use crate::deploy::{Download, Run};

#[derive(Serialize)]
pub struct DownReport {
    ok: bool,
    pub changes: Vec<Removal>,
    /// The replaced units that were given their place back.
    pub reinstated: Vec<Reinstated>,
    #[serde(skip)]
    pub answer: Answer,
}

#[derive(Serialize)]
pub struct Removal {
    host: String,
    name: String,
    action: Action,
}

#[derive(Serialize)]
pub struct Reinstated {
    pub host: String,
    pub unit: String,
}

pub struct DownRequest {
    pub scope: Scope,
    /// Whether to offer their place back to the units that the servers replaced.
    pub reinstates: bool,
}

/// `None` if the operator would rather not.
pub async fn down(
    DownRequest { scope, reinstates }: &DownRequest,
    events: &dyn EventSink,
) -> Result<Option<DownReport>> {
    let mut hosts = Hosts::load(scope, events)?;
    let mut selection = scope.selection.clone();
    if selection.is_everything() {
        let enabled = hosts.fleet.hosts.iter().filter(|host| host.enabled).map(|host| &host.name);
        selection.hosts = enabled.chain(hosts.deleted()).cloned().collect();
    }
    let (mut visits, unreachable) = hosts.visit(&selection, events).await?;
    super::twins::spare_renamed(&hosts, &mut visits).await?;
    let mut changes = Vec::new();
    for visit in &visits {
        for name in visit.chosen(&selection) {
            events.emit(Event::WillRemove { host: visit.host(), server: &name });
            changes.push(Removal { host: visit.host().into(), name, action: Action::Remove });
        }
    }
    if !changes.is_empty() && !events.confirm("Remove these?")? {
        return Ok(None);
    }
    let mut reinstated = Vec::new();
    for visit in visits.iter().filter(|_| *reinstates) {
        for unit in reinstated_after_removal(&visit.observed, &selection.names) {
            events.note(format!(
                "{} on {} was replaced by this fleet, and can have its place back",
                unit,
                visit.host()
            ));
            if events.confirm(&format!("Bring {unit} back?"))? {
                reinstated.push(Reinstated { host: visit.host().into(), unit });
            }
        }
    }

    let run = git::new_run("down", &hosts.fleet.folder);
    events.emit(Event::Changing(&Vec::from_iter(visits.iter().map(Visit::host))));
    let results = link::for_each(&mut visits, async |visit| {
        Ok(take_down(visit, &selection, &reinstated, &run, events).await?.then(|| visit.host().to_owned()))
    });
    let (results, failed) = hosts::reached(results.await, events);
    let answer = Answer::of_hosts(unreachable + failed, results.iter().all(Option::is_some));
    let cleared: Vec<String> = results.into_iter().flatten().collect();
    if selection.names.is_empty() && hosts.deleted().any(|name| cleared.contains(name)) {
        hosts.lock.hosts.retain(|name, _| hosts.fleet.host(name).is_some() || !cleared.contains(name));
        hosts.lock.write(&hosts.fleet.folder)?;
    }
    changes.retain(|removal| cleared.contains(&removal.host));
    reinstated.retain(|unit| cleared.contains(&unit.host));
    Ok(Some(DownReport { ok: answer == Answer::Yes, changes, reinstated, answer }))
}

/// Returns whether the host is clear of the chosen servers.
async fn take_down(
    visit: &mut Visit,
    selection: &Selection,
    reinstated: &[Reinstated],
    run: &Run,
    events: &dyn EventSink,
) -> Result<bool> {
    if !visit.session.has_agent {
        return Ok(true);
    }
    let target = visit.session.target.clone();
    visit.observed = hosts::on(&target, change::settled(&mut visit.session, &Default::default(), run, events)).await?;
    // The servers that stay are still those of the commit that was deployed.
    let deployed = visit.observed.generation.as_ref().map_or(run, |generation| &generation.run);
    let (commit, is_dirty) = (deployed.commit.clone(), deployed.is_dirty);
    let run = &Run { commit, is_dirty, time: visit.observed.time, ..run.clone() };
    let planner = Planner { site: &target.site, run, observed: &visit.observed };
    let deployed = visit.observed.deployed_servers();
    let fetcher = deployed.values().find(|server| server.pin().is_some() || !server.downloads.is_empty());
    let store =
        fetcher.and_then(|it| it.downloads.first().map(Download::download_dir).or(Some(&it.build.as_ref()?.store)));
    if let Some(folder) = store.filter(|_| selection.names.is_empty()) {
        events.note(format!(
            "{} keeps the models and builds that it fetched; delete {folder} there to free the space",
            target.name
        ));
    }
    let units = reinstated.iter().filter(|unit| unit.host == target.name).map(|unit| unit.unit.clone());
    let transaction = planner.remove(&selection.names, &Vec::from_iter(units));
    change::transact(&mut visit.session, &transaction, events).await
}
