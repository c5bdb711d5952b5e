//! Gets one request to a server: it waits for a replica, sends, and sends once more if that one ends without a word.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::body::BodyShare;
use super::catalogue::{self, Location};
use super::choose::{Readiness, Replica, ReplicaChoice};
use super::connection::{Entrance, Owner};
use super::keys::API_KEY_HEADER;
use super::metrics::Ticket;
use super::path::UPSTREAM;
use super::peers::{HOP_HEADER, PASSED_HEADER};
use super::refusal::Refusal;
use super::relay::{Count, Phase, Relay};
use super::reply::{Relayed, ReplyBody};
use super::turns::SeatHold;
use super::upstream::{Sender, Upstream};

const MOST_WAITING: usize = 1024;
/// A supervisor's news is in a file, which wakes nobody.
const POLL: Duration = Duration::from_millis(50);
/// After a failure, the time that a supervisor is given to say what became of its server.
const SHUNNED_FOR: Duration = Duration::from_millis(300);
const OF_ONE_CONNECTION: [&str; 7] =
    ["connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"];

pub enum Addressee {
    /// Whichever server has the port that it came in by, which a change may hand to another.
    Port(Rc<Entrance>),
    Model {
        alias: String,
        is_from_peer: bool,
    },
}

pub struct Errand {
    pub destination: Addressee,
    pub head: Parts,
    /// Less any `/upstream/MODEL`.
    pub path: String,
    pub body: Bytes,
    pub _share: BodyShare,
    pub conversation: Option<u64>,
    /// Without one, it is sent on without the server's key too.
    pub has_key: bool,
    pub is_on_loopback: bool,
    /// It only looks, so it loads no server and keeps none loaded.
    pub is_probe: bool,
}

/// Marks a reply that a server made.
#[derive(Clone)]
pub struct FromServer;

enum Miss {
    /// No server has seen it.
    Unsent,
    Lost(String),
}

/// A reply of which nothing has been relayed yet.
struct Begun {
    response: Response<Incoming>,
    first: Option<Bytes>,
    has_ended: bool,
    sender: Sender,
}

pub async fn deliver(
    relay: Rc<Relay>,
    mut errand: Errand,
    ticket: Rc<Ticket>,
    counted: Count,
) -> Result<Response<ReplyBody>, Refusal> {
    let (mut shunned, mut was_lost) = (Vec::new(), false);
    loop {
        let (replica, location) = wait_for_replica(&relay, &errand, &ticket, &shunned).await?;
        let in_flight = Count::of(&relay.in_flight(&replica.id));
        let mut place = (location.takes_turns() && !errand.is_probe).then(|| relay.seats.keep_loaded(&replica.id));
        let (upstream, mut lost) = match &location {
            Location::Here { upstream, .. } => (upstream.clone(), None),
            Location::Peer { upstream, host } => {
                (Some(upstream.clone()), Some(relay.peers.until_lost(host).boxed_local()))
            }
        };
        let upstream = upstream.ok_or_else(|| Refusal::Busy("its server has no address".into()))?;
        let sent = tokio::select! {
            biased;
            sent = send(&relay, &errand, &location, &upstream) => sent,
            Some(()) = async { lost.as_mut()?.await; Some(()) } => Err(Miss::Lost("its host was cut off".into())),
        };
        let miss = match sent {
            Ok(Begun { mut response, first, has_ended, sender }) => {
                ticket.status.set(Some(response.status()));
                ticket
                    .first_token
                    .set(first.as_ref().filter(|_| response.status().is_success()).map(|_| ticket.arrived.elapsed()));
                let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
                if let Some(client) = errand.head.extensions.remove::<OnUpgrade>().filter(|_| is_upgrade) {
                    let counts = [
                        Count::of(&relay.in_flight(&replica.id)),
                        Count::of(&relay.requests),
                        Count::of(&relay.connections),
                    ];
                    tokio::task::spawn_local(join(client, hyper::upgrade::on(&mut response), counts, place.take()));
                } else {
                    strip_connection_headers(response.headers_mut());
                }
                response.extensions_mut().insert(FromServer);
                let connection = (!is_upgrade).then(|| (relay.upstreams.clone(), upstream, sender));
                let counts = [in_flight, counted];
                return Ok(response.map(|rest| {
                    Box::pin(Relayed { first, rest, has_ended, lost, connection, ticket, counts, _place: place })
                        as ReplyBody
                }));
            }
            Err(miss) => miss,
        };
        if let (Location::Peer { host, .. }, Addressee::Model { alias, .. }) = (&location, &errand.destination) {
            relay.peers.pass_over(host, alias);
        }
        match miss {
            _ if errand.is_from_peer() => return Err(Refusal::PassedOver { was_sent: matches!(miss, Miss::Lost(_)) }),
            Miss::Lost(cause) if was_lost => return Err(Refusal::Lost(cause)),
            Miss::Lost(_) => {
                was_lost = true;
                ticket.note_retry();
            }
            Miss::Unsent => {}
        }
        shunned.retain(|(_, until)| *until > Instant::now());
        shunned.push((replica.id, Instant::now() + SHUNNED_FOR));
    }
}

/// The caller must count itself in before it next waits, so that no gate closes in between.
async fn wait_for_replica(
    relay: &Relay,
    errand: &Errand,
    ticket: &Ticket,
    shunned: &[(String, Instant)],
) -> Result<(Replica, Location), Refusal> {
    let (began, before) = (Instant::now(), ticket.waited.get().unwrap_or_default());
    let (mut waiting, mut place) = (None, None::<SeatHold>);
    loop {
        let waited = before + began.elapsed();
        ticket.waited.set(Some(waited));
        let (mut replicas, mut locations): (Vec<_>, Vec<_>) = errand.replicas(relay)?.into_iter().unzip();
        for replica in &mut replicas {
            if shunned.iter().any(|(id, until)| *id == replica.id && *until > Instant::now()) {
                replica.readiness = Readiness::Loading;
            }
        }
        let choice = relay.balancer.borrow_mut().choose(&replicas, errand.conversation);
        let (model, hold) = (ticket.model.borrow().clone(), relay.table().spec.hold);
        let refusal = match choice {
            ReplicaChoice::Take(index) => return Ok((replicas.swap_remove(index), locations.swap_remove(index))),
            ReplicaChoice::Ask(_) if errand.is_probe => {
                format!("{model} is not loaded, and only a request for work loads it")
            }
            // Only that host's scheduler can give it a turn, so the request waits there.
            ReplicaChoice::Ask(index) if matches!(locations[index], Location::Peer { .. }) => {
                return Ok((replicas.swap_remove(index), locations.swap_remove(index)));
            }
            ReplicaChoice::Wait | ReplicaChoice::Refuse(_) if errand.is_from_peer() => {
                return Err(Refusal::PassedOver { was_sent: false });
            }
            ReplicaChoice::Refuse(reason) => reason,
            _ if relay.phase() == Phase::Stopping => "the gateway is stopping".into(),
            _ if waited >= hold => {
                let state = replicas.iter().map(|replica| &replica.readiness).min().map_or("away", Readiness::name);
                format!("{model} is still {state} after {}", humantime::format_duration(hold))
            }
            _ if waiting.is_none() && relay.waiting.get() >= MOST_WAITING => {
                format!("{MOST_WAITING} requests are already waiting for their servers")
            }
            ReplicaChoice::Wait | ReplicaChoice::Ask(_) => {
                // Behind a closed gate it keeps its place in the queue too.
                let asked = if let ReplicaChoice::Ask(index) = choice {
                    Some(index)
                } else {
                    locations.iter().position(Location::takes_turns)
                };
                let process = asked.filter(|_| !errand.is_probe).map(|index| &replicas[index].id);
                if process != place.as_ref().map(|place| &place.process) {
                    place = process.map(|process| relay.seats.wait_for(process));
                }
                waiting.get_or_insert_with(|| (Count::of(&relay.waiting), ticket.begin_waiting()));
                let _ = tokio::time::timeout(POLL, relay.changed.notified()).await;
                continue;
            }
        };
        return Err(Refusal::Busy(refusal));
    }
}

async fn send(relay: &Relay, errand: &Errand, location: &Location, upstream: &Rc<Upstream>) -> Result<Begun, Miss> {
    let request = || errand.request(location, upstream).map_err(|error| Miss::Lost(error.to_string()));
    let mut sent = None;
    // A failure on a connection that had been idle may mean only that it was closed meanwhile.
    if let Some(mut sender) = relay.upstreams.take(upstream)
        && sender.ready().await.is_ok()
    {
        sent = sender.send_request(request()?).await.ok().map(|response| (response, sender));
    }
    let (mut response, sender) = match sent {
        Some(sent) => sent,
        None => {
            let mut sender = upstream.connect(&relay.tls).await.map_err(|_| Miss::Unsent)?;
            (sender.send_request(request()?).await.map_err(|error| Miss::Lost(error.to_string()))?, sender)
        }
    };
    match response.headers().get(PASSED_HEADER) {
        Some(passed) if passed == "sent" => return Err(Miss::Lost("its server on another host ended".into())),
        Some(_) => return Err(Miss::Unsent),
        None => {}
    }
    // Older builds send a stream's head before the request has a slot, and it can still be sent again after that.
    let (mut first, mut has_ended) = (None, false);
    if errand.head.method == Method::POST {
        let frame = response.body_mut().frame().await.transpose().map_err(|error| Miss::Lost(error.to_string()))?;
        (has_ended, first) = (frame.is_none(), frame.and_then(|frame| frame.into_data().ok()));
    }
    Ok(Begun { response, first, has_ended, sender })
}

impl Errand {
    fn is_from_peer(&self) -> bool {
        matches!(self.destination, Addressee::Model { is_from_peer: true, .. })
    }

    fn replicas(&self, relay: &Relay) -> Result<Vec<(Replica, Location)>, Refusal> {
        match &self.destination {
            Addressee::Model { alias, is_from_peer } => match catalogue::replicas_of(relay, alias, !is_from_peer) {
                none if none.is_empty() && !is_from_peer => Err(catalogue::unknown(relay, alias.clone())),
                replicas => Ok(replicas),
            },
            Addressee::Port(entrance) => {
                let (table, owner) = (relay.table(), entrance.terms.borrow().0.clone());
                let gate = if let Owner::Server(name) = &owner { table.gates.get_key_value(name) } else { None };
                let (name, gate) =
                    gate.ok_or_else(|| Refusal::Busy("the server of this port has been removed".into()))?;
                Ok(vec![catalogue::replica_behind(relay, name, gate)])
            }
        }
    }

    fn request(&self, location: &Location, upstream: &Upstream) -> hyper::http::Result<Request<Full<Bytes>>> {
        let start = match (&self.destination, location) {
            (Addressee::Port(_), _) => String::new(),
            (_, Location::Here { prefix, .. }) => prefix.clone(),
            (Addressee::Model { alias, .. }, _) => {
                format!("{UPSTREAM}{}", utf8_percent_encode(alias, NON_ALPHANUMERIC))
            }
        };
        let query = self.head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let request = Request::builder().method(&self.head.method).uri(format!("{start}{}{query}", self.path));
        let mut request = request.body(Full::new(self.body.clone()))?;
        let headers = request.headers_mut();
        headers.clone_from(&self.head.headers);
        if self.head.extensions.get::<OnUpgrade>().is_none() {
            strip_connection_headers(headers);
        }
        for name in ["authorization", API_KEY_HEADER, "expect", "content-length", HOP_HEADER] {
            headers.remove(name);
        }
        if !self.body.is_empty() || !self.head.method.is_safe() {
            headers.insert(header::CONTENT_LENGTH, self.body.len().into());
        }
        // On loopback a server may refuse names that it does not know, which is right only if the port is too.
        if !self.is_on_loopback || !headers.contains_key(header::HOST) {
            headers.insert(header::HOST, upstream.authority().try_into()?);
        }
        if let Some(key) = upstream.key.as_ref().filter(|_| self.has_key) {
            headers.insert(header::AUTHORIZATION, format!("Bearer {key}").try_into()?);
        }
        if matches!(location, Location::Peer { .. }) {
            headers.insert(HOP_HEADER, HeaderValue::from_static("1"));
        }
        Ok(request)
    }
}

fn strip_connection_headers(headers: &mut HeaderMap) {
    OF_ONE_CONNECTION.iter().for_each(|name| drop(headers.remove(*name)));
}

/// A WebSocket, or whatever else the two have agreed on.
async fn join(client: OnUpgrade, server: OnUpgrade, _counts: [Count; 3], _place: Option<SeatHold>) {
    if let (Ok(client), Ok(server)) = (client.await, server.await) {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await;
    }
}
