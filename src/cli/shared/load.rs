//! Reads the fleet that a command works on.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Result, anyhow};

use super::selection::Selection;
use crate::check::lint::Report;
use crate::check::{lint, solve};
use crate::cli::{Globals, output};
use crate::config::facts::{Facts, Gap, Lock};
use crate::config::survey::Survey;
use crate::config::{Fleet, Span, folder};
use crate::host::probe;
use crate::render;

/// A fleet with all that is known about it offline.
pub struct Loaded {
    pub fleet: Fleet,
    pub facts: Facts,
}

/// `overrides` are `KEY=VALUE` for the chosen profiles.
pub fn fleet(globals: &Globals, selection: &Selection, overrides: &[String]) -> Result<Fleet> {
    let mut files = folder::read(&folder::find(globals.fleet.as_deref())?)?;
    overrides.iter().try_for_each(|assignment| files.set(assignment)).map_err(|cause| anyhow!(cause))?;
    let fleet = Fleet::read(&files, |name, host| selection.has_name(name) && selection.has_host(host));
    if fleet.has_readable_hosts {
        selection.check(&fleet)?;
        if fleet.profiles.is_empty() && fleet.unresolved.is_empty() {
            let profiles = folder::shown(&fleet.folder.join("profiles"));
            output::note(format_args!(
                "there are no profiles; write one as {profiles}/NAME.yaml, or run `fleet import`"
            ));
        }
    }
    Ok(fleet)
}

pub fn offline(globals: &Globals, selection: &Selection, overrides: &[String]) -> Result<Loaded> {
    let fleet = fleet(globals, selection, overrides)?;
    let facts = probe::gather_facts(&fleet, &Lock::read(&fleet.folder)?, BTreeMap::new());
    Ok(Loaded { fleet, facts })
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

/// Shows the problems in the selection's files on stderr, and returns whether there were any.
pub fn show_file_problems(fleet: &Fleet, selection: &Selection) -> bool {
    let report = narrow(lint::file_problems(fleet), fleet, selection);
    show_findings(&report);
    report.has_errors()
}

/// The same for values that cannot be rendered.
pub fn show_refusals(survey: &Survey, selection: &Selection) -> bool {
    if !survey.servers.iter().any(|server| selection.has(server.profile) && !render::refusals(server).is_empty()) {
        return false;
    }
    let mut report = findings(survey, selection);
    report.findings.retain(|finding| finding.severity == lint::Severity::Error);
    report.skipped.clear();
    show_findings(&report);
    true
}

/// On stderr, for commands whose result is something else.
pub fn show_findings(report: &Report) {
    if !report.findings.is_empty() || !report.skipped.is_empty() {
        output::progress(lint::format::text::render(report, output::width()).trim_end().to_owned() + "\n");
    }
}

/// A missing fact as an error that names its place.
pub fn located(gap: Gap) -> anyhow::Error {
    anyhow!("{}: {gap}", gap.span)
}
