//! The models that a gateway serves, for its peers and for `/v1/models`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::choose::Readiness;
use crate::deploy::ServiceKind;

/// One alias, over all of its replicas.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub readiness: Readiness,
    pub service: ServiceKind,
    /// The least that a request can count on.
    pub ctx_per_slot: Option<u64>,
    /// Of the replicas that serve now.
    pub slots: u64,
    pub requests: u64,
}

/// By alias.
pub type Offers = BTreeMap<String, Offer>;

pub fn merge(offers: &mut Offers, alias: &str, mut offer: Offer) {
    if offer.readiness > Readiness::Unhealthy {
        offer.slots = 0;
    }
    if let Some(other) = offers.remove(alias) {
        offer.readiness = offer.readiness.min(other.readiness);
        offer.ctx_per_slot = offer.ctx_per_slot.into_iter().chain(other.ctx_per_slot).min();
        (offer.slots, offer.requests) = (offer.slots + other.slots, offer.requests + other.requests);
    }
    offers.insert(alias.into(), offer);
}

/// Clients read the context under three names, and Anthropic's look for `type` and `display_name`.
pub fn entry(alias: &str, offer: &Offer) -> Value {
    let (context, state) = (offer.ctx_per_slot, offer.readiness.name());
    json!({
        "id": alias, "object": "model", "type": "model", "display_name": alias, "created": 0, "owned_by": "llama-fleet",
        "context_length": context, "context_window": context, "meta": {"n_ctx": context},
        "state": state, "service": offer.service, "slots": offer.slots,
    })
}

pub fn list(offers: &Offers) -> Value {
    json!({"object": "list", "data": Vec::from_iter(offers.iter().map(|(alias, offer)| entry(alias, offer))), "has_more": false})
}
