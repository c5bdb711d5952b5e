//! The replicas of each model, here and on the peers, as they are at this moment.

use std::rc::Rc;

use hyper::Method;
use hyper::http::request::Parts;

use super::choose::{Readiness, Replica};
use super::models::{self, Offer, Offers};
use super::peers;
use super::refusal::Refusal;
use super::relay::Relay;
use super::upstream::Upstream;
use crate::deploy::Gate;

/// Where a replica is.
#[derive(Clone)]
pub enum Location {
    /// It has no address while it is away.
    Here {
        upstream: Option<Rc<Upstream>>,
        prefix: String,
        is_on_demand: bool,
    },
    Peer {
        upstream: Rc<Upstream>,
        host: String,
    },
}

impl Location {
    /// Whether our own scheduler decides when it is loaded.
    pub fn takes_turns(&self) -> bool {
        matches!(self, Location::Here { is_on_demand: true, .. })
    }
}

pub fn offers(relay: &Relay, with_peers: bool) -> Offers {
    let (table, mut offers) = (relay.table(), Offers::new());
    for (name, gate) in &table.gates {
        let (readiness, requests) = (relay.server(name, gate).readiness, relay.in_flight(&gate.process).get() as u64);
        let offer =
            Offer { readiness, service: gate.service, ctx_per_slot: gate.ctx_per_slot, slots: gate.slots, requests };
        gate.route.aliases.iter().for_each(|alias| models::merge(&mut offers, alias, offer.clone()));
    }
    for peer in table.spec.peers.iter().filter(|_| with_peers) {
        for (alias, mut offer) in relay.peers.offers(&peer.host) {
            offer.requests += relay.in_flight(&peers::replica_id(&peer.host, &alias)).get() as u64;
            models::merge(&mut offers, &alias, offer);
        }
    }
    offers
}

pub fn replica_behind(relay: &Relay, name: &str, gate: &Gate) -> (Replica, Location) {
    let server = relay.server(name, gate);
    let free_slots = gate.slots as i64 - relay.in_flight(&gate.process).get() as i64;
    let replica = Replica { id: gate.process.clone(), readiness: server.readiness, free_slots };
    (
        replica,
        Location::Here {
            upstream: server.upstream,
            prefix: gate.route.prefix.clone(),
            is_on_demand: gate.on_demand.is_some(),
        },
    )
}

/// This host's come first.
pub fn replicas_of(relay: &Relay, alias: &str, with_peers: bool) -> Vec<(Replica, Location)> {
    let table = relay.table();
    let gates = table.gates.iter().filter(|(_, gate)| gate.route.aliases.iter().any(|served| served == alias));
    let mut replicas: Vec<_> = gates.map(|(name, gate)| replica_behind(relay, name, gate)).collect();
    for peer in table.spec.peers.iter().filter(|_| with_peers) {
        let Some(offer) = relay.peers.offers(&peer.host).remove(alias) else { continue };
        let id = peers::replica_id(&peer.host, alias);
        let free_slots = offer.slots as i64 - offer.requests as i64 - relay.in_flight(&id).get() as i64;
        let location = Location::Peer { upstream: peers::upstream_of(relay, peer).into(), host: peer.host.clone() };
        replicas.push((Replica { id, readiness: offer.readiness, free_slots }, location));
    }
    replicas
}

/// A relay that has only just started must not say that a peer's model does not exist.
pub async fn hear_from_peers(relay: &Relay) {
    relay.peers.note_use();
    while relay.table().spec.peers.iter().any(|peer| !relay.peers.was_asked(&peer.host)) {
        relay.changed.notified().await;
    }
}

pub fn unknown(relay: &Relay, model: String) -> Refusal {
    let table = relay.table();
    let away = table.spec.peers.iter().filter(|peer| relay.peers.trouble(&peer.host).is_some());
    let unseen = away.map(|peer| format!("; {} cannot be reached, and may have others", peer.host)).collect();
    Refusal::UnknownModel { model, known: offers(relay, true).into_keys().collect(), unseen }
}

/// For a request that names none: the one that its conversation is with, or the only one.
pub fn implied_model(relay: &Relay, offers: &Offers, head: &Parts, conversation: Option<u64>) -> Option<String> {
    let table = relay.table();
    let home = conversation.and_then(|conversation| relay.balancer.borrow().home_of(conversation).map(str::to_owned));
    let is_home =
        |alias: &&String| replicas_of(relay, alias, true).iter().any(|(replica, _)| Some(&replica.id) == home.as_ref());
    // A browser's question before a request is for any server to answer, by its own policy.
    let is_preflight = |alias: &&String| head.method == Method::OPTIONS && offers[*alias].readiness == Readiness::Ready;
    let is_only = |_: &&String| offers.len() == 1 || (table.gates.len() == 1 && table.spec.peers.is_empty());
    let resumes = head.uri.path().contains("/stream");
    offers.keys().find(|alias| (resumes && is_home(alias)) || is_preflight(alias) || is_only(alias)).cloned()
}
