//! Tells the status file, and systemd, how the server is.

use std::path::{Path, PathBuf};

use sd_notify::NotifyState;

use super::cause::{Cause, Outlook};
use super::log::Log;
use super::prepare::Prepared;
use crate::base::files;
use crate::base::machine::unix_time;
use crate::deploy::{Launch, ProcessId, ServerState, Status};
use crate::host::probe::process::{Process, boot_id};
use crate::llama::http;
use crate::llama::log::Level;

pub struct Reporter {
    status: Status,
    /// What the file holds, which is behind while the disk is full.
    saved: Option<Status>,
    path: PathBuf,
    log: Log,
}

impl Reporter {
    pub fn start(launch: &Launch, run_dir: &Path, log: &Log) -> Reporter {
        let path = run_dir.join(Status::FILE_NAME);
        let pid = std::process::id();
        let supervisor = ProcessId { pid, started: Process::find(pid).map_or(0, |own| own.started), boot: boot_id() };
        // A file that still says that the server is up was left by a supervisor that had no chance to say otherwise.
        let earlier = files::read_json::<Status>(&path).ok().flatten();
        let killed = earlier.filter(|earlier| earlier.state.is_up() && earlier.supervisor.boot == supervisor.boot);
        let status = Status {
            state: ServerState::Loading,
            supervisor,
            launch: launch.clone(),
            pid: None,
            ready_since: None,
            restarts: killed.as_ref().map_or(0, |earlier| earlier.restarts + 1),
            last_cause: killed.map(|_| "its supervisor was killed".into()),
            last_lines: Vec::new(),
            waiting_for: None,
            load_progress: None,
            busy_slots: None,
            tokens_per_second: None,
            local_url: String::new(),
            key_file: None,
        };
        let mut reporter = Reporter { status, saved: None, path, log: log.clone() };
        reporter.update(|_| {});
        reporter
    }

    pub fn state(&self) -> ServerState {
        self.status.state
    }

    pub fn spawned(&mut self, pid: u32, prepared: &Prepared) {
        self.log.say(Level::Info, &format!("started llama-server as process {pid}"));
        self.update(|status| {
            status.pid = Some(pid);
            status.local_url = http::local_url(&prepared.settings);
            status.key_file = prepared.key.as_ref().map(|(_, file)| file.clone());
        });
    }

    pub fn ready(&mut self) {
        self.update(|status| {
            status.state = ServerState::Ready;
            (status.ready_since, status.load_progress, status.waiting_for) = (Some(unix_time()), None, None);
        });
        self.log.say(Level::Info, &format!("ready at {}", self.status.local_url));
        notify(NotifyState::Ready);
    }

    /// The log gets each change of verdict on a loaded server, with its reason.
    pub fn judged(&mut self, state: ServerState) {
        match state {
            _ if state == self.status.state => return,
            ServerState::Unhealthy => self.log.say(Level::Warning, "unhealthy: it does not answer, and does no work"),
            _ => self.log.say(Level::Info, &format!("now {}", state.name())),
        }
        self.update(|status| status.state = state);
    }

    pub fn stopping(&self) {
        notify(NotifyState::Stopping);
    }

    pub fn ended(&mut self, cause: Cause, will_retry: bool) {
        self.update(|status| {
            status.state = if will_retry { ServerState::Loading } else { ServerState::Failed };
            (status.pid, status.ready_since, status.load_progress, status.busy_slots) = (None, None, None, None);
            if will_retry && cause.outlook == Outlook::NeedsCard {
                status.waiting_for = Some("its cards".into());
            } else {
                status.restarts += u32::from(will_retry);
                (status.last_cause, status.last_lines, status.waiting_for) = (Some(cause.text), cause.lines, None);
            }
        });
    }

    pub fn finish(&mut self, state: ServerState) {
        self.update(|status| {
            (status.state, status.pid, status.ready_since, status.busy_slots) = (state, None, None, None)
        });
    }

    /// Writes only what has changed, so that an idle server costs no writes.
    pub fn update(&mut self, change: impl FnOnce(&mut Status)) {
        change(&mut self.status);
        if self.saved.as_ref() == Some(&self.status) {
            return;
        }
        let cause = self.status.last_cause.as_ref().filter(|_| !self.status.state.is_serving());
        let summary =
            cause.map_or(self.status.state.name().into(), |cause| format!("{}: {cause}", self.status.state.name()));
        notify(NotifyState::Status(&summary));
        let bytes = serde_json::to_vec(&self.status).unwrap_or_default();
        // On a full disk, the file's own blocks can still be written over.
        match files::write(&self.path, &bytes, files::PUBLIC)
            .or_else(|error| std::fs::write(&self.path, &bytes).map_err(|_| error))
        {
            Ok(()) => self.saved = Some(self.status.clone()),
            Err(error) => self.log.say(Level::Warning, &format!("{error:#}")),
        }
    }
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
