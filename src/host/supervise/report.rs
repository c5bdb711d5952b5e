//! Tells the status file, systemd and the host's record how the server is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tokio::sync::watch;

use super::cause::Cause;
use super::log::Log;
use super::prepare::Prepared;
use crate::base::files;
use crate::base::machine::unix_time;
use crate::deploy::{EventKind, KeptCache, Launch, LoadStage, Need, ServerState, Standing, Status, WorkDone};
use crate::host::probe::process::Process;
use crate::host::spool;
use crate::llama::log::Level;
use crate::llama::{MemoryLog, http};

pub struct Reporter {
    status: Status,
    path: PathBuf,
    /// The running server's key, if its file lies beside the status and can be lost with it.
    copied_key: Option<(String, PathBuf)>,
    log: Log,
    /// For whoever steers it. It moves after the file has, since the gateway finds the server by that.
    pub standing: watch::Sender<Standing>,
    /// When the load or the unload that is under way began, and what the last unload took.
    moved_at: Instant,
    unload_time: Duration,
}

impl Reporter {
    pub fn start(launch: &Launch, run_dir: &Path, log: &Log) -> Reporter {
        let path = run_dir.join(Status::FILE_NAME);
        let supervisor = Process::own_id();
        // A file that still says that the server is up was left by a supervisor that had no chance to say otherwise.
        let earlier = files::read_json::<Status>(&path).ok().flatten();
        let killed = earlier.filter(|earlier| earlier.state.is_up() && earlier.supervisor.boot == supervisor.boot);
        let status = Status {
            state: if launch.is_on_demand { ServerState::Unloaded } else { ServerState::Loading },
            supervisor,
            launch: launch.clone(),
            pid: None,
            ready_since: None,
            restarts: killed.as_ref().map_or(0, |earlier| earlier.restarts + 1),
            last_cause: killed.map(|_| "its supervisor was killed".into()),
            last_lines: Vec::new(),
            waiting_for: None,
            need: None,
            is_leaving: false,
            has_load_failed: false,
            kept_cache: None,
            trouble: None,
            buffers_mib: BTreeMap::new(),
            addresses: BTreeMap::new(),
            load_progress: None,
            busy_slots: None,
            tokens_per_second: None,
            prefill_per_second: None,
            queued: None,
            context_tokens: None,
            work: WorkDone::default(),
            local_url: String::new(),
            key_file: None,
        };
        let (standing, moved_at) = (watch::Sender::default(), Instant::now());
        let mut reporter = Reporter {
            status,
            path,
            copied_key: None,
            log: log.clone(),
            standing,
            moved_at,
            unload_time: Duration::ZERO,
        };
        reporter.update(|_| {});
        reporter.status.last_cause.iter().for_each(|cause| reporter.record(EventKind::Crashed, cause, &[]));
        if launch.is_on_demand {
            notify(NotifyState::Ready);
        }
        reporter
    }

    /// Before the status says it, so that whoever sees the one finds the other.
    fn record(&self, kind: EventKind, cause: &str, lines: &[String]) {
        spool::add(
            self.path.parent().unwrap_or(&self.path),
            spool::event(&self.status.launch.name, kind, cause, lines),
        );
    }

    fn record_end(&self, cause: &Cause, has_failed: bool) {
        let kind = if cause.is_stall { EventKind::Stalled } else { EventKind::Crashed };
        self.record(if has_failed { EventKind::Failed } else { kind }, &cause.text, &cause.lines);
    }

    pub fn state(&self) -> ServerState {
        self.status.state
    }

    pub fn until(&self, stage: LoadStage) -> impl Future<Output = ()> + use<> {
        let mut changes = self.standing.subscribe();
        async move { drop(changes.wait_for(|now| now.stage == stage).await) }
    }

    pub fn need(&self) -> Option<&Need> {
        self.status.need.as_ref()
    }

    /// `lines` are those of a start that showed it.
    pub fn waiting(&mut self, need: &Need, lines: &[String]) {
        if self.need() != Some(need) {
            self.log.say(Level::Warning, &format!("waiting for {}", need.awaited()));
        }
        self.update(|status| {
            leave(status, ServerState::Loading);
            (status.waiting_for, status.need) = (Some(need.awaited()), Some(need.clone()));
            if status.last_cause.is_none() && !lines.is_empty() {
                status.last_lines = lines.to_vec();
            }
        });
    }

    pub fn waits_no_more(&mut self) {
        self.update(|status| (status.waiting_for, status.need) = (None, None));
    }

    pub fn spawned(&mut self, pid: u32, prepared: &Prepared) {
        // Only this start can show whether these have come.
        if !matches!(self.need(), Some(Need::Cards(_) | Need::Library(_))) {
            self.waits_no_more();
        }
        self.log.say(Level::Info, &format!("started llama-server as process {pid}"));
        self.copied_key = prepared.key.clone().filter(|(_, file)| file.parent() == self.path.parent());
        self.update(|status| {
            status.pid = Some(pid);
            status.local_url = http::local_url(&prepared.settings);
            status.key_file = prepared.key.as_ref().map(|(_, file)| file.clone());
        });
    }

    pub fn ready(&mut self, logged: &MemoryLog) {
        self.record(if self.status.launch.is_on_demand { EventKind::Loaded } else { EventKind::Ready }, "", &[]);
        self.update(|status| {
            status.state = ServerState::Ready;
            (status.buffers_mib, status.addresses) = (logged.loaded_mib(), logged.addresses.clone());
            (status.ready_since, status.load_progress) = (Some(unix_time()), None);
            (status.waiting_for, status.need) = (None, None);
        });
        self.log.say(Level::Info, &format!("ready at {}", self.status.local_url));
        notify(NotifyState::Ready);
        let swap_time = self.moved_at.elapsed() + self.unload_time;
        self.standing.send_modify(|now| (now.stage, now.swap_time) = (LoadStage::Loaded, swap_time));
    }

    pub fn loading(&mut self) {
        self.moved_at = Instant::now();
        self.update(|status| (status.state, status.has_load_failed) = (ServerState::Loading, false));
    }

    /// At once, so that a gateway sends nothing to a port that is about to be free.
    pub fn leaving(&mut self) {
        self.moved_at = Instant::now();
        self.update(|status| status.is_leaving = true);
        self.standing.send_modify(|now| now.stage = LoadStage::Unloading);
    }

    /// With a `cause`, it was not told to. One that `has_failed` would fail again if it were loaded at once.
    pub fn unloaded(&mut self, cause: Option<Cause>, has_failed: bool) {
        let failure = cause.as_ref().filter(|_| has_failed).map(|cause| cause.text.clone());
        match &cause {
            Some(cause) => {
                self.record_end(cause, has_failed);
                self.log.say(Level::Error, &format!("{}; it is unloaded until a request comes", cause.text));
            }
            None => {
                self.record(EventKind::Evicted, &self.standing.borrow().unload_reason.to_string(), &[]);
                self.unload_time = self.moved_at.elapsed();
                self.log.say(Level::Info, "unloaded");
            }
        }
        self.update(|status| {
            leave(status, ServerState::Unloaded);
            (status.has_load_failed, status.restarts) = (has_failed, status.restarts + u32::from(cause.is_some()));
            if let Some(cause) = cause {
                (status.last_cause, status.last_lines) = (Some(cause.text), cause.lines);
            }
        });
        self.standing.send_modify(|now| (now.stage, now.failure) = (LoadStage::Unloaded, failure));
    }

    /// The log gets the verdict on a restore.
    pub fn kept_cache(&mut self, kept: Option<KeptCache>) {
        if let Some(judged) = kept.filter(|kept| kept.reused_tokens.is_some() && Some(*kept) != self.status.kept_cache)
        {
            self.log.say(if judged.is_in_doubt() { Level::Warning } else { Level::Info }, &judged.in_words());
        }
        self.update(|status| status.kept_cache = kept);
    }

    /// The log gets each change of verdict on a loaded server, with its reason.
    pub fn judged(&mut self, state: ServerState, trouble: Option<String>) {
        match &trouble {
            _ if state == self.status.state => {}
            Some(trouble) => self.log.say(Level::Warning, &format!("unhealthy: {trouble}")),
            None => self.log.say(Level::Info, &format!("now {}", state.name())),
        }
        self.update(|status| (status.state, status.trouble) = (state, trouble));
    }

    pub fn stopping(&self) {
        notify(NotifyState::Stopping);
    }

    /// Without a `pause` before the next start, there will be none.
    pub fn ended(&mut self, cause: Cause, pause: Option<Duration>) {
        self.record_end(&cause, pause.is_none());
        let next =
            pause.map_or("giving up".into(), |time| format!("trying again in {}", humantime::format_duration(time)));
        self.log.say(Level::Error, &format!("{}; {next}", cause.text));
        self.update(|status| {
            leave(status, if pause.is_some() { ServerState::Loading } else { ServerState::Failed });
            status.restarts += u32::from(pause.is_some());
            (status.last_cause, status.last_lines) = (Some(cause.text), cause.lines);
        });
    }

    pub fn finish(&mut self, state: ServerState) {
        if state == ServerState::Stopped {
            self.record(EventKind::Stopped, "", &[]);
        }
        self.update(|status| leave(status, state));
    }

    /// Writes only what has changed, or was lost, so that an idle server costs no writes.
    pub fn update(&mut self, change: impl FnOnce(&mut Status)) {
        change(&mut self.status);
        self.restore_key();
        let bytes = serde_json::to_vec(&self.status).unwrap_or_default();
        if std::fs::read(&self.path).is_ok_and(|held| held == bytes) {
            return;
        }
        let Status { waiting_for, trouble, last_cause, state, .. } = &self.status;
        let awaited = waiting_for.as_ref().map(|what| format!("waiting for {what}"));
        let cause = awaited.as_ref().or(trouble.as_ref()).or(last_cause.as_ref().filter(|_| !state.is_serving()));
        let summary =
            cause.map_or(self.status.state.name().into(), |cause| format!("{}: {cause}", self.status.state.name()));
        notify(NotifyState::Status(&summary));
        // On a full disk, the file's own blocks can still be written over.
        let written = files::write(&self.path, &bytes, files::PUBLIC);
        if let Err(error) = written.or_else(|error| std::fs::write(&self.path, &bytes).map_err(|_| error)) {
            self.log.say(Level::Warning, &format!("{error:#}"));
        }
    }

    /// The server read it long ago, but the gateway and the agent cannot reach the server without it.
    fn restore_key(&self) {
        let Some((key, file)) = self.copied_key.as_ref().filter(|_| self.status.pid.is_some()) else { return };
        if !file.metadata().is_ok_and(|found| found.len() > 0)
            && let Err(error) = files::write(file, format!("{key}\n").as_bytes(), files::PRIVATE)
        {
            self.log.say(Level::Warning, &format!("{error:#}"));
        }
    }
}

/// Forgets all that was true of a process that has gone.
fn leave(status: &mut Status, state: ServerState) {
    (status.state, status.is_leaving) = (state, false);
    (status.pid, status.ready_since, status.load_progress, status.busy_slots) = (None, None, None, None);
    (status.waiting_for, status.need, status.trouble) = (None, None, None);
    (status.queued, status.context_tokens, status.work) = (None, None, WorkDone::default());
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
