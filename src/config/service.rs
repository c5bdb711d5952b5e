//! A profile's `service` keys: how its server is supervised.

use std::time::Duration;

use super::{Field, Item, Shape, Span};
use crate::base::GIB;
use crate::llama::{Kind, Value};

const START_TIMEOUT: &str = "2m";
const STALL_TIMEOUT: &str = "2m";
const DRAIN_TIMEOUT: &str = "1m";
const RESTART_LIMIT: &str = "5";
const RESTART_WINDOW: &str = "10m";
const KEEP_CACHE_LIMIT: (&str, u64) = ("32GiB", 32 * GIB);

#[derive(Clone, Debug)]
pub struct Service {
    pub start_timeout: Duration,
    pub stall_timeout: Duration,
    pub drain_timeout: Duration,
    pub restart_limit: u32,
    pub restart_window: Duration,
    pub idle_timeout: Option<Duration>,
    pub is_warm: bool,
    /// The most bytes of saved slots, if it keeps any.
    pub keep_cache: Option<u64>,
    pub user: Option<String>,
    pub unit: Vec<Directive>,
}

/// A line for the unit, in systemd's own syntax.
#[derive(Clone, Debug)]
pub struct Directive {
    /// `Unit` or `Service`, where the profile says which.
    pub section: Option<String>,
    pub name: String,
    pub value: String,
    pub span: Span,
}

pub fn service_shape() -> Shape {
    let time = |name, doc, default| Field::new(name, Shape::Duration, doc).or(default);
    let switch = |name, doc| Field::new(name, Shape::Value(Kind::Switch), doc).or("false");
    let values = || Shape::one_or_more(Shape::TEXT);
    let unit = Shape::map(Shape::Either(vec![values(), Shape::map(values())]));
    let (restarts, user) = (Shape::int(0, 1000), Shape::Checked(check_user));
    Shape::Record(vec![
        time("start_timeout", "How long loading may go without advancing.", START_TIMEOUT),
        time("stall_timeout", "How long a server with work may show no progress before it is replaced.", STALL_TIMEOUT),
        time("drain_timeout", "How long a stop waits for running requests.", DRAIN_TIMEOUT),
        Field::new("restart_limit", restarts, "Restarts within `restart_window` before the server is left failed.")
            .or(RESTART_LIMIT),
        time("restart_window", "The period that `restart_limit` counts over.", RESTART_WINDOW),
        Field::new(
            "idle_timeout",
            Shape::Duration,
            "On demand: how long it stays loaded unused. Default: until its room is needed.",
        ),
        switch("warm", "On demand: it comes back by itself when there is room and nobody waits."),
        switch("keep_cache", "Its slots are saved when it is unloaded or restarted, and restored."),
        Field::new("keep_cache_limit", Shape::Size, "The most that its saved slots take on disk.")
            .or(KEEP_CACHE_LIMIT.0),
        Field::new("user", user, "The account for a system unit. Default: a transient one of its own."),
        Field::new(
            "unit",
            unit,
            "More directives for the unit, such as `{Nice: 5}`, or maps of them under `Unit` and `Service`.",
        ),
    ])
}

fn check_user(name: &str) -> Result<(), &'static str> {
    super::shape::check_name(name.trim_start_matches('_')).map_err(|_| "the name of an account")
}

impl Service {
    pub(super) fn read(profile: &Item) -> Service {
        let time = |name: &str, default| {
            let set = profile.count(&format!("service.{name}")).map(Duration::from_millis);
            set.or_else(|| humantime::parse_duration(default).ok()).unwrap_or_default()
        };
        let restart_limit = profile.count("service.restart_limit").or(RESTART_LIMIT.parse().ok());
        let is_on = |key| profile.get(key).and_then(Item::value) == Some(&Value::Bool(true));
        Service {
            start_timeout: time("start_timeout", START_TIMEOUT),
            stall_timeout: time("stall_timeout", STALL_TIMEOUT),
            drain_timeout: time("drain_timeout", DRAIN_TIMEOUT),
            restart_limit: restart_limit.unwrap_or_default() as u32,
            restart_window: time("restart_window", RESTART_WINDOW),
            idle_timeout: profile.count("service.idle_timeout").map(Duration::from_millis),
            is_warm: is_on("service.warm"),
            keep_cache: is_on("service.keep_cache")
                .then(|| profile.count("service.keep_cache_limit").unwrap_or(KEEP_CACHE_LIMIT.1)),
            user: profile.string("service.user"),
            unit: profile.entries("service.unit").flat_map(|(name, item)| directives(None, name, item)).collect(),
        }
    }
}

fn directives(section: Option<&str>, name: &str, item: &Item) -> Vec<Directive> {
    if item.is_map() {
        return item.pairs().flat_map(|(inner, item)| directives(Some(name), inner, item)).collect();
    }
    let directive = |value: &Item| {
        let (section, name) = (section.map(str::to_owned), name.to_owned());
        Some(Directive { section, name, value: value.as_text()?.into(), span: item.key_span.clone() })
    };
    item.items().iter().filter_map(directive).collect()
}
