//! What other hosts' gateways serve, and whether they can be reached.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Request, StatusCode};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::choose::Readiness;
use super::models::Offers;
use super::path::OFFERS;
use super::relay::Relay;
use super::say;
use super::upstream::Upstream;
use crate::deploy::PeerSpec;

/// On a request from a peer. Such a request is never passed on again, so there can be no loop.
pub const HOP_HEADER: &str = "x-fleet-hop";
/// On the answer to one that was not served: `sent` if a server had it and ended, and otherwise `unsent`.
pub const PASSED_HEADER: &str = "x-fleet-passed";

const TIMEOUT: Duration = Duration::from_secs(3);
/// While requests wait, while there are any, and when there have been none for `QUIET_AFTER`.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(10)];
const QUIET_AFTER: Duration = Duration::from_secs(30);
/// One lost poll only keeps new requests away. After this many, those that the peer has are given up.
const MISSES_UNTIL_LOST: u32 = 2;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Peers {
    known: RefCell<BTreeMap<String, Peer>>,
    used_at: Cell<Option<Instant>>,
    wake: Notify,
}

#[derive(Default)]
struct Peer {
    /// As it last told them, with the requests that are not ours. `None` until it has answered.
    offers: Option<Offers>,
    trouble: Option<String>,
    misses: watch::Sender<u32>,
}

impl Peers {
    /// They are remembered while it is away, so that requests wait for it.
    pub fn offers(&self, host: &str) -> Offers {
        let known = self.known.borrow();
        let Some(peer) = known.get(host) else { return Offers::new() };
        let mut offers = peer.offers.clone().unwrap_or_default();
        offers
            .values_mut()
            .filter(|_| peer.trouble.is_some())
            .for_each(|offer| offer.readiness = Readiness::Unreachable);
        offers
    }

    pub fn was_asked(&self, host: &str) -> bool {
        self.known.borrow().contains_key(host)
    }

    pub fn trouble(&self, host: &str) -> Option<String> {
        self.known.borrow().get(host)?.trouble.clone()
    }

    pub fn ask_now(&self) {
        self.wake.notify_one();
    }

    /// After a quiet time, what is known is old.
    pub fn note_use(&self) {
        if self.used_at.replace(Some(Instant::now())).is_none_or(|time| time.elapsed() > QUIET_AFTER) {
            self.ask_now();
        }
    }

    /// Until its next answer, which is asked for now.
    pub fn pass_over(&self, host: &str, alias: &str) {
        let mut known = self.known.borrow_mut();
        if let Some(offer) = known.get_mut(host).and_then(|peer| peer.offers.as_mut()?.get_mut(alias)) {
            offer.readiness = Readiness::Changing;
        }
        self.ask_now();
    }

    /// A host that is cut off closes no connection, so nothing else would end a request that it has.
    pub fn until_lost(&self, host: &str) -> impl Future<Output = ()> + use<> {
        let mut misses = self.known.borrow_mut().entry(host.into()).or_default().misses.subscribe();
        async move { drop(misses.wait_for(|misses| *misses >= MISSES_UNTIL_LOST).await) }
    }

    fn note(&self, host: &str, answer: Result<Offers>) {
        let mut known = self.known.borrow_mut();
        let peer = known.entry(host.into()).or_default();
        let trouble = answer.as_ref().err().map(|error| format!("{error:#}"));
        match (&peer.trouble, &trouble) {
            (None, Some(trouble)) => say(&format!("warning: {host} is passed over: {trouble}")),
            (Some(_), None) => say(&format!("{host} is back")),
            _ => {}
        }
        peer.misses.send_modify(|misses| *misses = if trouble.is_some() { *misses + 1 } else { 0 });
        (peer.trouble, peer.offers) = (trouble, answer.ok().or(peer.offers.take()));
    }
}

pub fn replica_id(host: &str, alias: &str) -> String {
    format!("{host}/{alias}")
}

pub fn upstream_of(relay: &Relay, peer: &PeerSpec) -> Upstream {
    let key = peer.key_file.as_ref().and_then(|path| relay.keys.first_in(path, &relay.table().home));
    Upstream { address: peer.address.clone(), port: peer.port, is_tls: peer.is_tls, key }
}

pub async fn keep_polling(relay: Rc<Relay>) {
    // Its own certificate is one that it trusts in a peer.
    relay.report();
    loop {
        let table = relay.table();
        join_all(table.spec.peers.iter().map(async |peer| {
            let answer = timeout(TIMEOUT, ask(&relay, peer)).await;
            relay.peers.note(&peer.host, answer.unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer"))));
            relay.changed.notify_waiters();
        }))
        .await;
        let is_quiet =
            relay.requests.get() == 0 && relay.peers.used_at.get().is_none_or(|time| time.elapsed() > QUIET_AFTER);
        let pause = if relay.waiting.get() > 0 { PAUSES[0] } else { PAUSES[1 + usize::from(is_quiet)] };
        tokio::select! {
            () = sleep(pause), if !table.spec.peers.is_empty() => {}
            () = relay.peers.wake.notified() => sleep(PAUSES[0] / 10).await,
        }
    }
}

async fn ask(relay: &Relay, peer: &PeerSpec) -> Result<Offers> {
    let upstream = upstream_of(relay, peer);
    let mut request = Request::get(OFFERS).header(HOST, upstream.authority());
    if let Some(key) = &upstream.key {
        request = request.header(AUTHORIZATION, format!("Bearer {key}"));
    }
    let response = upstream.connect(&relay.tls).await?.send_request(request.body(Full::default())?).await?;
    let status = response.status();
    ensure!(
        status != StatusCode::UNAUTHORIZED,
        "it refuses this gateway's first key; give both the same `api_key_file`"
    );
    ensure!(status.is_success(), "it answers {status}");
    let body =
        Limited::new(response.into_body(), MOST_BYTES).collect().await.map_err(|error| anyhow::anyhow!(error))?;
    let mut offers: Offers = serde_json::from_slice(&body.to_bytes())?;
    for (alias, offer) in &mut offers {
        offer.requests = offer.requests.saturating_sub(relay.in_flight(&replica_id(&peer.host, alias)).get() as u64);
    }
    Ok(offers)
}
