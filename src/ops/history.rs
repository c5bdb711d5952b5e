//! `fleet history`: each host's generations.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::answer::Answer;
use super::event::EventSink;
use super::hosts::{self, Hosts};
use super::link::{Presence, Session, Target};
use super::selection::{Scope, Selection};
use crate::base::machine::rfc3339;
use crate::deploy::{Generation, History, Outcome, rollback};

#[derive(Serialize)]
pub struct HistoryReport {
    /// The latest run first.
    pub generations: Vec<HistoryEntry>,
    /// A sentence for each host whose latest change failed, and so left no generation.
    #[serde(skip)]
    pub failures: Vec<String>,
    #[serde(skip)]
    pub answer: Answer,
}

#[derive(Serialize)]
pub struct HistoryEntry {
    pub run: String,
    pub host: String,
    pub generation: u64,
    pub current: bool,
    pub time: String,
    pub user: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub command: String,
    servers: Vec<String>,
    /// By server.
    builds: BTreeMap<String, String>,
    /// Servers that came, changed and went, marked `+`, `~` and `-`, each with its build if that changed.
    pub changes: Vec<String>,
}

pub async fn history(scope: &Scope, events: &dyn EventSink) -> Result<HistoryReport> {
    let (histories, unreachable) = read(&Hosts::load(scope, events)?, &scope.selection, events).await?;
    let (mut generations, mut failures) = (Vec::new(), Vec::new());
    for (session, history) in &histories {
        let host = &session.target.name;
        generations.extend(entries(host, &history.generations, &scope.selection));
        if let Some((run, Outcome::Undone(cause) | Outcome::Failed(cause))) = &history.last {
            failures.push(format!("{host}: the latest change, {run}, failed: {cause}"));
        }
    }
    let recency = rollback::recency(&Vec::from_iter(histories.iter().map(|(_, it)| it.generations.as_slice())));
    generations.sort_by_cached_key(|entry| (recency[entry.run.as_str()], entry.host.clone()));
    Ok(HistoryReport { generations, failures, answer: Answer::of_hosts(unreachable, true) })
}

/// Also returns the number of hosts that did not answer.
pub(super) async fn read(
    hosts: &Hosts,
    selection: &Selection,
    events: &dyn EventSink,
) -> Result<(Vec<(Session, History)>, usize)> {
    let read = async |target: &Target| {
        let mut session = Session::open(target, Presence::IfDeployed).await?;
        let history = session.history().await?;
        Ok((session, history))
    };
    Ok(hosts::ask_each(&hosts.targets(selection)?, read, events).await)
}

pub(super) fn entries(host: &str, generations: &[Generation], selection: &Selection) -> Vec<HistoryEntry> {
    let mut entries = Vec::new();
    for (index, generation) in generations.iter().enumerate() {
        let mut changes = changes(generations[..index].last(), generation);
        changes.retain(|(_, name)| selection.has_name(name));
        if changes.is_empty() && !selection.names.is_empty() {
            continue;
        }
        let build = |generation: &Generation, name: &str| generation.servers.get(name)?.build_label();
        let new_build = |name: &str| {
            let (before, now) = (build(generations[..index].last()?, name)?, build(generation, name)?);
            (before != now).then(|| format!(" ({now})"))
        };
        let run = generation.run.clone();
        entries.push(HistoryEntry {
            run: run.id,
            host: host.into(),
            generation: generation.number,
            current: index + 1 == generations.len(),
            time: rfc3339(run.time),
            user: run.user,
            commit: run.commit,
            dirty: run.is_dirty,
            command: run.command,
            servers: generation.servers.keys().cloned().collect(),
            builds: generation
                .servers
                .keys()
                .filter_map(|name| Some((name.clone(), build(generation, name)?)))
                .collect(),
            changes: changes
                .iter()
                .map(|(mark, name)| format!("{mark}{name}{}", new_build(name).unwrap_or_default()))
                .collect(),
        });
    }
    entries
}

fn changes<'a>(before: Option<&'a Generation>, after: &'a Generation) -> Vec<(char, &'a String)> {
    let Some(before) = before else { return after.servers.keys().map(|name| ('+', name)).collect() };
    let mut changes = Vec::new();
    for (name, server) in &after.servers {
        match before.servers.get(name) {
            None => changes.push(('+', name)),
            Some(old) if old != server || before.stamps.get(name) != after.stamps.get(name) => {
                changes.push(('~', name))
            }
            Some(_) => {}
        }
    }
    changes.extend(before.servers.keys().filter(|name| !after.servers.contains_key(*name)).map(|name| ('-', name)));
    changes
}
