//! A conversation with one host's agent.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;

use super::connection::{Connection, Deadline, Loss};
use super::identity::SiteIdentity;
use super::login::{Login, Presence, log_in};
use super::pool;
use super::target::Target;
use crate::base::printable;
use crate::config::facts::RuntimeFacts;
use crate::deploy::plan::{self, Planner, Wanted};
use crate::deploy::{
    BuildQuery, FetchQuery, Groundwork, History, HostRecord, Message, MissingFiles, Observed, Outcome, Progress,
    RecordQuery, Request, Run, ServerSpec, Transaction, Transfer,
};

/// How long a host may be at one step of a change. It has shorter deadlines of its own, for all but a step that advances.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(3600);
/// For reading models, and running builds that start a GPU's driver.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(600);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Session {
    pub target: Target,
    /// False on a host that has no agent, where only `observe` and `history` work.
    pub has_agent: bool,
    pub identity: Option<SiteIdentity>,
    pub(super) loss: Option<Loss>,
    /// Names its connection in the pool, where that lies between requests.
    number: u64,
    /// While a request is open, with how long its agent may take over each message.
    exchange: Option<(Connection, Option<Duration>)>,
}

impl Drop for Session {
    fn drop(&mut self) {
        pool::take(self.number);
    }
}

/// A heartbeat shows that an agent lives, and not that its work advances.
fn patience_for(request: &Request) -> Option<Duration> {
    match request {
        Request::Logs(query) if query.follow => None,
        Request::Transact(_) | Request::Fetch(_) | Request::Build(_) | Request::Probe { .. } => Some(STEP_TIMEOUT),
        Request::Discover(_) | Request::Inventory(_) | Request::Prune(_) | Request::Doctor { .. } => {
            Some(SURVEY_TIMEOUT)
        }
        _ => Some(QUESTION_TIMEOUT),
    }
}

impl Session {
    pub async fn open(target: &Target, presence: Presence<'_>) -> Result<Session> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let Login { connection, identity } = log_in(target, presence).await?;
        let (number, has_agent) = (OPENED.fetch_add(1, Ordering::Relaxed), connection.is_some());
        connection.into_iter().for_each(|connection| pool::park(number, connection));
        Ok(Session { target: target.clone(), has_agent, identity, loss: None, number, exchange: None })
    }

    /// Whether the latest request ended with its connection.
    pub fn is_broken(&self) -> bool {
        self.loss.is_some()
    }

    /// Leaves the open request, which ends a sweep.
    pub fn hang_up(&mut self) {
        self.exchange = None;
    }

    /// It connects again if the connection was lost, or closed to make room.
    pub async fn send(&mut self, request: &Request) -> Result<()> {
        // A request may hold a token, so only its name is traced.
        tracing::debug!("{}: asking for {}", self.target.name, request.name());
        self.hang_up();
        let mut connection = match pool::take(self.number) {
            Some(connection) => connection,
            None => log_in(&self.target, Presence::IfDeployed).await?.connection.context("its agent is gone")?,
        };
        self.loss = connection.write((serde_json::to_string(request)? + "\n").as_bytes()).await.err();
        if let Some(loss) = self.loss {
            return Err(connection.explain(loss, &self.target).await);
        }
        self.exchange = Some((connection, patience_for(request)));
        Ok(())
    }

    /// The next message, where an agent's error is this call's.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<Message<T>> {
        let (mut connection, patience) = self.exchange.take().context("the connection closed")?;
        let deadline = patience.map(|time| Deadline::after(time, "its agent gave no answer for"));
        let message = match connection.message(deadline).await {
            Ok(bytes) => serde_json::from_slice(&bytes).context("cannot read its agent's answer")?,
            Err(loss) => {
                self.loss = Some(loss);
                return Err(connection.explain(loss, &self.target).await);
            }
        };
        match message {
            Message::Reply(_) | Message::Error(_) => pool::park(self.number, connection),
            _ => self.exchange = Some((connection, patience)),
        }
        if let Message::Error(text) = message { Err(anyhow!(text)) } else { Ok(message) }
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.ask_watching(request, &|_| {}).await
    }

    async fn ask_watching<T: DeserializeOwned>(&mut self, request: &Request, watch: &dyn Fn(Message<T>)) -> Result<T> {
        self.send(request).await?;
        let asked = Instant::now();
        loop {
            match self.receive().await? {
                Message::Reply(reply) => {
                    tracing::debug!("{}: answered in {:.1?}", self.target.name, asked.elapsed());
                    return Ok(reply);
                }
                Message::Trace(line) => tracing::debug!("{}: {}", self.target.name, printable(line.trim())),
                other => watch(other),
            }
        }
    }

    pub async fn observe(&mut self, wanted: &BTreeMap<String, ServerSpec>) -> Result<Observed> {
        let request = Request::Observe { site: self.target.site.clone(), wanted: wanted.clone() };
        if self.has_agent { self.ask(&request).await } else { Ok(Observed::default()) }
    }

    pub async fn groundwork(&mut self, wanted: &Wanted) -> Result<Groundwork> {
        if wanted.gateway.is_none() && wanted.secrets.is_empty() {
            return Ok(Groundwork::default());
        }
        let (site, gateway) = (self.target.site.clone(), wanted.gateway.clone());
        let replaced = wanted.servers.values().filter_map(|server| server.replaces.clone()).collect();
        self.ask(&Request::Groundwork { site, gateway, replaced, secrets: wanted.secrets.keys().cloned().collect() })
            .await
    }

    pub async fn history(&mut self) -> Result<History> {
        if self.has_agent {
            self.ask(&Request::History(self.target.site.clone())).await
        } else {
            Ok(History::default())
        }
    }

    /// Only for a host that `keeps_record`.
    pub async fn record(&mut self, events_since: u64, samples: Option<(String, u64)>) -> Result<HostRecord> {
        self.ask(&Request::Record(RecordQuery { site: self.target.site.clone(), events_since, samples })).await
    }

    pub async fn transact(&mut self, transaction: &Transaction, on_event: &dyn Fn(Progress)) -> Result<Outcome> {
        let watch = |message| {
            if let Message::Event(event) = message {
                on_event(event);
            }
        };
        let traced = Transaction { is_traced: tracing::enabled!(tracing::Level::DEBUG), ..transaction.clone() };
        self.ask_watching(&Request::Transact(Box::new(traced)), &watch).await
    }

    pub async fn missing_files(&mut self, servers: &BTreeMap<String, ServerSpec>) -> Result<MissingFiles> {
        let (downloads, builds) = (plan::downloads_of(servers), plan::builds_of(servers));
        if downloads.is_empty() && builds.is_empty() {
            return Ok(MissingFiles::default());
        }
        self.ask(&Request::MissingFiles { site: self.target.site.clone(), downloads, builds }).await
    }

    pub async fn fetch(&mut self, query: FetchQuery, on_transfer: &dyn Fn(Transfer)) -> Result<()> {
        self.ask_with_transfers(&Request::Fetch(query), on_transfer).await
    }

    pub async fn build(&mut self, query: BuildQuery, on_transfer: &dyn Fn(Transfer)) -> Result<RuntimeFacts> {
        let built = self.ask_with_transfers(&Request::Build(query.into()), on_transfer).await;
        let lost = |error| anyhow!("{error:#}; run the command again, which takes the work up where the host is");
        if self.is_broken() { built.map_err(lost) } else { built }
    }

    async fn ask_with_transfers<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        on_transfer: &dyn Fn(Transfer),
    ) -> Result<T> {
        let watch = |message| {
            if let Message::Transfer(transfer) = message {
                on_transfer(transfer);
            }
        };
        self.ask_watching(request, &watch).await
    }

    /// Has the host undo a change that was cut short.
    pub async fn recover(&mut self, observed: &Observed, run: &Run, on_event: &dyn Fn(Progress)) -> Result<Outcome> {
        self.transact(&Planner { site: &self.target.site, run, observed }.recover(), on_event).await
    }
}
