//! `fleet status`: every server's state, and its measured memory beside the estimate.

mod report;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::future::join_all;

pub use self::report::{CardStatus, GatewayStatus, MemoryUse, ServerStatus, StatusReport};
use super::answer::Answer;
use super::event::EventSink;
use super::hosts::Hosts;
use super::link::{Presence, Session, Target};
use super::selection::{Scope, Selection};
use crate::deploy::Observed;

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

    pub async fn report(&mut self) -> StatusReport {
        // All at once, so that the time is bounded however many do not answer.
        let answers = join_all(self.links.iter_mut().map(|(target, link)| observe(target, link))).await;
        let mut report = StatusReport { fleet: self.hosts.fleet.name.clone(), ..StatusReport::default() };
        for ((target, _), answer) in self.links.iter().zip(answers) {
            match answer {
                Ok(observed) => report.add_host(&self.hosts, &self.selection, target, &observed),
                Err(error) => report.add_unreachable(&self.hosts, &self.selection, target, format!("{error:#}")),
            }
        }
        report
    }
}

async fn observe(target: &Target, link: &mut Option<Session>) -> Result<Observed> {
    let ask = async {
        let mut session = match link.take().filter(|session| session.has_agent) {
            Some(session) => session,
            None => Session::open(target, Presence::IfDeployed).await?,
        };
        let observed = session.observe(&BTreeMap::new()).await?;
        *link = Some(session);
        Ok(observed)
    };
    tokio::time::timeout(HOST_TIMEOUT, ask)
        .await
        .map_err(|_| anyhow!("no answer within {} s", HOST_TIMEOUT.as_secs()))?
}
