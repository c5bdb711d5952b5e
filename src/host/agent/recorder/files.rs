//! The record's files: where events are left, and how they and the samples are kept and read.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::rolling::RollingFile;
use crate::base::files;
use crate::base::machine::unix_time;
use crate::deploy::{EventKind, HostEvent, HostRecord, RecordQuery, ServerSample, second_name};
use crate::host::agent::records::Pending;
use crate::host::agent::this_host::ThisHost;
use crate::host::spool;

/// Each file has two parts, so one server and all the events take at most 5 MiB.
const EVENTS_PART_BYTES: u64 = 512 << 10;
const SAMPLES_PART_BYTES: u64 = 2 << 20;

impl ThisHost {
    pub fn keeps_record(&self) -> bool {
        self.layout.record().exists()
    }

    pub(super) fn event_log(&self) -> RollingFile {
        RollingFile { path: self.layout.record().join("events"), part_bytes: EVENTS_PART_BYTES }
    }

    pub(super) fn samples_of(&self, server: &str) -> RollingFile {
        RollingFile {
            path: self.layout.record().join(format!("samples/{server}.jsonl")),
            part_bytes: SAMPLES_PART_BYTES,
        }
    }

    /// It says why the latest notification has not arrived.
    pub(super) fn notify_trouble_file(&self) -> PathBuf {
        self.layout.record().join("notify-trouble")
    }

    pub fn notify_trouble(&self) -> Option<String> {
        self.generation.as_ref()?.notify.as_ref()?;
        std::fs::read_to_string(self.notify_trouble_file()).ok()
    }

    /// For events that no supervisor has.
    fn inbox(&self) -> PathBuf {
        self.layout.record().join("inbox")
    }

    /// For events that go in the log, and of which nobody is told.
    pub(super) fn quiet_inbox(&self) -> PathBuf {
        self.layout.record().join("quiet-inbox")
    }

    /// As a change is forgotten, since the recorder can then no longer tell that it caused them.
    pub(in crate::host::agent) fn hush_events(&self, pending: &Pending) {
        for (path, event) in self.spooled().into_iter().filter(|(path, _)| !path.starts_with(self.quiet_inbox())) {
            if let Some(event) = event.filter(|event| event.is_trouble() && is_of_trying(pending, event)) {
                spool::add(&self.quiet_inbox(), event);
                let _ = std::fs::remove_file(path);
            }
        }
    }

    pub fn record_event(&self, name: &str, kind: EventKind, cause: &str) {
        spool::add(&self.inbox(), spool::event(name, kind, cause, &[]));
    }

    /// One thing that happened to several servers at one moment, or else to the host.
    pub fn record_for_each(&self, names: &BTreeSet<&str>, event: &HostEvent) {
        for name in names.iter().copied().chain(names.is_empty().then_some("")) {
            spool::add(&self.inbox(), HostEvent { name: name.into(), ..event.clone() });
        }
    }

    /// Before a process's runtime folder is removed.
    pub fn rescue_events(&self, process: &str) {
        for event in spool::read(&self.run_dir(process)).filter_map(|(_, event)| event) {
            spool::add(&self.inbox(), HostEvent { name: process.trim_start_matches('_').into(), ..event });
        }
    }

    /// The events that are not in the log yet, each with its file. A supervisor's can be about no other server.
    pub(super) fn spooled(&self) -> Vec<(PathBuf, Option<HostEvent>)> {
        let mut found = Vec::new();
        for (name, _) in self.servers() {
            for process in BTreeSet::from([name.clone(), second_name(name), self.renames.process_of(name)]) {
                let named = |event| HostEvent { name: name.clone(), ..event };
                found.extend(spool::read(&self.run_dir(&process)).map(|(path, event)| (path, event.map(named))));
            }
        }
        found.extend([self.inbox(), self.quiet_inbox()].iter().flat_map(|folder| spool::read(folder)));
        found.sort_by(|left, right| left.1.cmp(&right.1));
        found
    }

    /// Oldest first. The spools are read before the log, so that an event that moves meanwhile is not missed.
    pub fn events_since(&self, seconds: u64) -> Vec<HostEvent> {
        let mut events = BTreeSet::from_iter(self.spooled().into_iter().filter_map(|(_, event)| event));
        events.extend(self.event_log().read_while(|_| true));
        events.into_iter().filter(|event| event.seconds() >= seconds).collect()
    }

    /// The samples of servers that have gone are kept for as long as any other's.
    pub(super) fn forget_old_samples(&self) {
        let is_old = |path: &PathBuf| {
            let age = path.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
            age.is_some_and(|age| age.as_secs() > ServerSample::KEPT_SECONDS)
        };
        for path in files::entries(&self.layout.record().join("samples")).filter(is_old) {
            let _ = files::remove(&path);
        }
    }
}

/// What a change does to the servers that it tries is told once, if the change is undone.
pub(super) fn is_of_trying(pending: &Pending, event: &HostEvent) -> bool {
    event.kind != EventKind::Undone && pending.installed.contains(&event.name)
}

pub fn read_record(query: RecordQuery) -> anyhow::Result<HostRecord> {
    let host = ThisHost::open(query.site)?;
    let samples = query.samples.map(|(server, seconds)| {
        let start = unix_time().saturating_sub(seconds.min(ServerSample::KEPT_SECONDS));
        host.samples_of(&server).read_while(|sample: &ServerSample| sample.time >= start)
    });
    Ok(HostRecord { events: host.events_since(query.events_since), samples: samples.unwrap_or_default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::deploy::{Throttle, WorkDone};

    #[test]
    fn one_part_holds_a_day_of_the_busiest_samples() {
        let (requests, tokens, time) = (9_999, 9_999_999, 9_999_999);
        let work = WorkDone {
            requests,
            read: tokens,
            read_ms: time,
            reused: tokens,
            generated: tokens,
            generated_ms: time,
            drafted: tokens,
            accepted: tokens,
        };
        let sample = ServerSample {
            time: 9_999_999_999,
            queued: 9_999,
            busy: 256,
            context: Some(tokens),
            work,
            vram_mib: Some(9_999_999),
            ram_mib: 9_999_999,
            paged_mib: 999_999,
            throttled: Some((15, Throttle::Power)),
        };
        let line = serde_json::to_string(&sample).unwrap().len() as u64 + 1;
        assert!(line * (ServerSample::KEPT_SECONDS / ServerSample::PERIOD_SECONDS) < SAMPLES_PART_BYTES, "{line}");
    }
}
