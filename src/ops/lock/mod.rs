//! `fleet lock`: reads each host's facts into the lock, and pins models and builds.

mod builds;
mod measure;
mod pins;
mod probe;
mod report;

use std::collections::BTreeMap;

use anyhow::Result;

use self::report::HostDifference;
pub use self::report::LockReport;
use super::answer::Answer;
use super::event::EventSink;
use super::hosts::{self, Hosts};
use super::link::{Presence, Session, Target};
use super::selection::{Scope, Selection, check_all};
use super::{load, twins};
use crate::config::facts::{Inventory, Lock};
use crate::config::folder::shown;
use crate::deploy::{self, InventoryQuery, Request};

pub struct LockRequest {
    pub scope: Scope,
    /// Write nothing, and answer no if the lock is out of date.
    pub check: bool,
    /// Pin models and builds anew.
    pub update: bool,
    /// Also record what running servers hold.
    pub measure: bool,
    /// Ask builds for the buffers of all chosen servers, and not only of those that are guessed.
    pub probe: bool,
    /// Hosts to drop. With any, nothing else is done.
    pub forget: Vec<String>,
}

/// `None` if the fleet's files have errors.
pub async fn lock(request: &LockRequest, events: &dyn EventSink) -> Result<Option<LockReport>> {
    let mut hosts = Hosts::with_profiles(&request.scope, &[], events)?;
    hosts.fleet.assume_contexts();
    let before = Lock::read(&hosts.fleet.folder)?;
    let mut identities = BTreeMap::new();
    let (changes, pins, complete) = if !request.forget.is_empty() {
        (forget(&mut hosts, &before, &request.forget)?, Vec::new(), true)
    } else if load::report_file_problems(&hosts.fleet, &Selection::default(), events) {
        // A profile that cannot be read might lose its model from the lock.
        return Ok(None);
    } else {
        let (pins, are_pinned) = pins::refresh(&mut hosts, &request.scope.selection, request.update, events)?;
        let (changes, sessions, are_read) = refresh(&mut hosts, request, events).await?;
        identities
            .extend(sessions.iter().filter_map(|it| Some((it.target.name.clone(), it.identity.as_ref()?.for_lock()))));
        (changes, pins, are_pinned && are_read)
    };
    let was_current =
        if request.check { changes.is_empty() && hosts.lock == before } else { hosts.lock.reads_like(&before) };
    if !request.check && !was_current {
        // A container's name changes with every start, so an identity alone does not outdate the lock.
        for (name, locked) in &mut hosts.lock.hosts {
            locked.identity = identities.remove(name).or(locked.identity.take());
        }
        hosts.lock.write(&hosts.fleet.folder)?;
    }
    hosts.warn_of_deleted(events);
    let answer = if complete { (was_current || !request.check).into() } else { Answer::CouldNotRun };
    Ok(Some(LockReport { changes, pins, complete, was_current, path: shown(&Lock::path(&hosts.fleet.folder)), answer }))
}

fn forget(hosts: &mut Hosts, saved: &Lock, names: &[String]) -> Result<Vec<HostDifference>> {
    check_all("locked host", names, saved.hosts.keys().chain(hosts.renames.values()).map(String::as_str).collect())?;
    hosts.lock = saved.clone();
    hosts.lock.hosts.retain(|name, _| !names.contains(name));
    hosts.lock.follow_renames(&hosts.fleet);
    hosts.lock.hosts.retain(|name, _| !names.contains(name));
    Ok(names.iter().map(|name| HostDifference { host: name.clone(), change: "is forgotten".into() }).collect())
}

/// Also returns whether all that running profiles need could be read.
async fn refresh(
    hosts: &mut Hosts,
    request: &LockRequest,
    events: &dyn EventSink,
) -> Result<(Vec<HostDifference>, Vec<Session>, bool)> {
    let targets = hosts.targets_of_profiles(&request.scope.selection)?;
    let read = async |target: &Target| {
        let mut session = Session::open(target, Presence::Install(events)).await?;
        let mut inventory: Inventory = session.ask(&Request::Inventory(query(hosts, target, request))).await?;
        let outdated = builds::pin(hosts, request, &mut session, &mut inventory, events).await;
        Ok((inventory, outdated, session))
    };
    let has_recipe = hosts.fleet.profiles.iter().any(|profile| profile.runtime.recipe().is_some());
    if request.check && request.update && has_recipe {
        events.note("newer builds were not looked for, since `--check` fetches nothing".into());
    }
    let (inventories, unreachable) = hosts::ask_each(&targets, read, events).await;
    let (mut changes, mut sessions, mut is_complete) = (Vec::new(), Vec::new(), unreachable == 0);
    for (mut inventory, outdated, session) in inventories {
        let target = &session.target;
        if !hosts.lock.hosts.contains_key(&target.name)
            && let Some(old) = twins::old_name(hosts, &session).await
        {
            hosts.lock.rename(&old, &target.name);
            hosts.renames.insert(old, target.name.clone());
        }
        is_complete &= report_failures(hosts, target, &inventory, events);
        if let Some(locked) = hosts.lock.hosts.get(&target.name) {
            inventory.fall_back_on(&locked.facts);
            if request.check && locked.facts.has_cards_of(&inventory.facts) {
                inventory.facts.gpus.clone_from(&locked.facts.gpus);
            }
        }
        let unpinned = outdated.iter().map(|key| format!("has a new or changed runtime, {key}"));
        for change in
            hosts.lock.record(&target.name, target.access.clone(), inventory.facts).into_iter().chain(unpinned)
        {
            changes.push(HostDifference { host: target.name.clone(), change });
        }
        sessions.push(session);
    }
    for (old, new) in &hosts.renames {
        changes.insert(0, HostDifference { host: new.clone(), change: format!("was called {old}") });
    }
    if !request.check {
        changes.extend(probe::probe(hosts, request, &mut sessions, events).await);
    }
    if request.measure {
        changes.extend(measure::measure(hosts, &request.scope.selection, &mut sessions, events).await?);
    }
    Ok((changes, sessions, is_complete))
}

/// A runtime that no profile uses is locked too, so that a change which switches to it can be checked offline. A lock
/// that lacks one is not out of date.
fn query(hosts: &Hosts, target: &Target, request: &LockRequest) -> InventoryQuery {
    let (mut query, locked) = (hosts::inventory_query(hosts, target), hosts.locked(target));
    let Some(host) = hosts.fleet.host(&target.name) else { return query };
    let is_locked = |key| locked.is_some_and(|facts| facts.runtimes.contains_key(key));
    for runtime in hosts::spare_runtimes(hosts, target).filter(|runtime| !request.check || is_locked(&runtime.key)) {
        let asked = deploy::runtime_query(&hosts.fleet, host, runtime, &runtime.env(), locked);
        query.runtimes.extend(asked.map(|asked| (runtime.key.clone(), asked)));
    }
    for runtime in host.runtimes.values().flatten().filter(|runtime| builds::updates(hosts, request, runtime)) {
        query.runtimes.entry(runtime.key.clone()).and_modify(|asked| asked.found = None);
    }
    // A model that cannot be read now stays in the lock, and so must what builds say of it.
    let known = query.models.keys().filter_map(|path| Some(locked?.models.get(path)?.architecture.clone()));
    let architectures = Vec::from_iter(known.chain(hosts.pinned_architectures()));
    InventoryQuery { architectures: (!request.check).then_some(architectures), ..query }
}

/// Returns whether none of them is an error.
fn report_failures(hosts: &Hosts, target: &Target, inventory: &Inventory, events: &dyn EventSink) -> bool {
    let running = || hosts.profiles_on(target).filter(|profile| !profile.is_stopped());
    let needed = deploy::query_for(&hosts.fleet, &target.site, running(), Some(&inventory.facts));
    let has_help_file = |bin: &String| {
        hosts
            .profiles_on(target)
            .any(|profile| profile.runtime.bin() == Some(bin) && profile.runtime.help_file.is_some())
    };
    let mut is_complete = true;
    for (path, cause) in &inventory.failures {
        let spare = hosts::spare_runtimes(hosts, target).find(|runtime| runtime.key == *path);
        if spare.is_some_and(|runtime| runtime.recipe().is_some()) {
            events.warning(format!("{}: {cause}; no profile uses it there", target.name));
        } else if spare.is_some() {
            // The fleet's runtimes are declared for every host, and few hosts have them all.
            tracing::info!("{}: {cause}; no profile uses it there", target.name);
        } else if has_help_file(path) {
            events.note(format!("{}: {cause}; its `help_file` stands in", target.name));
        } else if needed.models.contains_key(path) || running().any(|profile| profile.runtime.key == *path) {
            events.error(format!("{}: {cause}", target.name));
            is_complete = false;
        } else {
            events.warning(format!("{}: {cause}; only stopped profiles need it", target.name));
        }
    }
    is_complete
}
