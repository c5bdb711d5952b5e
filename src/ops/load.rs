//! Reads the fleet that a command works on.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::{Event, EventSink, Scope, Selection};
use crate::base::files;
use crate::check::lint::Report;
use crate::check::{lint, solve};
use crate::config::{Blocker, Facts, Fleet, Lock, Span, Survey, folder};
use crate::host::probe;
use crate::render;

/// A fleet with all that is known about it offline.
pub struct Loaded {
    pub fleet: Fleet,
    pub facts: Facts,
}

impl Loaded {
    pub fn of(fleet: Fleet) -> Result<Loaded> {
        let mut lock = Lock::read(&fleet.folder)?;
        lock.follow_renames(&fleet);
        let facts = probe::gather_facts(&fleet, &lock, BTreeMap::new());
        Ok(Loaded { fleet, facts })
    }
}

/// For a front end that lasts: the fleet is read again only when one of its files has changed.
pub struct FleetCache {
    pub folder: PathBuf,
    latest: Mutex<Option<(String, Arc<Loaded>)>>,
}

impl FleetCache {
    pub fn new(scope: &Scope) -> Result<FleetCache> {
        Ok(FleetCache { folder: folder::find(scope.folder.as_deref())?, latest: Mutex::default() })
    }

    /// It changes with the files.
    pub fn version(&self) -> String {
        let paths = files::entries(&self.folder).chain(files::entries(&self.folder.join("profiles")));
        let stamps = paths.filter(|path| path.is_file()).sorted().map(|path| (probe::stamps::of_file(&path), path));
        crate::deploy::short_hash(format!("{:?}", Vec::from_iter(stamps)))
    }

    pub fn get(&self) -> Result<Arc<Loaded>> {
        let (version, mut latest) = (self.version(), self.latest.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some((_, loaded)) = latest.as_ref().filter(|(read_at, _)| *read_at == version) {
            return Ok(loaded.clone());
        }
        let loaded = Loaded::of(Fleet::read(&folder::read(&self.folder)?, |_, _| false))?;
        Ok(latest.insert((version, loaded.into())).1.clone())
    }
}

/// `overrides` are `KEY=VALUE` for the chosen profiles.
pub fn fleet(scope: &Scope, overrides: &[String], events: &dyn EventSink) -> Result<Fleet> {
    let selection = &scope.selection;
    let mut files = folder::read(&folder::find(scope.folder.as_deref())?)?;
    overrides.iter().try_for_each(|assignment| files.set(assignment)).map_err(|cause| anyhow!(cause))?;
    let fleet = Fleet::read(&files, |name, host| selection.has_name(name) && selection.has_host(host));
    if fleet.has_readable_hosts {
        selection.check(&fleet)?;
        if fleet.profiles.is_empty() && fleet.unresolved.is_empty() {
            let profiles = folder::shown(&fleet.folder.join("profiles"));
            events.note(format!("there are no profiles; write one as {profiles}/NAME.yaml, or run `fleet import`"));
        }
    }
    Ok(fleet)
}

pub fn offline(scope: &Scope, overrides: &[String], events: &dyn EventSink) -> Result<Loaded> {
    Loaded::of(fleet(scope, overrides, events)?)
}

/// All that lint finds in the selection, with the settings that would cure each "does not fit".
pub fn findings(survey: &Survey, selection: &Selection) -> Report {
    let mut report = narrow(lint::lint(survey), survey.fleet, selection);
    solve::add_advice(&mut report, survey, |name| selection.has_name(name));
    report
}

/// Keeps the part of a report that concerns the selection.
pub fn narrow(mut report: Report, fleet: &Fleet, selection: &Selection) -> Report {
    if selection.is_everything() {
        return report;
    }
    let (chosen, others): (Vec<_>, Vec<_>) = fleet.profiles.iter().partition(|profile| selection.has(profile));
    let names: HashSet<&str> = chosen.iter().map(|profile| profile.name.as_str()).collect();
    let unresolved = fleet.unresolved.iter().filter(|name| !selection.has_name(name));
    let others: HashSet<&str> =
        others.iter().map(|profile| &profile.name).chain(unresolved).map(String::as_str).collect();
    let is_others = |span: &Span| {
        let stem = Path::new(&span.source.name).file_stem().and_then(|stem| stem.to_str());
        span.source.name != fleet.start.source.name && stem.is_some_and(|name| others.contains(name))
    };
    // A chosen profile with errors may have them from a profile that it extends.
    let are_whole =
        chosen.iter().all(|profile| profile.is_whole) && !fleet.unresolved.iter().any(|name| selection.has_name(name));
    report.narrow(|name| names.contains(name), |span| are_whole && is_others(span));
    report
}

/// Reports the problems in the selection's files, and returns whether there were any.
pub fn report_file_problems(fleet: &Fleet, selection: &Selection, events: &dyn EventSink) -> bool {
    let report = narrow(lint::file_problems(fleet), fleet, selection);
    events.emit(Event::Findings(&report));
    report.has_errors()
}

/// The same for values that cannot be rendered.
pub fn report_refusals(survey: &Survey, selection: &Selection, events: &dyn EventSink) -> bool {
    if !survey.servers.iter().any(|server| selection.has(server.profile) && !render::refusals(server).is_empty()) {
        return false;
    }
    let mut report = findings(survey, selection);
    report.findings.retain(|finding| finding.severity == lint::Severity::Error);
    report.skipped.clear();
    events.emit(Event::Findings(&report));
    true
}

/// A missing fact as an error that names its place.
pub fn located(blocker: Blocker) -> anyhow::Error {
    anyhow!("{}: {blocker}", blocker.span)
}
