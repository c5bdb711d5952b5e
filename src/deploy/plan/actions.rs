//! What has to happen to each server, and why.

use super::types::{Action, ServerChange, Wanted};
use crate::deploy::{LiveServer, Observed, ServerSpec, ServerState, changed_paths};

pub fn decide(observed: &Observed, wanted: &Wanted) -> Vec<ServerChange> {
    let gone = observed
        .generation
        .iter()
        .flat_map(|deployed| deployed.servers.keys())
        .filter(|name| wanted.prunes && !wanted.servers.contains_key(*name));
    let removal = |name: &String| ServerChange {
        name: name.clone(),
        action: Action::Remove,
        starts: false,
        retires: None,
        reasons: Vec::new(),
    };
    gone.map(removal).chain(wanted.servers.iter().filter_map(|(name, server)| change(name, server, observed))).collect()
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
    Some(ServerChange { name: name.into(), action, starts: should_run && action != Action::Update, retires, reasons })
}

/// Estimates are left out, so that a release that estimates better changes nothing.
fn is_recorded(old: &ServerSpec, new: &ServerSpec) -> bool {
    *old == ServerSpec { shares: old.shares.clone(), ram_mib: old.ram_mib, mapped_mib: old.mapped_mib, ..new.clone() }
}

/// Files and cards that are not those it was started with, although its settings name the same.
fn changes_underneath(name: &str, new: &ServerSpec, live: &LiveServer, observed: &Observed) -> Vec<String> {
    let Some(deployed) = &observed.generation else { return Vec::new() };
    let stamps = deployed.stamps.get(name).zip(observed.wanted_stamps.get(name));
    let replaced =
        stamps.into_iter().flat_map(|(then, now)| changed_paths(then, now).filter(|path| now.contains_key(*path)));
    let moved = |card: &&usize| {
        let [then, now] = [&deployed.pins, &observed.pins].map(|pins| pins.cards.get(**card).cloned().flatten());
        now.is_some() && then.is_some() && then != now
    };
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
