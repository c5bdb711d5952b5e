//! What the record adds to one server's status: its recent work and events, and why it is slow.

use serde::Serialize;

use crate::check::slowness::{self, Evidence, Slowness};
use crate::deploy::{FleetEvent, HostRecord, Observed, ServerSample, ServiceKind, WorkDone};

const EVENTS_SHOWN: usize = 6;

#[derive(Serialize)]
pub struct Explanation {
    pub recent: RecentWork,
    pub slowness: Vec<Slowness>,
    /// The latest, oldest first.
    pub events: Vec<FleetEvent>,
}

/// Of the requests that ended in so many seconds. Speeds are in tokens a second, and shares from 0 to 1.
#[derive(Serialize)]
pub struct RecentWork {
    pub seconds: u64,
    pub requests: u64,
    pub prefill_per_second: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub cache_reuse: Option<f64>,
    pub draft_acceptance: Option<f64>,
}

impl RecentWork {
    pub fn of(samples: &[ServerSample]) -> RecentWork {
        let work: WorkDone = samples.iter().map(|sample| sample.work).sum();
        RecentWork {
            seconds: samples.len() as u64 * ServerSample::PERIOD_SECONDS,
            requests: work.requests,
            prefill_per_second: work.prefill_speed(),
            tokens_per_second: work.generation_speed(),
            cache_reuse: work.cache_reuse(),
            draft_acceptance: work.draft_acceptance(),
        }
    }
}

impl Explanation {
    /// `None` for a server that is not deployed there.
    pub(super) fn of(name: &str, host: &str, observed: &Observed, record: HostRecord) -> Option<Explanation> {
        let (server, live) = (observed.deployed(name)?, observed.servers.get(name)?);
        let cards = observed.cards.iter().filter(|(card, _)| server.launch.gpus.contains(card));
        let evidence = Evidence {
            samples: &record.samples,
            queued_now: live.status.as_ref().filter(|_| live.state.is_up()).and_then(|now| now.queued).unwrap_or(0),
            slots: server.expect.slots,
            is_completion: server.expect.service == ServiceKind::Completion,
            rivals: cards.flat_map(|(&card, used)| used.others.iter().map(move |user| (card, user))).collect(),
        };
        let (recent, slowness) = (RecentWork::of(&record.samples), slowness::causes(&evidence));
        let mut events = events_of(name, host, record);
        events.drain(..events.len().saturating_sub(EVENTS_SHOWN));
        Some(Explanation { recent, slowness, events })
    }
}

/// With those of its whole host.
pub(super) fn events_of(name: &str, host: &str, record: HostRecord) -> Vec<FleetEvent> {
    let own = record.events.into_iter().filter(|event| event.name == name || event.name.is_empty());
    own.map(|event| event.on(host)).collect()
}
