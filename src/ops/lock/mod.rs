//! `fleet lock`: reads each host's facts into the lock, and pins models.

mod measure;
mod pins;
mod report;

use anyhow::Result;

use self::report::HostDifference;
pub use self::report::LockReport;
use super::answer::Answer;
use super::event::EventSink;
use super::hosts::{self, Hosts};
use super::link::{Presence, Session, Target};
use super::load;
use super::selection::{Scope, Selection, check_all};
use crate::config::facts::{Inventory, Lock};
use crate::config::folder::shown;
use crate::deploy;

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
    let before = hosts.lock.clone();
    let (changes, pins, complete) = if !request.forget.is_empty() {
        (forget(&mut hosts.lock, &request.forget)?, Vec::new(), true)
    } else if load::report_file_problems(&hosts.fleet, &Selection::default(), events) {
        // A profile that cannot be read might lose its model from the lock.
        return Ok(None);
    } else {
        let (pins, are_pinned) = pins::refresh(&mut hosts, &request.scope.selection, request.update, events)?;
        let (changes, are_read) = refresh(&mut hosts, request, events).await?;
        (changes, pins, are_pinned && are_read)
    };
    let was_current = hosts.lock == before;
    if !request.check && !was_current {
        hosts.lock.write(&hosts.fleet.folder)?;
    }
    hosts.warn_of_deleted(events);
    let answer = if complete { (was_current || !request.check).into() } else { Answer::CouldNotRun };
    Ok(Some(LockReport { changes, pins, complete, was_current, path: shown(&Lock::path(&hosts.fleet.folder)), answer }))
}

fn forget(lock: &mut Lock, names: &[String]) -> Result<Vec<HostDifference>> {
    check_all("locked host", names, lock.hosts.keys().map(String::as_str).collect())?;
    lock.hosts.retain(|name, _| !names.contains(name));
    Ok(names.iter().map(|name| HostDifference { host: name.clone(), change: "is forgotten".into() }).collect())
}

/// Also returns whether all that running profiles need could be read.
async fn refresh(
    hosts: &mut Hosts,
    request: &LockRequest,
    events: &dyn EventSink,
) -> Result<(Vec<HostDifference>, bool)> {
    let targets = hosts.targets_of_profiles(&request.scope.selection)?;
    let read = async |target: &Target| {
        let mut session = Session::open(target, Presence::Install).await?;
        Ok((hosts::inventory(hosts, &mut session, false).await?, session))
    };
    let (inventories, unreachable) = hosts::ask_each(&targets, read, events).await;
    let (mut changes, mut sessions, mut is_complete) = (Vec::new(), Vec::new(), unreachable == 0);
    for (mut inventory, session) in inventories {
        let target = &session.target;
        is_complete &= report_failures(hosts, target, &inventory, events);
        if let Some(locked) = hosts.lock.hosts.get(&target.name) {
            inventory.fall_back_on(&locked.facts);
        }
        for change in hosts.lock.record(&target.name, target.access.clone(), inventory.facts) {
            changes.push(HostDifference { host: target.name.clone(), change });
        }
        sessions.push(session);
    }
    if request.measure {
        changes.extend(measure::measure(hosts, &request.scope.selection, &mut sessions, events).await?);
    }
    Ok((changes, is_complete))
}

/// Returns whether none of them is an error.
fn report_failures(hosts: &Hosts, target: &Target, inventory: &Inventory, events: &dyn EventSink) -> bool {
    let running = hosts.profiles_on(target).filter(|profile| profile.is_running);
    let needed = deploy::query_for(&hosts.fleet, &target.site, running, Some(&inventory.facts));
    let has_help_file = |bin: &String| {
        hosts.profiles_on(target).any(|profile| profile.runtime.bin == *bin && profile.runtime.help_file.is_some())
    };
    let mut is_complete = true;
    for (path, cause) in &inventory.failures {
        if has_help_file(path) {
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
