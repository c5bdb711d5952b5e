//! What has to happen to each server, and why.

use super::types::{Action, ServerChange, Wanted};
use crate::deploy::{LiveServer, Observed, ServerSpec, ServerState, changed_paths};

pub fn decide(observed: &Observed, wanted: &Wanted) -> Vec<ServerChange> {
    let deployed = observed.generation.iter().flat_map(|deployed| deployed.servers.keys());
    let mut gone: Vec<&String> = deployed.filter(|name| wanted.prunes && !wanted.servers.contains_key(*name)).collect();
    let mut changes = Vec::new();
    for (name, server) in &wanted.servers {
        match gone.iter().position(|old| is_renaming(old, name, observed, wanted)) {
            Some(old) => changes.push(renaming(gone.remove(old), name, server, observed)),
            None => changes.extend(change(name, server, observed)),
        }
    }
    for (name, live) in observed.servers.iter().filter(|(name, live)| live.state.is_up() && !gone.contains(name)) {
        let is_renamed = changes.iter().any(|change| change.renamed_from.as_ref() == Some(name));
        if let Some(old) =
            live.runs_as.as_ref().filter(|old| *old != name && wanted.servers.contains_key(*old) && !is_renamed)
        {
            give_up_name(name, old, &mut changes);
        }
    }
    gone.into_iter().map(|name| ServerChange::new(name, Action::Remove)).chain(changes).collect()
}

/// Whether a new profile would start just the process that a deleted one has.
fn is_renaming(old: &str, new: &str, observed: &Observed, wanted: &Wanted) -> bool {
    let (Some(before), Some(live), after) = (observed.deployed(old), observed.servers.get(old), &wanted.servers[new])
    else {
        return false;
    };
    let is_sound = live.state.is_up() && live.drift.is_empty() && live.changed_files.is_empty();
    let may_keep_its_unit = live.runs_as.as_ref().is_some_and(|unit| unit == new || !wanted.servers.contains_key(unit));
    let takes_over = after.replaces.as_ref().is_some_and(|unit| observed.replaceable.contains(unit));
    observed.deployed(new).is_none()
        && after.is_running
        && before.runs_like_but_for_name(after)
        && is_sound
        && may_keep_its_unit
        && !takes_over
        && changes_underneath(old, after, live, observed).is_empty()
}

fn renaming(old: &str, new: &str, server: &ServerSpec, observed: &Observed) -> ServerChange {
    let mut reasons = vec![format!("it was {old}")];
    if let Some(before) = observed.deployed(old).filter(|before| before.expect.alias != server.expect.alias) {
        let (before, after) = (&before.expect.alias, &server.expect.alias);
        reasons.push(format!("its alias follows its name at its next start, from `{before}` to `{after}`"));
    }
    ServerChange { renamed_from: Some(old.into()), reasons, ..ServerChange::new(new, Action::Rename) }
}

/// A renamed server still runs in the unit of its old name, which another profile now has.
fn give_up_name(name: &str, old: &str, changes: &mut Vec<ServerChange>) {
    changes.retain(|change| change.name != name || change.action != Action::Update);
    if !changes.iter().any(|change| change.name == name) {
        let reasons = vec![format!("it still runs as {old}, which is now another server's name")];
        changes.push(ServerChange { reasons, ..ServerChange::new(name, Action::Restart) });
    }
}

fn change(name: &str, new: &ServerSpec, observed: &Observed) -> Option<ServerChange> {
    let is_held = observed.held.contains(name);
    let should_run = new.is_running && !is_held;
    let retires = new.replaces.clone().filter(|unit| should_run && observed.replaceable.contains(unit));
    let mut reasons = Vec::from_iter(retires.iter().map(|unit| format!("it takes over from {unit}")));
    let action = match observed.deployed(name).zip(observed.servers.get(name)) {
        None => Action::Create,
        Some((old, live)) => {
            reasons.extend(live.drift.iter().cloned());
            if should_run {
                reasons.extend(changes_underneath(name, new, live, observed));
                let failed = live.status.as_ref().filter(|status| status.has_load_failed && live.state.is_up());
                reasons.extend(
                    failed.and_then(|status| status.last_cause.as_ref()).map(|cause| format!("it has failed: {cause}")),
                );
            }
            match (should_run, live.state.is_up()) {
                (true, false) => {
                    reasons.extend(why_down(live));
                    Action::Start
                }
                (true, true) if !old.runs_like(new) || !reasons.is_empty() => Action::Restart,
                (false, true) => Action::Stop,
                _ if is_recorded(old, new) && reasons.is_empty() => return None,
                _ => Action::Update,
            }
        }
    };
    reasons.extend(is_held.then(|| format!("it stays down until `fleet start {name}`")));
    let starts = should_run && action != Action::Update;
    Some(ServerChange { starts, retires, reasons, ..ServerChange::new(name, action) })
}

/// Estimates are left out, so that a release that estimates better changes nothing. So is the build, which shows in
/// the launch or in its files.
fn is_recorded(old: &ServerSpec, new: &ServerSpec) -> bool {
    *old == ServerSpec {
        build: old.build.clone(),
        shares: old.shares.clone(),
        ram_mib: old.ram_mib,
        mapped_mib: old.mapped_mib,
        ..new.clone()
    }
}

/// Files and cards that are not those it was started with, although its settings name the same.
fn changes_underneath(name: &str, new: &ServerSpec, live: &LiveServer, observed: &Observed) -> Vec<String> {
    let Some(deployed) = &observed.generation else { return Vec::new() };
    let stamps = deployed.stamps.get(name).zip(observed.wanted_stamps.get(name));
    let replaced =
        stamps.into_iter().flat_map(|(then, now)| changed_paths(then, now).filter(|path| now.contains_key(*path)));
    let moved = |card: &&usize| deployed.pins.has_lost(**card, &observed.pins);
    let cards = new.launch.gpus.iter().filter(moved).map(|card| format!("card {card} is another card now"));
    let files = replaced.filter(|_| live.state.is_up()).map(|path| format!("{path} has changed"));
    files.chain(cards).collect()
}

fn why_down(live: &LiveServer) -> Option<String> {
    match (live.state, live.status.as_ref().and_then(|status| status.last_cause.as_ref())) {
        (ServerState::Failed, Some(cause)) => Some(format!("it has failed: {cause}")),
        (ServerState::Missing | ServerState::Failed, _) => Some("it is not running".into()),
        _ => None,
    }
}
