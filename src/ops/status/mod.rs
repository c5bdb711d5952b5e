//! `fleet status`: every server's state, and its measured memory beside the estimate.

mod explain;
mod report;
mod story;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::join_all;

pub use self::explain::Explanation;
pub use self::report::{CardStatus, GatewayStatus, MemoryUse, ServerStatus, StatusReport, UnmanagedServer};
pub use self::story::Story;
use super::answer::Answer;
use super::event::EventSink;
use super::hosts::Hosts;
use super::link::{Presence, Session, Target};
use super::selection::{Scope, Selection};
use crate::check::slowness::WINDOW_SECONDS;
use crate::config::check_name;
use crate::deploy::{HostRecord, Observed, Request, RunningServer};

const HOST_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn status(scope: &Scope, events: &dyn EventSink) -> Result<StatusReport> {
    let report = StatusWatcher::new(scope, events)?.report().await;
    let is_listed = |name: &String| report.instances.iter().any(|server| server.name == *name);
    match scope.selection.names.iter().find(|name| !is_listed(name)) {
        Some(name) if report.answer() != Answer::CouldNotRun => {
            bail!("there is no server `{name}`; `fleet status` lists them")
        }
        _ => Ok(report),
    }
}

/// Keeps each host's connection from one report to the next.
pub struct StatusWatcher {
    hosts: Hosts,
    selection: Selection,
    links: Vec<(Target, Option<Session>)>,
}

impl StatusWatcher {
    pub fn new(scope: &Scope, events: &dyn EventSink) -> Result<StatusWatcher> {
        let hosts = Hosts::load(scope, events)?;
        hosts.warn_of_deleted(events);
        let links = hosts.targets(&scope.selection)?.into_iter().map(|target| (target, None)).collect();
        Ok(StatusWatcher { hosts, selection: scope.selection.clone(), links })
    }

    /// Each server that the selection names is explained too.
    pub async fn report(&mut self) -> StatusReport {
        let names = self.selection.names.clone();
        self.report_explaining(&names).await
    }

    pub async fn report_explaining(&mut self, names: &[String]) -> StatusReport {
        // All at once, so that the time is bounded however many do not answer.
        let answers = join_all(
            self.links
                .iter_mut()
                .map(|(target, link)| over(target, link, async |session| HostAnswer::ask(session, names).await)),
        );
        let answers = answers.await;
        let mut report = StatusReport { fleet: self.hosts.fleet.name.clone(), ..StatusReport::default() };
        for ((target, _), answer) in self.links.iter().zip(answers) {
            let HostAnswer { observed, unmanaged, mut records } = match answer {
                Ok(answer) => answer,
                Err(error) => {
                    report.add_unreachable(&self.hosts, &self.selection, target, format!("{error:#}"));
                    continue;
                }
            };
            report.add_host(&self.hosts, &self.selection, target, &observed);
            report
                .unmanaged
                .extend(unmanaged.into_iter().map(|running| UnmanagedServer::new(&self.hosts, target, running)));
            for row in report.instances.iter_mut().filter(|row| row.host == target.name) {
                let record = records.remove(&row.name);
                row.explanation = record.and_then(|record| Explanation::of(&row.name, &target.name, &observed, record));
            }
        }
        report
    }

    /// The last so many seconds of a server on the first of its hosts.
    pub async fn story(&mut self, name: &str, seconds: u64) -> Result<Story> {
        // It becomes part of a path on the host.
        check_name(name).map_err(|_| anyhow!("there is no server `{name}`"))?;
        let (target, link) = self.links.first_mut().context("there is no host")?;
        over(target, link, async |session| story::tell(session, name, seconds).await).await
    }
}

struct HostAnswer {
    observed: Observed,
    unmanaged: Vec<RunningServer>,
    /// By server.
    records: BTreeMap<String, HostRecord>,
}

impl HostAnswer {
    async fn ask(session: &mut Session, explained: &[String]) -> Result<HostAnswer> {
        let (observed, mut records) = (session.observe(&BTreeMap::new()).await?, BTreeMap::new());
        for name in explained.iter().filter(|name| observed.keeps_record && observed.servers.contains_key(*name)) {
            records.insert(name.clone(), session.record(0, Some((name.clone(), WINDOW_SECONDS))).await?);
        }
        let unmanaged = if session.has_agent { session.ask(&Request::Running).await? } else { Vec::new() };
        Ok(HostAnswer { observed, unmanaged, records })
    }
}

/// Asks over the host's connection, which is kept unless that fails.
async fn over<T>(
    target: &Target,
    link: &mut Option<Session>,
    ask: impl AsyncFnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let asked = async {
        let mut session = match link.take().filter(|session| session.has_agent) {
            Some(session) => session,
            None => Session::open(target, Presence::IfDeployed).await?,
        };
        let answer = ask(&mut session).await?;
        *link = Some(session);
        Ok(answer)
    };
    let answer = tokio::time::timeout(HOST_TIMEOUT, asked).await;
    answer.map_err(|_| anyhow!("no answer within {} s", HOST_TIMEOUT.as_secs()))?
}
