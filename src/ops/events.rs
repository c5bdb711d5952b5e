//! `fleet events`: what happened on all hosts, in order of time.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::hosts::{self, Hosts};
use super::link::{self, Presence, Session, Target};
use super::{Answer, EventSink, Scope, Selection, check_all};
use crate::deploy::{FleetEvent, HostEvent};

const DEFAULT_COUNT: usize = 50;
const FOLLOW_POLL: Duration = Duration::from_secs(1);
/// An event can reach the record after a later one, such as when its change commits.
const OVERLAP_SECONDS: u64 = 3600;

pub struct EventsRequest {
    pub scope: Scope,
    /// Seconds since 1970.
    pub since: Option<u64>,
    /// The most events from before now.
    pub count: Option<usize>,
}

#[derive(Serialize)]
pub struct EventsReport {
    /// Oldest first.
    pub events: Vec<FleetEvent>,
    #[serde(skip)]
    pub answer: Answer,
}

/// Remembers what each host has sent, so that it can be asked for what is new.
pub struct EventFollower {
    selection: Selection,
    sources: Vec<EventSource>,
}

struct EventSource {
    target: Target,
    /// None while the host does not answer, or keeps no record.
    session: Option<Session>,
    deployed: Vec<String>,
    since: u64,
    seen: BTreeSet<HostEvent>,
    is_lost: bool,
}

pub async fn events(request: &EventsRequest, sink: &dyn EventSink) -> Result<(EventsReport, EventFollower)> {
    let (hosts, selection) = (Hosts::load(&request.scope, sink)?, request.scope.selection.clone());
    let source = |target| EventSource {
        target,
        session: None,
        deployed: Vec::new(),
        since: request.since.unwrap_or(0),
        seen: BTreeSet::new(),
        is_lost: false,
    };
    let sources = hosts.targets(&selection)?.into_iter().map(source).collect();
    let mut follower = EventFollower { selection, sources };
    let mut events = follower.ask_all(sink).await;

    let unreachable = follower.sources.iter().filter(|source| source.is_lost).count();
    if unreachable == 0 {
        let on_hosts = follower.sources.iter().flat_map(|source| &source.deployed);
        let declared = hosts.fleet.profiles.iter().map(|profile| &profile.name);
        let known = on_hosts.chain(declared).chain(events.iter().map(|event| &event.name));
        check_all(
            "server",
            &follower.selection.names,
            known.map(String::as_str).filter(|it| !it.is_empty()).collect(),
        )?;
    }
    for source in follower.sources.iter().filter(|it| it.session.is_none() && !it.is_lost && !it.deployed.is_empty()) {
        sink.note(format!("{} keeps no record yet; it begins one with its next change", source.target.name));
    }
    let most = request.count.or(request.since.is_none().then_some(DEFAULT_COUNT));
    events.drain(..events.len().saturating_sub(most.unwrap_or(usize::MAX)));
    Ok((EventsReport { events, answer: Answer::of_hosts(unreachable, true) }, follower))
}

impl EventFollower {
    /// Waits for some. A host that goes away is reported once, and what it recorded meanwhile comes when it is back.
    pub async fn next(&mut self, sink: &dyn EventSink) -> Vec<FleetEvent> {
        loop {
            tokio::time::sleep(FOLLOW_POLL).await;
            let events = self.ask_all(sink).await;
            if !events.is_empty() {
                return events;
            }
        }
    }

    async fn ask_all(&mut self, sink: &dyn EventSink) -> Vec<FleetEvent> {
        let selection = &self.selection;
        let ask = async |source: &mut EventSource| {
            let target = source.target.clone();
            let answer = hosts::on(&target, source.news()).await;
            if let (false, Err(error)) = (std::mem::replace(&mut source.is_lost, answer.is_err()), &answer) {
                sink.error(format!("{error:#}"));
            }
            let has_chosen = selection.names.is_empty() || source.deployed.iter().any(|name| selection.has_name(name));
            let is_chosen =
                |event: &HostEvent| selection.has_name(&event.name) || (has_chosen && event.name.is_empty());
            let chosen = answer.unwrap_or_default().into_iter().filter(is_chosen);
            Vec::from_iter(chosen.map(|event| (event.time_us, event.on(&target.name))))
        };
        let mut events = link::for_each(&mut self.sources, ask).await.concat();
        events.sort();
        events.into_iter().map(|(_, event)| event).collect()
    }
}

impl EventSource {
    async fn news(&mut self) -> Result<Vec<HostEvent>> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let mut session = Session::open(&self.target, Presence::IfDeployed).await?;
                let observed = session.observe(&Default::default()).await?;
                self.deployed = observed.servers.into_keys().collect();
                if !observed.keeps_record {
                    return Ok(Vec::new());
                }
                session
            }
        };
        let mut events = session.record(self.since, None).await?.events;
        self.session = Some(session);
        events.retain(|event| self.seen.insert(event.clone()));
        self.since = self.since.max(self.seen.last().map_or(0, HostEvent::seconds).saturating_sub(OVERLAP_SECONDS));
        self.seen.retain(|event| event.seconds() >= self.since);
        Ok(events)
    }
}
