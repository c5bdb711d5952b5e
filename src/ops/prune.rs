//! `fleet prune`: deletes the builds and models that no kept generation uses.

use anyhow::Result;
use serde::Serialize;

use super::answer::Answer;
use super::event::{Event, EventSink};
use super::hosts::{self, Hosts};
use super::link::{self, Presence, Session, Target};
use super::selection::Scope;
use crate::config::Lock;
use crate::deploy::{Download, PruneQuery, Request, UnusedEntry, entries_of};

pub struct PruneRequest {
    pub scope: Scope,
    /// How many of each host's latest generations keep their entries; `None` is all.
    pub generations: Option<u64>,
    pub is_dry_run: bool,
}

#[derive(Serialize)]
pub struct PruneReport {
    pub deleted: bool,
    pub entries: Vec<HostEntry>,
    #[serde(skip)]
    pub answer: Answer,
}

#[derive(Serialize)]
pub struct HostEntry {
    pub host: String,
    #[serde(flatten)]
    pub entry: UnusedEntry,
}

/// `None` if the operator would rather not.
pub async fn prune(request: &PruneRequest, events: &dyn EventSink) -> Result<Option<PruneReport>> {
    let hosts = Hosts::load(&request.scope, events)?;
    // Without the lock, what it pins would be taken for unused.
    Lock::read(&hosts.fleet.folder)?;
    let look = async |target: &Target| {
        let mut session = Session::open(target, Presence::Install(events)).await?;
        let found = ask(&mut session, query(&hosts, target, request)).await?;
        Ok((session, found))
    };
    let (found, unreachable) = hosts::ask_each(&hosts.targets(&request.scope.selection)?, look, events).await;
    let (mut sessions, entries): (Vec<_>, Vec<_>) = found.into_iter().filter(|(_, found)| !found.is_empty()).unzip();
    let entries = Vec::from_iter(entries.into_iter().flatten());
    if request.is_dry_run || entries.is_empty() {
        return Ok(Some(PruneReport { deleted: false, entries, answer: Answer::of_hosts(unreachable, true) }));
    }
    events.emit(Event::WillDelete(&entries));
    if !events.confirm("Delete these?")? {
        return Ok(None);
    }
    let delete = async |session: &mut Session| {
        let target = session.target.clone();
        let delete = entries.iter().filter(|it| it.host == target.name).map(|it| it.entry.path.clone()).collect();
        hosts::on(&target, ask(session, PruneQuery { delete, ..query(&hosts, &target, request) })).await
    };
    let (deleted, failed) = hosts::reached(link::for_each(&mut sessions, delete).await, events);
    let entries = deleted.into_iter().flatten().collect();
    Ok(Some(PruneReport { deleted: true, entries, answer: Answer::of_hosts(unreachable + failed, true) }))
}

fn query(hosts: &Hosts, target: &Target, request: &PruneRequest) -> PruneQuery {
    let declared = hosts.fleet.host(&target.name).map(|host| hosts.fleet.host_path(&host.download_dir));
    let store = declared.unwrap_or_else(|| format!("{}/downloads", target.site.state_dir));
    let runtimes = hosts.locked(target).into_iter().flat_map(|facts| facts.runtimes.values());
    let builds = runtimes.filter_map(|facts| facts.pin.as_ref()).flat_map(entries_of);
    let pinned = builds.chain(hosts.lock.pinned.values().map(Download::entry_of)).collect();
    PruneQuery { site: target.site.clone(), store, pinned, generations: request.generations, delete: Vec::new() }
}

async fn ask(session: &mut Session, query: PruneQuery) -> Result<Vec<HostEntry>> {
    let entries: Vec<UnusedEntry> = session.ask(&Request::Prune(query)).await?;
    Ok(entries.into_iter().map(|entry| HostEntry { host: session.target.name.clone(), entry }).collect())
}
