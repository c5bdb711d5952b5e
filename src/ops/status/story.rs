//! One server over time: its samples and events, its log and its history.

use anyhow::Result;
use serde::Serialize;

use super::explain::{RecentWork, events_of};
use crate::base::machine::rfc3339;
use crate::deploy::{FleetEvent, HostRecord, LogQuery, ServerSample};
use crate::ops::history::{self, HistoryEntry};
use crate::ops::link::Session;
use crate::ops::{Selection, logs};

const LOG_LINES: usize = 200;
/// More than this would be narrower than a pixel each.
const MOST_POINTS: u64 = 720;

#[derive(Default, Serialize)]
pub struct Story {
    /// In seconds since 1970, on its host's clock.
    from: u64,
    to: u64,
    /// The seconds that each point stands for.
    step: u64,
    points: Vec<StoryPoint>,
    events: Vec<FleetEvent>,
    log: Vec<StoryLine>,
    /// The generations that changed it, the latest first.
    history: Vec<HistoryEntry>,
}

/// Each level is the highest of its samples.
#[derive(Serialize)]
struct StoryPoint {
    time: u64,
    queued: usize,
    busy_slots: usize,
    context_tokens: Option<u64>,
    vram_mib: Option<u64>,
    ram_mib: u64,
    #[serde(flatten)]
    work: RecentWork,
}

#[derive(Serialize)]
struct StoryLine {
    time: String,
    priority: u8,
    text: String,
}

impl StoryPoint {
    fn of(samples: &[ServerSample]) -> StoryPoint {
        fn most<T: Ord + Default>(samples: &[ServerSample], level: fn(&ServerSample) -> T) -> T {
            samples.iter().map(level).max().unwrap_or_default()
        }
        StoryPoint {
            time: most(samples, |sample| sample.time),
            queued: most(samples, |sample| sample.queued),
            busy_slots: most(samples, |sample| sample.busy),
            context_tokens: most(samples, |sample| sample.context),
            vram_mib: most(samples, |sample| sample.vram_mib),
            ram_mib: most(samples, |sample| sample.ram_mib),
            work: RecentWork::of(samples),
        }
    }
}

pub(super) async fn tell(session: &mut Session, name: &str, seconds: u64) -> Result<Story> {
    if !session.has_agent {
        return Ok(Story::default());
    }
    let (target, seconds) = (session.target.clone(), seconds.min(ServerSample::KEPT_SECONDS));
    let observed = session.observe(&Default::default()).await?;
    let (from, step) =
        (observed.time.saturating_sub(seconds), (seconds / MOST_POINTS).max(ServerSample::PERIOD_SECONDS));
    let record = match observed.keeps_record {
        true => session.record(from, Some((name.into(), seconds))).await?,
        false => HostRecord::default(),
    };
    let query =
        LogQuery { site: target.site, servers: vec![name.into()], lines: Some(LOG_LINES), since: None, follow: false };
    let lines = logs::backlog(session, query).await?.into_iter().map(|(_, line)| StoryLine {
        time: rfc3339(line.time_us / 1_000_000),
        priority: line.priority,
        text: line.text,
    });
    let selection = Selection { names: vec![name.into()], ..Selection::default() };
    let history = history::entries(&target.name, &session.history().await?.generations, &selection);
    Ok(Story {
        from,
        to: observed.time,
        step,
        points: record.samples.chunk_by(|a, b| a.time / step == b.time / step).map(StoryPoint::of).collect(),
        events: events_of(name, &target.name, record),
        log: lines.collect(),
        history: history.into_iter().rev().collect(),
    })
}
