//! The recorder: one process for each fleet on a host, which keeps its events and samples, and tells people.
//!
//! It is apart from the supervisors, so that they need no right to the state folder, no driver and no secret, and so
//! that it can tell of one that has gone. No server depends on it.

mod alarms;
mod files;
mod post;
mod rolling;
mod sampler;
mod service;

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::alarms::{Alarm, Alarms, Condition};
use self::files::is_of_trying;
pub use self::files::read_record;
use self::post::Post;
use self::sampler::Sampler;
use super::locks;
use super::this_host::ThisHost;
use crate::base::machine::unix_time;
use crate::config::Site;
use crate::deploy::{EventKind, ServerSample, ServerSpec, ServerState, Status};
use crate::host::probe::stamps;
use crate::host::spool;
use crate::host::supervise::Stop;

const TICK: Duration = Duration::from_secs(1);

/// Runs until it is told to stop. It becomes the installed binary when that is replaced.
pub async fn record(site: Site) -> Result<()> {
    let (mut stop, mut host) = (Stop::listen()?, ThisHost::open(site.clone())?);
    let (mut recorder, started) = (Recorder::default(), Instant::now());
    let (binary, mut state) = (stamps::of_file("/proc/self/exe".as_ref()), None);
    let mut is_stopping = false;
    loop {
        // A state folder that was deleted must not come back by our writing to it.
        if let Some(stamp) = stamps::of_file(&host.layout.state()) {
            if state.replace(stamp) != Some(stamp) {
                host = ThisHost::open(site.clone()).unwrap_or(host);
                let _ = crate::base::files::ensure(&host.recorder_mark(), b"", crate::base::files::PRIVATE);
                host.forget_old_samples();
            }
            recorder.tick(&host, started.elapsed().as_secs());
        }
        if is_stopping {
            return crate::base::files::remove(&host.recorder_mark());
        }
        let is_replaced = stamps::of_file(&host.layout.binary()).is_some_and(|installed| Some(installed) != binary);
        if is_replaced && super::binary::is_whole(&host.layout) {
            let error = std::process::Command::new(host.layout.binary()).args(std::env::args_os().skip(1)).exec();
            return Err(error).context("cannot run the new recorder");
        }
        is_stopping = tokio::time::timeout(TICK, stop.requested()).await.is_ok();
    }
}

#[derive(Default)]
struct Recorder {
    sampler: Sampler,
    period_began: u64,
    alarms: Alarms,
    post: Post,
    /// Spooled events that were heard, and that a full disk has kept out of the log.
    unsaved: BTreeSet<PathBuf>,
}

impl Recorder {
    fn tick(&mut self, host: &ThisHost, now: u64) {
        self.collect_events(host, now);
        let is_changing = locks::holder(&host.layout).is_some();
        for (name, server) in host.servers() {
            let status = host.last_status(name);
            let live = status.as_ref().filter(|status| super::supervisors::is_supervised(status));
            live.iter().for_each(|status| self.sampler.look_at(name, status));
            let condition = match live {
                _ if !host.should_run(name, server) => Condition::Stopped,
                Some(status) => condition_of(status),
                None if is_changing || status.as_ref().is_some_and(|last| last.state == ServerState::Failed) => {
                    Condition::Away
                }
                None => Condition::Troubled(EventKind::Failed, "it has no supervisor; run `fleet apply`".into()),
            };
            self.watch(host, name, server, condition, now);
        }
        self.alarms.keep_only(|name| host.servers().any(|(deployed, _)| deployed == name));
        if now - self.period_began >= ServerSample::PERIOD_SECONDS {
            self.period_began = now;
            for (name, sample) in self.sampler.take(host, unix_time()) {
                // A full disk loses the sample, and the chart has a gap.
                let _ = host.samples_of(&name).append(&sample);
            }
        }
    }

    fn watch(&mut self, host: &ThisHost, name: &str, server: &ServerSpec, condition: Condition, now: u64) {
        if let Some((kind, cause)) = self.alarms.see(name, condition, now) {
            host.record_event(name, kind, &cause);
        }
        if let Some(cause) = self.alarms.recovery(name, now) {
            let kind = if server.is_on_demand() { EventKind::Loaded } else { EventKind::Ready };
            let alarm = Alarm { event: spool::event(name, kind, &cause, &[]), text: format!("has recovered: {cause}") };
            self.post.send(host, alarm);
        }
    }

    fn collect_events(&mut self, host: &ThisHost, now: u64) {
        // Before the spools: a change that has ended by now has hushed its own events.
        let pending = host.pending().unwrap_or_default();
        let (spooled, heard) = (host.spooled(), std::mem::take(&mut self.unsaved));
        for (path, event) in &spooled {
            if let Some(event) = event {
                let is_quiet = path.starts_with(host.quiet_inbox()) || is_of_trying(&pending, event);
                let is_news = !is_quiet && !heard.contains(path);
                if let Some(alarm) = is_news.then(|| self.alarms.hear(event, now)).flatten() {
                    self.post.send(host, alarm);
                }
                if host.event_log().append(event).and_then(|file| file.sync_data()).is_err() {
                    self.unsaved.insert(path.clone());
                    continue;
                }
            }
            let _ = std::fs::remove_file(path);
        }
    }
}

fn condition_of(status: &Status) -> Condition {
    match (status.state, &status.waiting_for, &status.trouble) {
        (_, Some(what), _) => Condition::Troubled(EventKind::Waiting, format!("it is waiting for {what}")),
        (ServerState::Unhealthy, _, Some(trouble)) => Condition::Troubled(EventKind::Unhealthy, trouble.clone()),
        (ServerState::Unloaded, ..) if !status.has_load_failed => Condition::Well,
        (state, ..) if state.is_serving() => Condition::Well,
        _ => Condition::Away,
    }
}
