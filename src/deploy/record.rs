//! What a host records: its events, and samples of each server. Both are stored formats, a line of JSON each.

use serde::{Deserialize, Serialize};

use crate::config::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum EventKind {
    /// It has a cause if the host was not shut down.
    Booted,
    Ready,
    Crashed,
    Stalled,
    /// These two have lasted for a while.
    Waiting,
    Unhealthy,
    /// Nothing will start it again.
    Failed,
    Stopped,
    /// These two are of a server that is on demand.
    Loaded,
    Evicted,
    Applied,
    Undone,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostEvent {
    /// Microseconds since 1970.
    pub time_us: u64,
    /// The server's, or empty for the whole host.
    pub name: String,
    pub kind: EventKind,
    pub cause: String,
    /// Of the server's log, that explain it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
}

/// An event as `fleet events` and a notification give it. Fields may be added; none may change its name or meaning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FleetEvent {
    pub time: String,
    pub host: String,
    pub name: String,
    pub kind: EventKind,
    pub cause: String,
    pub lines: Vec<String>,
    /// Whether something went wrong.
    pub trouble: bool,
}

impl HostEvent {
    pub fn seconds(&self) -> u64 {
        self.time_us / 1_000_000
    }

    pub fn is_trouble(&self) -> bool {
        use EventKind::*;
        matches!(self.kind, Crashed | Stalled | Waiting | Unhealthy | Failed | Undone) || self.is_outage()
    }

    pub fn is_outage(&self) -> bool {
        self.kind == EventKind::Booted && !self.cause.is_empty()
    }

    pub fn on(self, host: &str) -> FleetEvent {
        let (time, trouble) = (crate::base::machine::rfc3339(self.seconds()), self.is_trouble());
        let HostEvent { name, kind, cause, lines, .. } = self;
        FleetEvent { time, host: host.into(), name, kind, cause, lines, trouble }
    }
}

/// How a server has ended by no order since it was last stopped, across supervisors and boots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endings {
    pub restarts: u32,
    pub last: Option<HostEvent>,
}

impl Endings {
    /// `events` are a host's, oldest first.
    pub fn of(name: &str, events: &[HostEvent]) -> Endings {
        let (mut endings, mut is_up) = (Endings::default(), false);
        for event in events.iter().filter(|event| event.name == name || event.name.is_empty()) {
            let has_given_up = endings.last.as_ref().is_some_and(|last| last.kind == EventKind::Failed);
            match event.kind {
                EventKind::Ready | EventKind::Loaded if has_given_up => (endings, is_up) = (Endings::default(), true),
                EventKind::Ready | EventKind::Loaded => is_up = true,
                EventKind::Evicted => is_up = false,
                EventKind::Stopped => (endings, is_up) = (Endings::default(), false),
                EventKind::Booted if !is_up || !event.is_outage() => is_up = false,
                EventKind::Booted | EventKind::Crashed | EventKind::Stalled | EventKind::Failed => {
                    endings.restarts += u32::from(event.kind != EventKind::Failed);
                    (endings.last, is_up) = (Some(event.clone()), false);
                }
                EventKind::Waiting | EventKind::Unhealthy | EventKind::Applied | EventKind::Undone => {}
            }
        }
        endings
    }
}

/// What the requests that ended in some time came to, from the timings in the server's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, derive_more::Add, derive_more::Sum)]
#[serde(default)]
pub struct WorkDone {
    pub requests: u64,
    /// Prompt tokens that were read, and the time that it took.
    pub read: u64,
    pub read_ms: u64,
    /// Prompt tokens that came from the cache.
    pub reused: u64,
    pub generated: u64,
    pub generated_ms: u64,
    /// A draft's tokens, and those that the model took.
    pub drafted: u64,
    pub accepted: u64,
}

impl WorkDone {
    pub fn since(&self, earlier: &WorkDone) -> WorkDone {
        let gain = |figure: fn(&WorkDone) -> u64| figure(self).saturating_sub(figure(earlier));
        WorkDone {
            requests: gain(|work| work.requests),
            read: gain(|work| work.read),
            read_ms: gain(|work| work.read_ms),
            reused: gain(|work| work.reused),
            generated: gain(|work| work.generated),
            generated_ms: gain(|work| work.generated_ms),
            drafted: gain(|work| work.drafted),
            accepted: gain(|work| work.accepted),
        }
    }

    /// Tokens a second.
    pub fn prefill_speed(&self) -> Option<f64> {
        ratio(self.read.saturating_mul(1000), self.read_ms)
    }

    pub fn generation_speed(&self) -> Option<f64> {
        ratio(self.generated.saturating_mul(1000), self.generated_ms)
    }

    /// From 0 to 1.
    pub fn cache_reuse(&self) -> Option<f64> {
        ratio(self.reused, self.reused.saturating_add(self.read))
    }

    pub fn draft_acceptance(&self) -> Option<f64> {
        ratio(self.accepted, self.drafted)
    }

    pub fn is_none(&self) -> bool {
        *self == WorkDone::default()
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// One server through one period. Each figure that comes and goes is the highest that was seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerSample {
    /// The period's end, in seconds since 1970.
    pub time: u64,
    pub queued: usize,
    pub busy: usize,
    /// The tokens that its slots hold.
    pub context: Option<u64>,
    #[serde(skip_serializing_if = "WorkDone::is_none")]
    pub work: WorkDone,
    pub vram_mib: Option<u64>,
    pub ram_mib: u64,
    /// Of mapped files, read from the disk.
    pub paged_mib: u64,
    /// The first of its cards that was slowed down, and by what.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled: Option<(usize, Throttle)>,
}

impl ServerSample {
    pub const PERIOD_SECONDS: u64 = 15;
    pub const KEPT_SECONDS: u64 = 24 * 3600;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Throttle {
    Heat,
    Power,
}

/// Where a host posts the events that need a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotifySpec {
    /// The fleet's name for the host.
    pub host: String,
    /// The URL may be a secret, so it is always in a file.
    pub url_file: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordQuery {
    pub site: Site,
    /// Seconds since 1970.
    pub events_since: u64,
    /// A server, and how many seconds of its latest samples.
    pub samples: Option<(String, u64)>,
}

/// Each oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostRecord {
    pub events: Vec<HostEvent>,
    pub samples: Vec<ServerSample>,
}

#[cfg(test)]
mod tests {
    use super::EventKind::*;
    use super::*;

    /// The restarts and the last ending's kind. `Booted` is a power cut.
    fn endings(kinds: &[EventKind]) -> (u32, Option<EventKind>) {
        let event = |&kind| {
            let name = if kind == Booted { "" } else { "chat" }.into();
            HostEvent { time_us: 0, name, kind, cause: "a cause".into(), lines: Vec::new() }
        };
        let found = Endings::of("chat", &Vec::from_iter(kinds.iter().map(event)));
        (found.restarts, found.last.map(|last| last.kind))
    }

    #[test]
    fn a_power_cut_is_a_restart_only_of_what_was_up() {
        assert_eq!(endings(&[Ready, Crashed, Ready, Booted, Ready]), (2, Some(Booted)));
        assert_eq!(endings(&[Loaded, Evicted, Booted]), (0, None));
        assert_eq!(endings(&[Ready, Stopped, Booted]), (0, None));
    }

    #[test]
    fn an_operators_stop_or_start_begins_the_count_again() {
        assert_eq!(endings(&[Ready, Stalled, Ready, Stopped, Ready]), (0, None));
        assert_eq!(endings(&[Ready, Crashed, Failed]), (1, Some(Failed)));
        assert_eq!(endings(&[Ready, Crashed, Failed, Ready]), (0, None));
    }
}
