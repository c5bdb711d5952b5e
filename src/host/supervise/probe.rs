//! Looks at a running server: what it answers, and what its processes are doing.

use std::time::Duration;

use super::log::{Output, Timings};
use super::prepare::Prepared;
use crate::host::client::{Client, HttpError};
use crate::host::probe::process::{Listener, Process};
use crate::llama::http::Slot;
use crate::llama::{Key, http};

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Slots(Vec<Slot>),
    /// It answered, by a route that says nothing of its work.
    Awake,
    Asleep,
    Silent,
}

/// Totals since the server started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub cpu: Duration,
    pub bytes_read: u64,
    pub resident_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortOwner {
    Us,
    /// Older builds share a port in silence, so we may be listening on it too.
    Another,
    /// Nothing listens, or this kernel does not show its sockets.
    Unknown,
}

pub struct Probe {
    pid: u32,
    client: Client,
    output: Output,
    bind: String,
    pub port: u16,
    pub batch_tokens: u64,
    pub sleeps_after: Option<Duration>,
}

impl Probe {
    pub fn new(pid: u32, prepared: &Prepared, output: Output) -> Probe {
        let settings = &prepared.settings;
        let count = |key| settings.int(key).and_then(|number| u64::try_from(number).ok()).filter(|&number| number > 0);
        Probe {
            pid,
            client: Client::new(&http::local_url(settings), prepared.key.as_ref().map(|(key, _)| key.as_str())),
            output,
            bind: settings.text(Key::Bind).unwrap_or("127.0.0.1").into(),
            port: prepared.port,
            batch_tokens: count(Key::BatchSize).unwrap_or(2048),
            sleeps_after: count(Key::SleepIdleSeconds).map(Duration::from_secs),
        }
    }

    /// Requests block, so each runs on a thread while the supervisor stays free to notice an exit or a signal.
    async fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&Client) -> Result<T, HttpError> + Send + 'static,
    ) -> Result<T, Option<u16>> {
        let client = self.client.clone();
        let answer = tokio::task::spawn_blocking(move || request(&client)).await.map_err(|_| None)?;
        answer.map_err(|error| error.status())
    }

    pub async fn is_loaded(&self, timeout: Duration) -> bool {
        self.ask(move |client| client.get("/health", timeout)).await.is_ok()
    }

    /// An error is the status that refused the route, if there was one.
    pub async fn load_progress(&self, timeout: Duration) -> Result<Option<f64>, Option<u16>> {
        self.ask(move |client| client.load_progress(timeout)).await
    }

    /// Asks the inference loop itself.
    pub async fn slots(&self, timeout: Duration) -> Reply {
        const TURNED_OFF: u16 = 501;
        match self.ask(move |client| client.slots(timeout)).await {
            Ok(slots) => Reply::Slots(slots),
            Err(Some(TURNED_OFF)) if self.is_loaded(timeout).await => Reply::Awake,
            Err(_) => Reply::Silent,
        }
    }

    /// Asks in a way that neither wakes the server nor keeps it awake.
    pub async fn softly(&self, timeout: Duration) -> Reply {
        match self.ask(move |client| client.is_sleeping(timeout)).await {
            Ok(true) => Reply::Asleep,
            Ok(false) => Reply::Awake,
            Err(_) => Reply::Silent,
        }
    }

    pub fn timings(&self) -> Timings {
        self.output.timings()
    }

    pub fn activity(&self) -> Activity {
        Process::family(self.pid).iter().fold(Activity::default(), |total, process| Activity {
            cpu: total.cpu + process.cpu,
            bytes_read: total.bytes_read + process.bytes_read(),
            resident_bytes: total.resident_bytes + process.resident_bytes,
        })
    }

    pub fn port_owner(&self) -> PortOwner {
        let (listeners, processes) = (Listener::on(&self.bind, self.port), Process::family(self.pid));
        if listeners.is_empty() {
            PortOwner::Unknown
        } else if listeners.iter().all(|listener| processes.iter().any(|process| process.holds(listener))) {
            PortOwner::Us
        } else {
            PortOwner::Another
        }
    }
}
