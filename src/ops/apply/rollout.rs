//! Spreads a change over hosts: one first, then several at a time, and back again if any fails.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::Result;

use super::outcome::{HostOutcome, HostResult};
use crate::deploy::plan::{HostPlan, Planner};
use crate::deploy::{Outcome, ProbeQuery, Progress, Run, Transaction};
use crate::ops::change::{self, relay};
use crate::ops::event::{Event, EventSink};
use crate::ops::link::{self, Session, see_through};
use crate::ops::moves::{self, Move};

pub struct Rollout<'a> {
    pub run: &'a Run,
    pub parallel: usize,
    /// Go on after a failure, and leave the hosts that worked as they are.
    pub keep_going: bool,
    pub moves: &'a [Move],
    pub probes: &'a BTreeMap<String, ProbeQuery>,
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

    /// By its own clock, when it was observed.
    pub fn time(&self) -> u64 {
        self.planned.observed.time
    }

    fn is_changed(&self, name: &str) -> bool {
        self.planned.host == name && self.committed.is_some()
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
        let names = Vec::from_iter(hosts.iter().map(|host| host.planned.host.as_str()));
        let turns = moves::turns(&names, self.moves);
        let mut ready: Vec<_> = hosts.iter_mut().filter(|host| host.result.outcome == HostOutcome::Untouched).collect();
        self.events.emit(Event::Changing(&Vec::from_iter(ready.iter().map(|host| host.planned.host.as_str()))));
        let must_stop = &Cell::new(ready.len() < names.len() && !self.keep_going);
        ready.sort_by_key(|host| turns[&host.planned.host]);
        // The first host goes alone.
        let mut waves =
            Vec::from_iter(ready.chunk_by(|a, b| turns[&a.planned.host] == turns[&b.planned.host]).map(<[_]>::len));
        if let Some(first) = waves.first_mut() {
            *first -= 1;
            waves.insert(0, 1);
        }

        let mut start = 0;
        for length in waves {
            let (done, rest) = ready.split_at_mut(start);
            let (wave, later) = rest.split_at_mut(length);
            let may_serve = |name: &str| {
                done.iter().any(|host| host.is_changed(name)) || later.iter().any(|host| host.planned.host == name)
            };
            link::at_most(self.parallel, wave, async |host| {
                if must_stop.get() {
                    return;
                }
                match self.moves.iter().find(|it| it.from == host.planned.host && !may_serve(&it.to)) {
                    Some(Move { server, to, .. }) => {
                        host.end(HostOutcome::HeldBack, format!("{server} does not serve on {to}"))
                    }
                    None => self.deploy(host).await,
                }
                must_stop.set(must_stop.get() || (host.committed.is_none() && !self.keep_going));
            })
            .await;
            start += length;
        }
        self.undo(&mut ready, must_stop.get()).await;
    }

    /// Puts back every host, or only those that gave up a server for nothing. A server that has moved returns to its old
    /// host before it leaves its new one, and stays there if it cannot return.
    async fn undo(&self, hosts: &mut [&mut Participant<'_>], undoes_all: bool) {
        loop {
            let has_outcome = |name: &str, outcome| {
                hosts.iter().any(|host| host.planned.host == name && host.result.outcome == outcome)
            };
            let is_changed = |name: &str| has_outcome(name, HostOutcome::Changed);
            let has_lost_server = |name: &str| self.moves.iter().any(|it| it.from == name && !is_changed(&it.to));
            let holds_last_copy = |name: &str| {
                self.moves.iter().any(|it| it.to == name && has_outcome(&it.from, HostOutcome::NotRestored))
            };
            let mut due = Vec::from_iter(hosts.iter().map(|host| host.planned.host.as_str()));
            due.retain(|name| is_changed(name) && (undoes_all || has_lost_server(name)) && !holds_last_copy(name));
            let turns = moves::turns(&due, self.moves);
            let Some(last) = turns.values().max() else { return };
            let wave = hosts.iter_mut().filter(|host| turns.get(&host.planned.host) == Some(last));
            link::at_most(self.parallel, wave, async |host| {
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
        let mut probes = self.probes.clone();
        probes.retain(|name, _| planned.plan.changes_server(name));
        let transaction = Transaction { probes, ..planner.deploy(planned) };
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
            Err(_) if host.session.is_broken() => host.session.observe(&before).await?,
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
