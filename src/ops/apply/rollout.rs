//! Spreads a change over hosts: one first, then several at a time, and back again if any fails.

use std::cell::Cell;

use anyhow::Result;

use super::outcome::{HostOutcome, HostResult};
use crate::deploy::plan::{HostPlan, Planner};
use crate::deploy::{Outcome, Progress, Run};
use crate::ops::change::{self, relay};
use crate::ops::event::{Event, EventSink};
use crate::ops::link::{self, Presence, Session, see_through};

pub struct Rollout<'a> {
    pub run: &'a Run,
    pub parallel: usize,
    /// Go on after a failure, and leave the hosts that worked as they are.
    pub keep_going: bool,
    pub events: &'a dyn EventSink,
}

/// One host's part in a rollout.
pub struct Participant<'a> {
    planned: &'a HostPlan,
    session: Session,
    /// The serial of the host's state, once it has committed.
    committed: Option<u64>,
    pub result: HostResult,
}

impl Participant<'_> {
    pub fn new(planned: &HostPlan, session: Session) -> Participant<'_> {
        Participant { planned, session, committed: None, result: HostOutcome::Untouched.on(&planned.host, "") }
    }

    fn end(&mut self, outcome: HostOutcome, detail: impl std::fmt::Display) {
        self.result = outcome.on(&self.planned.host, detail);
    }
}

impl Rollout<'_> {
    /// Every host has its files before anything is stopped on any.
    pub async fn fetch(&self, hosts: &mut [Participant<'_>]) {
        link::for_each(hosts, async |host| {
            if let Err(error) = change::fetch(&mut host.session, host.planned, self.events).await {
                host.end(HostOutcome::NotFetched, format!("{error:#}"));
            }
        })
        .await;
    }

    pub async fn change(&self, hosts: &mut [Participant<'_>]) {
        let total = hosts.len();
        let mut ready: Vec<_> = hosts.iter_mut().filter(|host| host.result.outcome == HostOutcome::Untouched).collect();
        self.events.emit(Event::Changing(&Vec::from_iter(ready.iter().map(|host| host.planned.host.as_str()))));
        let must_stop = &Cell::new(ready.len() < total && !self.keep_going);
        let first = ready.len().min(1);
        for wave in <[_; 2]>::from(ready.split_at_mut(first)) {
            link::at_most(self.parallel, wave, async |host| {
                if !must_stop.get() {
                    self.deploy(host).await;
                    must_stop.set(must_stop.get() || (host.committed.is_none() && !self.keep_going));
                }
            })
            .await;
        }
        if must_stop.get() {
            link::at_most(self.parallel, ready, async |host| {
                if let Err(error) = self.revert(host).await {
                    host.end(HostOutcome::NotRestored, format!("{error:#}"));
                }
            })
            .await;
        }
    }

    async fn deploy(&self, host: &mut Participant<'_>) {
        let planned = host.planned;
        let planner = Planner { site: &host.session.target.site, run: self.run, observed: &planned.observed };
        let transaction = planner.deploy(planned);
        match see_through(&mut host.session, &transaction, &relay(&planned.host, self.events)).await {
            Ok(Outcome::Committed { serial, generation }) => {
                host.committed = Some(serial);
                host.end(HostOutcome::Changed, generation);
            }
            Ok(Outcome::Tried) => {}
            Ok(Outcome::Refused(cause)) => host.end(HostOutcome::Refused, cause),
            Ok(Outcome::Undone(cause)) => host.end(HostOutcome::RolledBack, cause),
            Ok(Outcome::Failed(cause)) => host.end(HostOutcome::NotRestored, cause),
            Err(error) => host.end(HostOutcome::Unknown, format!("{error:#}")),
        }
    }

    /// A second transaction, on a host that has committed the first.
    async fn revert(&self, host: &mut Participant<'_>) -> Result<()> {
        let Some(serial) = host.committed else { return Ok(()) };
        let (target, progress) = (host.session.target.clone(), relay(&host.planned.host, self.events));
        progress(Progress::Undoing);
        let before = host.planned.observed.deployed_servers();
        let now = match host.session.observe(&before).await {
            Err(_) if host.session.is_broken => {
                host.session = Session::open(&target, Presence::IfDeployed).await?;
                host.session.observe(&before).await?
            }
            now => now?,
        };
        let transaction = Planner { site: &target.site, run: self.run, observed: &now }.revert(host.planned, serial);
        match see_through(&mut host.session, &transaction, &progress).await? {
            Outcome::Committed { .. } | Outcome::Tried => host.end(HostOutcome::Reverted, ""),
            Outcome::Undone(cause) | Outcome::Refused(cause) => {
                host.end(HostOutcome::NotRestored, format!("it keeps the new generation: {cause}"));
            }
            Outcome::Failed(cause) => host.end(HostOutcome::NotRestored, cause),
        }
        Ok(())
    }
}
