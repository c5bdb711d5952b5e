//! What the gateway counts, for one `/metrics` that asks no server anything.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::choose::Readiness;
use super::models::Offers;
use super::usage::ReplyEnds;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SECONDS: [f64; 12] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0, 180.0, 600.0];
/// As nginx logs a request whose client left.
const CLIENT_LEFT: u16 = 499;

type Labels = Vec<(&'static str, String)>;
type Timings = Family<Labels, Histogram, fn() -> Histogram>;

#[derive(Clone)]
pub struct Metrics(Rc<Families>);

struct Families {
    requests: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    retries: Family<Labels, Counter>,
    tokens: [Family<Labels, Counter>; 2],
    waits: Timings,
    first_tokens: Timings,
    waiting: Family<Labels, Gauge>,
}

impl Metrics {
    pub fn new() -> Metrics {
        let timings = || Timings::new_with_constructor(|| Histogram::new(SECONDS));
        Metrics(Rc::new(Families {
            requests: Family::default(),
            errors: Family::default(),
            retries: Family::default(),
            tokens: Default::default(),
            waits: timings(),
            first_tokens: timings(),
            waiting: Family::default(),
        }))
    }

    pub fn text(&self, offers: &Offers) -> String {
        let Families { requests, errors, retries, tokens, waits, first_tokens, waiting } = &*self.0;
        let [up, in_flight, queued] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
        for (alias, offer) in offers {
            let model = vec![label("model", alias)];
            up.get_or_create(&model).set((offer.readiness <= Readiness::Sleeping).into());
            in_flight.get_or_create(&model).set(offer.requests as i64);
            queued.get_or_create(&model).set(offer.requests.saturating_sub(offer.slots) as i64);
            waiting.get_or_create(&model).inc_by(0);
        }
        let mut registry = Registry::with_prefix("fleet_gateway");
        registry.register("requests", "Requests that have ended, by their status", requests.clone());
        registry.register("errors", "Requests that were refused, failed or cut short", errors.clone());
        registry.register("retries", "Requests that were sent again after their server ended", retries.clone());
        registry.register("prompt_tokens", "Tokens of prompts, cached ones included", tokens[0].clone());
        registry.register("generated_tokens", "Tokens that were generated", tokens[1].clone());
        registry.register("wait_seconds", "Time spent waiting for a server to serve", waits.clone());
        registry.register(
            "time_to_first_token_seconds",
            "Time from a request to its reply's first byte",
            first_tokens.clone(),
        );
        registry.register("model_up", "Whether a replica serves", up);
        registry.register("requests_waiting", "Requests that wait for a server to serve", waiting.clone());
        registry.register("requests_in_flight", "Requests that servers have", in_flight);
        registry.register("requests_queued", "The part of those that has no slot yet", queued);
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

fn label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, value.replace(|c: char| c == '"' || c == '\\' || c.is_control(), "_"))
}

/// One request's account. It is settled when the request has ended, however it did.
pub struct Ticket {
    metrics: Metrics,
    pub arrived: Instant,
    pub key: RefCell<Rc<str>>,
    /// Only a known one, so that clients cannot make up labels.
    pub model: RefCell<String>,
    pub status: Cell<Option<StatusCode>>,
    pub was_cut: Cell<bool>,
    pub waited: Cell<Option<Duration>>,
    pub first_token: Cell<Option<Duration>>,
    pub ends: RefCell<ReplyEnds>,
}

impl Ticket {
    pub fn new(metrics: &Metrics) -> Ticket {
        Ticket {
            metrics: metrics.clone(),
            arrived: Instant::now(),
            key: RefCell::default(),
            model: RefCell::default(),
            status: Cell::default(),
            was_cut: Cell::default(),
            waited: Cell::default(),
            first_token: Cell::default(),
            ends: RefCell::default(),
        }
    }

    fn labels(&self) -> Labels {
        vec![label("model", &self.model.borrow()), label("key", &self.key.borrow())]
    }

    pub fn note_retry(&self) {
        self.metrics.0.retries.get_or_create(&self.labels()).inc();
    }

    /// It counts as waiting for as long as the result lives.
    pub fn begin_waiting(&self) -> WaitingMark {
        let gauge = self.metrics.0.waiting.get_or_create(&vec![label("model", &self.model.borrow())]).clone();
        gauge.inc();
        WaitingMark(gauge)
    }
}

pub struct WaitingMark(Gauge);

impl Drop for WaitingMark {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (families, mut labels) = (&self.metrics.0, self.labels());
        let status = self.status.get().map_or(CLIENT_LEFT, |status| status.as_u16());
        // The gateway's own answers, such as to a scrape, are no work of any model.
        if status < 400 && self.model.borrow().is_empty() {
            return;
        }
        families
            .errors
            .get_or_create(&labels)
            .inc_by((self.was_cut.get() || (status >= 400 && status != CLIENT_LEFT)).into());
        for (family, time) in [(&families.waits, &self.waited), (&families.first_tokens, &self.first_token)] {
            time.get().into_iter().for_each(|time| family.get_or_create(&labels).observe(time.as_secs_f64()));
        }
        for (family, tokens) in families.tokens.iter().zip(self.ends.borrow().tokens()) {
            family.get_or_create(&labels).inc_by(tokens);
        }
        labels.push(("status", status.to_string()));
        families.requests.get_or_create(&labels).inc();
    }
}
