//! What has to happen to a host's gateway, and to the secrets that are copied to it.

use std::collections::BTreeMap;

use super::types::{Action, GatewayChange, Plan, Wanted};
use crate::deploy::{GatewaySpec, Groundwork, LocalSecret, Observed, Obstacle, ServerSpec, Step};

/// The wanted secrets that the host does not have as they are.
pub fn secrets_to_copy(wanted: &Wanted, found: &Groundwork) -> BTreeMap<String, LocalSecret> {
    let mut secrets = wanted.secrets.clone();
    secrets
        .retain(|path, secret| found.digests.get(path) != Some(&LocalSecret::digest_of(secret.content.0.as_bytes())));
    secrets
}

/// A server reads a secret only when it starts, where a gateway reads one again.
pub fn once_copied(observed: &mut Observed, secrets: &BTreeMap<String, LocalSecret>) {
    for (name, server) in observed.generation.iter().flat_map(|generation| &generation.servers) {
        let changed = server.inputs.iter().filter_map(|input| secrets.get(&input.path));
        if let Some(live) = observed.servers.get_mut(name).filter(|live| live.state.is_up()) {
            live.drift.extend(changed.map(|secret| format!("{} has changed", secret.source)));
        }
    }
}

pub fn after(servers: &BTreeMap<String, ServerSpec>, observed: &Observed, wanted: &Wanted) -> Option<GatewaySpec> {
    let is_needed = servers.values().any(|server| server.route.is_some());
    let mut gateway = wanted.gateway.as_ref().or(observed.deployed_gateway().filter(|_| is_needed))?.clone();
    // A rollback's gateway has the limits that its servers were admitted by.
    let limits = gateway.limits.take().unwrap_or_else(|| wanted.room.limits());
    gateway.limits = servers.values().any(ServerSpec::is_on_demand).then_some(limits);
    Some(gateway)
}

pub fn change(new: Option<&GatewaySpec>, observed: &Observed) -> Option<GatewayChange> {
    let (action, mut reasons) = match (observed.deployed_gateway(), new) {
        (_, None) => {
            return observed.gateway.as_ref().map(|_| GatewayChange { action: Action::Remove, reasons: Vec::new() });
        }
        (None, Some(_)) => (Action::Create, Vec::new()),
        (Some(old), Some(new)) => (Action::Update, differences(old, new)),
    };
    if let Some(live) = observed.gateway.as_ref().filter(|_| action == Action::Update) {
        reasons.extend(live.drift.iter().cloned());
        reasons.extend(live.report.is_none().then(|| "it is not running".into()));
        reasons.extend(live.is_outdated.then(|| "it runs an earlier copy of fleet".into()));
    }
    (action == Action::Create || !reasons.is_empty()).then_some(GatewayChange { action, reasons })
}

fn differences(old: &GatewaySpec, new: &GatewaySpec) -> Vec<String> {
    let time = |time| humantime::format_duration(time).to_string();
    let listing = |spec: &GatewaySpec| {
        let address = spec.address.as_ref();
        let peers =
            Vec::from_iter(spec.peers.iter().map(|peer| format!("{} at {}:{}", peer.host, peer.address, peer.port)));
        let files = Vec::from_iter(spec.inputs().into_iter().map(|input| input.path));
        [
            ("address", address.map(|address| format!("{}:{}", address.bind, address.port)).unwrap_or_default()),
            ("url", spec.url.clone().unwrap_or_default()),
            ("keys and certificates", files.join(", ")),
            ("hold", time(spec.hold)),
            ("keep_alive", time(spec.keep_alive)),
            ("hosts", peers.join(", ")),
        ]
    };
    let or_none = |text: &str| if text.is_empty() { "none".to_owned() } else { text.to_owned() };
    let pairs = listing(old).into_iter().zip(listing(new)).filter(|(before, after)| before != after);
    let mut reasons = Vec::from_iter(
        pairs.map(|((key, before), (_, after))| format!("{key}: {} -> {}", or_none(&before), or_none(&after))),
    );
    reasons.extend((old.limits != new.limits).then(|| "the room that servers take turns in".into()));
    reasons.extend((reasons.is_empty() && old != new).then(|| "its unit or its peers' settings differ".into()));
    reasons
}

/// They come before any server's.
pub fn first_steps(plan: &Plan) -> Vec<Step> {
    let copies = plan.secrets.keys().cloned().map(Step::CopySecret);
    copies.chain((plan.gateway.is_some() && !plan.is_empty()).then_some(Step::Gateway)).collect()
}

/// Lint has checked its port against the profiles, but not against servers that are carried over.
pub fn port_obstacle(plan: &Plan) -> Option<Obstacle> {
    let address = plan.gateway.as_ref()?.address.as_ref()?;
    let (name, _) =
        plan.servers.iter().find(|(_, server)| server.is_running && address.clashes_with(&server.bind, server.port))?;
    let message = format!("the gateway's port {} is taken by {name}, as it is deployed", address.port);
    Some(Obstacle::new(None, message, "apply that server too, or the whole host"))
}
