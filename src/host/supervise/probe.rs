//! Looks at a running server: what it answers, and what its processes are doing.

use std::time::Duration;

use super::answers::{Failing, Reason};
use super::output::Output;
use super::prepare::Prepared;
use crate::deploy::Launch;
use crate::host::client::{Client, HttpError};
use crate::host::probe::port::{Listener, Port};
use crate::host::probe::process::Process;
use crate::llama::http::{ServiceKind, Slot, SlotAction};
use crate::llama::{Key, http};

/// No build has fewer HTTP threads, unless it is told to.
const FEWEST_THREADS: u64 = 3;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Slots(Vec<Slot>),
    /// It answered, by a route that says nothing of its work.
    Awake,
    Asleep,
    Silent,
    /// Silent on every route, with clients enough to hold all of its HTTP threads.
    Crowded,
}

/// Totals since the server started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub cpu: Duration,
    pub bytes_read: u64,
    pub resident_bytes: u64,
}

pub struct Probe {
    pid: u32,
    client: Client,
    pub output: Output,
    pub port: Port,
    service: ServiceKind,
    http_threads: u64,
    pub slot_count: usize,
    pub batch_tokens: u64,
    pub context_tokens: u64,
    pub has_usual_log: bool,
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
            port: prepared.port.clone(),
            service: ServiceKind::of(settings),
            http_threads: count(Key::ThreadsHttp).map_or(FEWEST_THREADS, |threads| threads.min(FEWEST_THREADS)),
            slot_count: count(Key::Parallel).unwrap_or(1) as usize,
            context_tokens: count(Key::CtxSize).unwrap_or(1 << 17),
            has_usual_log: !settings.has(Key::LogVerbosity) && !prepared.argv.contains(&"--log-disable".into()),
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
            Err(None) => self.silence(timeout).await,
            Err(Some(_)) => Reply::Silent,
        }
    }

    /// A stuck server that has a thread to spare still answers `/health`.
    async fn silence(&self, timeout: Duration) -> Reply {
        let has_crowd = self.port.connections() as u64 >= self.http_threads;
        if has_crowd && !self.is_loaded(timeout / 4).await { Reply::Crowded } else { Reply::Silent }
    }

    /// Asks in a way that neither wakes the server nor keeps it awake.
    pub async fn softly(&self, timeout: Duration) -> Reply {
        match self.ask(move |client| client.is_sleeping(timeout)).await {
            Ok(true) => Reply::Asleep,
            Ok(false) => Reply::Awake,
            Err(None) => self.silence(timeout).await,
            Err(Some(_)) => Reply::Silent,
        }
    }

    /// Asks for one token. No answer in time is no refusal: liveness judges that.
    pub async fn refusal(&self, reason: Reason) -> Option<Failing> {
        let service = self.service;
        let ask = move |client: &Client| {
            let words = |(route, body): (&str, _)| {
                let error = client.post(route, &body, ANSWER_TIMEOUT).err();
                error.filter(|error| error.status() == Some(500)).map(|error| error.to_string())
            };
            // Some builds answer 500 when the sampled bytes happen not to be UTF-8, so one refusal proves nothing.
            if let Some(words) = words(service.request("1, 2, 3,")).and_then(|_| words(service.request("A B C"))) {
                return Ok(Some(Failing::OfEverything(words)));
            }
            let asks_for_chat = reason == Reason::Errors && service == ServiceKind::Completion;
            Ok(asks_for_chat.then(|| words(http::chat_request("Hello", 1))).flatten().map(Failing::OfChats))
        };
        self.ask(ask).await.ok().flatten()
    }

    /// Returns the slot's tokens.
    pub async fn act_on_slot(&self, action: SlotAction, slot: u64, file: &str) -> anyhow::Result<u64> {
        let (client, (route, body, tokens)) = (self.client.clone(), action.request(slot, file));
        let reply = tokio::task::spawn_blocking(move || client.post(&route, &body, Launch::CACHE_TIMEOUT)).await??;
        Ok(reply[tokens].as_u64().unwrap_or(0))
    }

    pub fn activity(&self) -> Activity {
        Process::family(self.pid).iter().fold(Activity::default(), |total, process| Activity {
            cpu: total.cpu + process.cpu,
            bytes_read: total.bytes_read + process.bytes_read(),
            resident_bytes: total.resident_bytes + process.resident_bytes,
        })
    }

    /// Another's listener on our port. Older builds share a port in silence, so we may be listening on it too.
    pub fn rival(&self) -> Option<Listener> {
        let listeners = self.port.listeners();
        let family = Process::family(self.pid);
        let ours: Vec<u64> = family.iter().map(Process::sockets).collect::<Option<Vec<_>>>()?.concat();
        let rival = listeners.into_iter().find(|listener| !family.is_empty() && !ours.contains(&listener.inode))?;
        // A server that is failing has closed its own since the first look.
        self.port.listeners().contains(&rival).then_some(rival)
    }
}
