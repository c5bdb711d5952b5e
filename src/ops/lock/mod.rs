//! `fleet lock`: reads each host's facts into the lock, and pins models.

mod measure;
mod pins;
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
    /// Pin models anew.
    pub update: bool,
    /// Also record what running servers hold.
    pub measure: bool,
    /// Hosts to drop. With any, nothing else is done.
    pub forget: Vec<String>,
}

/// `None` if the fleet's files have errors.
pub async fn lock(request: &LockRequest, events: &dyn EventSink) -> Result<Option<LockReport>> {
    let mut hosts = Hosts::with_profiles(&request.scope, &[], events)?;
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
    let was_current = hosts.lock == before;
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
        let inventory: Inventory = session.ask(&Request::Inventory(query(hosts, target, request.check))).await?;
        Ok((inventory, session))
    };
    let (inventories, unreachable) = hosts::ask_each(&targets, read, events).await;
    let (mut changes, mut sessions, mut is_complete) = (Vec::new(), Vec::new(), unreachable == 0);
    for (mut inventory, session) in inventories {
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
        }
        for change in hosts.lock.record(&target.name, target.access.clone(), inventory.facts) {
            changes.push(HostDifference { host: target.name.clone(), change });
        }
        sessions.push(session);
    }
    for (old, new) in &hosts.renames {
        changes.insert(0, HostDifference { host: new.clone(), change: format!("was called {old}") });
    }
    if request.measure {
        changes.extend(measure::measure(hosts, &request.scope.selection, &mut sessions, events).await?);
    }
    Ok((changes, sessions, is_complete))
}

/// A runtime that no profile uses is locked too, so that a change which switches to it can be checked offline. A lock
/// that lacks one is not out of date.
fn query(hosts: &Hosts, target: &Target, is_check: bool) -> InventoryQuery {
    let mut query = hosts::inventory_query(hosts, target);
    let is_locked = |bin| hosts.lock.hosts.get(&target.name).is_some_and(|host| host.facts.runtimes.contains_key(bin));
    for runtime in hosts::spare_runtimes(hosts, target).filter(|runtime| !is_check || is_locked(&runtime.bin)) {
        query.runtimes.insert(runtime.bin.clone(), deploy::runtime_query(&hosts.fleet, runtime, &runtime.env()));
    }
    query
}

/// Returns whether none of them is an error.
fn report_failures(hosts: &Hosts, target: &Target, inventory: &Inventory, events: &dyn EventSink) -> bool {
    let running = hosts.profiles_on(target).filter(|profile| !profile.is_stopped());
    let needed = deploy::query_for(&hosts.fleet, &target.site, running, Some(&inventory.facts));
    let has_help_file = |bin: &String| {
        hosts.profiles_on(target).any(|profile| profile.runtime.bin == *bin && profile.runtime.help_file.is_some())
    };
    let mut is_complete = true;
    for (path, cause) in &inventory.failures {
        if hosts::spare_runtimes(hosts, target).any(|runtime| runtime.bin == *path) {
            // The fleet's runtimes are declared for every host, and few hosts have them all.
            tracing::info!("{}: {cause}; no profile uses it there", target.name);
        } else if has_help_file(path) {
            events.note(format!("{}: {cause}; its `help_file` stands in", target.name));
        } else if needed.models.contains_key(path) || needed.runtimes.contains_key(path) {
            events.error(format!("{}: {cause}", target.name));
            is_complete = false;
        } else {
            events.warning(format!("{}: {cause}; only stopped profiles need it", target.name));
        }
    }
    is_complete
}
