//! Takes one request in: checks its key, answers what is the gateway's to answer, and works out where the rest goes.

use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::header::{
    ACCEPT, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_ENCODING,
    CONTENT_TYPE, HeaderValue, LOCATION, ORIGIN, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use serde_json::json;

use super::choose::Readiness;
use super::connection::{Entrance, Owner};
use super::deliver::{Addressee, Errand, deliver};
use super::metrics::{self, Ticket};
use super::path::{self, RoutePurpose};
use super::peers::HOP_HEADER;
use super::refusal::{Api, Refusal};
use super::relay::{Count, Relay};
use super::reply::{self, ReplyBody};
use super::request::{self, Asked};
use super::{catalogue, models};
use crate::base::address;

/// A larger body is read on another thread, so that streams do not pause for it.
const QUICKLY_READ_BYTES: usize = 256 << 10;

type Answered = Result<Response<ReplyBody>, Refusal>;

pub async fn answer(relay: &Rc<Relay>, entrance: &Rc<Entrance>, request: Request<Incoming>) -> Response<ReplyBody> {
    let (api, origin) = (Api::of(request.uri().path()), request.headers().get(ORIGIN).cloned());
    let (head, body) = request.into_parts();
    let ticket = Rc::new(Ticket::new(&relay.metrics));
    let is_preflight = head.method == Method::OPTIONS;
    let exchange = Exchange { relay, entrance, ticket: ticket.clone(), api, head };
    let owner = entrance.terms.borrow().0.clone();
    let answered = match owner {
        _ if relay.is_crowded() => Err(Refusal::Busy("the gateway has too many connections".into())),
        Owner::Gateway => exchange.at_the_gateways_address(body).await,
        Owner::Server(name) => exchange.at_a_servers_port(name, body).await,
    };
    let mut response =
        answered.unwrap_or_else(|refusal| if is_preflight { allow_browser() } else { reply::refuse(api, &refusal) });
    if response.extensions().get::<Pending>().is_none() {
        ticket.status.set(Some(response.status()));
    }
    // A server's reply has its own policy. Ours follow llama-server's default.
    if let Some(origin) = origin.filter(|_| response.extensions().get::<super::deliver::FromServer>().is_none()) {
        response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    }
    response
}

/// Marks a reply that was begun before its real status was known.
#[derive(Clone)]
struct Pending;

struct Exchange<'a> {
    relay: &'a Rc<Relay>,
    entrance: &'a Rc<Entrance>,
    ticket: Rc<Ticket>,
    api: Api,
    head: Parts,
}

impl Exchange<'_> {
    /// Returns whether it has a key. Without one it may only see what llama-server shows to anybody.
    fn admit(&self, is_public: bool) -> Result<bool, Refusal> {
        let terms = self.entrance.terms.borrow();
        match self.relay.keys.admit(&terms.1.keys, &self.relay.table().home, &self.head.headers) {
            Some(name) => {
                self.ticket.key.replace(name);
                Ok(true)
            }
            None if is_public || self.head.method == Method::OPTIONS => Ok(false),
            None => Err(Refusal::Unauthorized),
        }
    }

    async fn at_a_servers_port(self, name: String, body: Incoming) -> Answered {
        let table = self.relay.table();
        let gate = table.gates.get(&name);
        let path = self.head.uri.path().to_owned();
        let purpose = path::purpose(&self.head.method, &path, gate.map_or("", |gate| &gate.route.prefix));
        let has_key =
            self.admit(matches!(purpose, RoutePurpose::Health | RoutePurpose::Models | RoutePurpose::Page))?;
        match (&purpose, gate.map(|gate| self.relay.server(&name, gate).readiness)) {
            (RoutePurpose::Administration, _) => Err(Refusal::Administrative),
            // Its clients are served all through a change, so a load balancer should keep sending them.
            (RoutePurpose::Health, Some(Readiness::Changing | Readiness::Unloaded | Readiness::LoadingOnDemand)) => {
                Ok(healthy())
            }
            (RoutePurpose::Models, Some(readiness)) if readiness.is_to_be_asked() => {
                let mut offers = catalogue::offers(self.relay, false);
                offers.retain(|alias, _| gate.is_some_and(|gate| gate.route.aliases.contains(alias)));
                Ok(reply::json(StatusCode::OK, &models::list(&offers)))
            }
            (RoutePurpose::Health, Some(Readiness::Loading)) => Err(Refusal::Busy("Loading model".into())),
            _ => {
                self.ticket
                    .model
                    .replace(gate.and_then(|gate| gate.route.aliases.first().cloned()).unwrap_or_default());
                let (body, share) = self.relay.bodies.read(body).await?;
                // What is wrong with a body is the server's to say, as it was before there was a gateway.
                let asked = if purpose == RoutePurpose::Generation {
                    self.read(&body).await.unwrap_or_default()
                } else {
                    Asked::default()
                };
                let destination = Addressee::Port(self.entrance.clone());
                self.send(destination, path, (body, share), asked, has_key).await
            }
        }
    }

    async fn at_the_gateways_address(self, body: Incoming) -> Answered {
        let (relay, is_from_peer) = (self.relay, self.head.headers.contains_key(HOP_HEADER));
        let whole_path = self.head.uri.path().to_owned();
        if !is_from_peer && path::purpose(&self.head.method, &whole_path, "") != RoutePurpose::Offers {
            catalogue::hear_from_peers(relay).await;
        }
        let offers = catalogue::offers(relay, !is_from_peer);
        let named = path::named_model(&whole_path, |model| offers.contains_key(model));
        let path = named.as_ref().map_or(whole_path.as_str(), |(_, rest)| rest).to_owned();
        let purpose = path::purpose(&self.head.method, &path, "");
        let has_key = self.admit(matches!(purpose, RoutePurpose::Health | RoutePurpose::Page))?;
        let unknown = |model: String| match has_key {
            true => catalogue::unknown(relay, model),
            false => Refusal::Unauthorized,
        };
        match (&purpose, &named) {
            (RoutePurpose::Administration, _) => return Err(Refusal::Administrative),
            (_, Some((_, ""))) => return Ok(redirect(&format!("{whole_path}/"))),
            (_, Some(_)) => {}
            _ if self.head.method == Method::OPTIONS => {}
            (RoutePurpose::Health, _) => return Ok(healthy()),
            (RoutePurpose::Models, _) => return Ok(reply::json(StatusCode::OK, &models::list(&offers))),
            (RoutePurpose::Model(model), _) => {
                let offer = offers.get(model).ok_or_else(|| unknown(model.clone()))?;
                return Ok(reply::json(StatusCode::OK, &models::entry(model, offer)));
            }
            (RoutePurpose::Offers, _) => {
                return Ok(reply::json(StatusCode::OK, &json!(catalogue::offers(relay, false))));
            }
            (RoutePurpose::Metrics, _) if !self.head.uri.query().is_some_and(|query| query.contains("model=")) => {
                return Ok(reply::whole(StatusCode::OK, metrics::CONTENT_TYPE, relay.metrics.text(&offers)));
            }
            _ => {}
        }

        let (body, share) = relay.bodies.read(body).await?;
        let mut asked = match self.read(&body).await {
            // The path has said where it goes, so the body is the server's to judge.
            Err(_) if named.is_some() => Asked::default(),
            asked => asked?,
        };
        asked.wants_stream &= purpose == RoutePurpose::Generation && !is_from_peer;
        let model = match named.map(|(model, _)| model).or(asked.model.take()) {
            Some(model) if offers.contains_key(&model) => model,
            Some(_) if is_from_peer => return Err(Refusal::PassedOver { was_sent: false }),
            Some(model) => return Err(unknown(model)),
            None => catalogue::implied_model(relay, &offers, &self.head, asked.conversation).ok_or_else(|| {
                if has_key { Refusal::NoModel(offers.keys().cloned().collect()) } else { Refusal::Unauthorized }
            })?,
        };
        self.ticket.model.replace(model.clone());
        self.send(Addressee::Model { alias: model, is_from_peer }, path, (body, share), asked, has_key).await
    }

    async fn read(&self, body: &bytes::Bytes) -> Result<Asked, Refusal> {
        let headers = &self.head.headers;
        if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Refusal::Malformed(
                "no model can be found in a compressed body; name it in the path, under /upstream/".into(),
            ));
        }
        let content_type =
            headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
        let (query, body) = (self.head.uri.query().unwrap_or_default().to_owned(), body.clone());
        let conversation = request::conversation_in(headers, &query);
        let is_quick = body.len() <= QUICKLY_READ_BYTES;
        let read = move || request::read(&content_type, &query, &body);
        let asked = if is_quick {
            read()
        } else {
            tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.to_string()))
        };
        asked
            .map(|asked| Asked { conversation: conversation.or(asked.conversation), ..asked })
            .map_err(Refusal::Malformed)
    }

    async fn send(
        self,
        destination: Addressee,
        path: String,
        (body, share): (bytes::Bytes, super::body::BodyShare),
        asked: Asked,
        has_key: bool,
    ) -> Answered {
        let Exchange { relay, entrance, ticket, api, head } = self;
        let is_on_loopback = address::is_loopback(&entrance.terms.borrow().1.bind);
        let (conversation, counted) = (asked.conversation, Count::of(&relay.requests));
        let is_probe = !has_key || only_looks(&head);
        let errand =
            Errand { destination, head, path, body, _share: share, conversation, has_key, is_on_loopback, is_probe };
        let mut delivery = deliver(relay.clone(), errand, ticket.clone(), counted).boxed_local();
        let spec = &relay.table().spec;
        if !asked.wants_stream || spec.keep_alive == Duration::ZERO {
            return delivery.await;
        }
        // A refusal that is about to come anyway should keep its status.
        let silence = if spec.hold <= spec.keep_alive * 2 {
            spec.keep_alive.max(spec.hold + Duration::from_secs(1))
        } else {
            spec.keep_alive
        };
        match tokio::time::timeout(silence, &mut delivery).await {
            Ok(answered) => answered,
            Err(_) => {
                let mut response = reply::kept_alive(delivery, api, spec.keep_alive, ticket);
                response.extensions_mut().insert(Pending);
                Ok(response)
            }
        }
    }
}

/// A person who opens llama-server's page wants the model, and so does a WebSocket.
fn only_looks(head: &Parts) -> bool {
    let accepted = head.headers.get(ACCEPT).and_then(|accepted| accepted.to_str().ok()).unwrap_or_default();
    let opens_the_page = head.uri.path().ends_with('/') && accepted.starts_with("text/html");
    head.method.is_safe() && !head.headers.contains_key(UPGRADE) && !opens_the_page
}

/// With no server to ask, a browser must still be let to send the request that will load one.
fn allow_browser() -> Response<ReplyBody> {
    let mut response = reply::whole(StatusCode::OK, "text/plain", "");
    let allowed = [(ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"), (ACCESS_CONTROL_ALLOW_HEADERS, "*, Authorization")];
    response.headers_mut().extend(allowed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn healthy() -> Response<ReplyBody> {
    reply::json(StatusCode::OK, &json!({"status": "ok"}))
}

/// llama-server's page asks for its files by relative paths.
fn redirect(to: &str) -> Response<ReplyBody> {
    let mut response = reply::whole(StatusCode::PERMANENT_REDIRECT, "text/plain", "");
    response.headers_mut().extend(HeaderValue::from_str(to).map(|to| (LOCATION, to)));
    response
}
