//! Asks the hosts, and makes one report of their answers. Its fields are the JSON of `fleet status`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::cli::Answer;
use crate::cli::hosts::Hosts;
use crate::cli::selection::Selection;
use crate::deploy::{LiveServer, Observed, Server, ServerState};
use crate::ops::rollout::{Presence, Session, Target};

const HOST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
pub struct Report {
    pub instances: Vec<Row>,
    pub gpus: Vec<Card>,
    pub hosts: Vec<HostRow>,
}

#[derive(Serialize)]
pub struct Row {
    /// Empty for a host that did not answer and has no readable profile.
    pub name: String,
    pub host: String,
    pub state: ServerState,
    pub url: Option<String>,
    pub pid: Option<u32>,
    pub restarts: u32,
    pub uptime_seconds: Option<u64>,
    pub last_cause: Option<String>,
    /// Why it is in this state, where the state alone does not say.
    pub note: Option<String>,
    pub held: bool,
    pub slots: Option<u64>,
    pub busy_slots: Option<usize>,
    pub tokens_per_second: Option<f64>,
    pub drift: Vec<String>,
    pub devices: Vec<Device>,
    pub ram: Memory,
}

#[derive(Serialize)]
pub struct Device {
    pub gpu: usize,
    #[serde(flatten)]
    pub memory: Memory,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Memory {
    pub measured_mib: Option<u64>,
    pub estimated_mib: Option<u64>,
}

#[derive(Serialize)]
pub struct Card {
    pub host: String,
    pub gpu: usize,
    pub name: String,
    pub total_mib: u64,
    /// By all programs; unknown without a driver to ask.
    pub used_mib: Option<u64>,
}

#[derive(Serialize)]
pub struct HostRow {
    pub host: String,
    pub reachable: bool,
    pub generation: Option<u64>,
    pub notes: Vec<String>,
}

impl Report {
    pub fn answer(&self) -> Answer {
        let is_as_meant = |row: &Row| row.state.is_serving() || row.state == ServerState::Stopped;
        if self.hosts.iter().all(|host| host.reachable) {
            self.instances.iter().all(is_as_meant).into()
        } else {
            Answer::CouldNotRun
        }
    }
}

/// Keeps each host's connection from one report to the next.
pub struct Watcher<'a> {
    hosts: &'a Hosts,
    selection: &'a Selection,
    links: Vec<(Target, Option<Session>)>,
}

impl<'a> Watcher<'a> {
    pub fn new(hosts: &'a Hosts, selection: &'a Selection) -> Result<Watcher<'a>> {
        Ok(Watcher {
            hosts,
            selection,
            links: hosts.targets(selection)?.into_iter().map(|target| (target, None)).collect(),
        })
    }

    pub async fn report(&mut self) -> Report {
        // All at once, so that the time is bounded however many do not answer.
        let answers =
            futures_util::future::join_all(self.links.iter_mut().map(|(target, link)| observe(target, link))).await;
        let mut report = Report::default();
        for ((target, _), answer) in self.links.iter().zip(answers) {
            match answer {
                Ok(observed) => self.add_host(&mut report, target, &observed),
                Err(error) => self.add_unreachable(&mut report, target, format!("{error:#}")),
            }
        }
        report
    }

    fn declared(&self, target: &Target) -> Vec<(String, bool)> {
        let chosen = self.hosts.profiles_on(target).filter(|profile| self.selection.has_name(&profile.name));
        chosen.map(|profile| (profile.name.clone(), profile.is_running)).collect()
    }

    fn add_unreachable(&self, report: &mut Report, target: &Target, cause: String) {
        let mut names: Vec<String> = self.declared(target).into_iter().map(|(name, _)| name).collect();
        let is_declared = |name: &String| self.hosts.fleet.profiles.iter().any(|profile| profile.name == *name);
        if names.is_empty() && !self.selection.names.is_empty() && self.selection.names.iter().all(is_declared) {
            return;
        }
        names.extend(names.is_empty().then(String::new));
        report.instances.extend(names.iter().map(|name| Row::bare(name, target, ServerState::Unreachable)));
        report.hosts.push(HostRow {
            host: target.name.clone(),
            reachable: false,
            generation: None,
            notes: vec![cause],
        });
    }

    fn add_host(&self, report: &mut Report, target: &Target, observed: &Observed) {
        let deployed = observed.servers.iter().filter(|(name, _)| self.selection.has_name(name));
        let mut rows: Vec<Row> = deployed
            .filter_map(|(name, live)| Some(Row::new(name, target, observed.deployed(name)?, live, observed)))
            .collect();
        for (name, is_running) in
            self.declared(target).into_iter().filter(|(name, _)| observed.deployed(name).is_none())
        {
            let state = if is_running { ServerState::Missing } else { ServerState::Stopped };
            rows.push(Row {
                note: Some("it is not deployed; run `fleet apply`".into()),
                ..Row::bare(&name, target, state)
            });
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        report.instances.extend(rows);
        report.gpus.extend(self.cards(target, observed));
        let generation = observed.generation.as_ref().map(|generation| generation.number);
        report.hosts.push(HostRow {
            host: target.name.clone(),
            reachable: true,
            generation,
            notes: host_notes(observed),
        });
    }

    /// As the driver reports them or, without one, as the host declares them.
    fn cards(&self, target: &Target, observed: &Observed) -> Vec<Card> {
        let card = |gpu, name: &str, total_mib, used_mib| Card {
            host: target.name.clone(),
            gpu,
            name: name.into(),
            total_mib,
            used_mib,
        };
        if !observed.cards.is_empty() {
            return observed
                .cards
                .iter()
                .map(|(&gpu, live)| card(gpu, &live.name, live.total_mib, live.used_mib))
                .collect();
        }
        let declared = self
            .hosts
            .fleet
            .host(&target.name)
            .and_then(|host| crate::config::facts::gpus_of(host, &Default::default()).ok());
        declared
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, gpu)| card(index, &gpu.card.name, gpu.card.total / crate::base::units::MIB, None))
            .collect()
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
    tokio::time::timeout(HOST_PATIENCE, ask)
        .await
        .map_err(|_| anyhow!("no answer within {} s", HOST_PATIENCE.as_secs()))?
}

fn host_notes(observed: &Observed) -> Vec<String> {
    let busy = observed
        .busy_with
        .iter()
        .filter(|run| run.command != crate::deploy::Run::BOOT)
        .map(|run| format!("it is being changed by {run}"));
    let interrupted =
        observed.interrupted.iter().map(|run| format!("{run} was cut short; the next apply or boot undoes it"));
    let account = observed.not_lingering.iter().filter(|_| observed.generation.is_some());
    let lingering = account.map(|account| {
        format!("lingering is off, so the servers end at logout; run `sudo loginctl enable-linger {account}`")
    });
    let boot = observed.has_boot_drift.then(|| "its boot unit was edited or disabled; run `fleet apply`".to_owned());
    busy.chain(interrupted).chain(lingering).chain(boot).collect()
}

impl Row {
    fn bare(name: &str, target: &Target, state: ServerState) -> Row {
        Row {
            name: name.into(),
            host: target.name.clone(),
            state,
            url: None,
            pid: None,
            restarts: 0,
            uptime_seconds: None,
            last_cause: None,
            note: None,
            held: false,
            slots: None,
            busy_slots: None,
            tokens_per_second: None,
            drift: Vec::new(),
            devices: Vec::new(),
            ram: Memory::default(),
        }
    }

    fn new(name: &str, target: &Target, server: &Server, live: &LiveServer, observed: &Observed) -> Row {
        let (last, held) = (live.status.as_ref(), observed.held.contains(name));
        let now = last.filter(|_| live.state.is_up());
        let loading = now.and_then(|status| {
            let waiting = status.waiting_for.as_ref().map(|what| format!("it is waiting for {what}"));
            waiting.or(status.load_progress.map(|share| format!("{:.0}% loaded", share * 100.0)))
        });
        let device = |(&gpu, share): (&usize, &crate::deploy::Share)| Device {
            gpu,
            memory: Memory { measured_mib: live.used_mib.get(&gpu).copied(), estimated_mib: Some(share.peak_mib) },
        };
        let changed = live.changed_files.iter().map(|path| format!("{path} has changed"));
        let drop_ins = live.drop_ins.iter().map(|path| format!("it has the drop-in {path}"));
        Row {
            url: Some(server.url.clone()),
            pid: now.and_then(|status| status.pid),
            restarts: last.map_or(0, |status| status.restarts),
            uptime_seconds: now.and_then(|status| status.ready_since).map(|since| observed.time.saturating_sub(since)),
            last_cause: last.and_then(|status| status.last_cause.clone()),
            note: held.then(|| format!("it is held down until `fleet start {name}`")).or(loading),
            held,
            slots: Some(server.expect.slots),
            busy_slots: now.and_then(|status| status.busy_slots),
            tokens_per_second: now.and_then(|status| status.tokens_per_second),
            drift: live.drift.iter().cloned().chain(changed).chain(drop_ins).collect(),
            devices: server.shares.iter().map(device).collect(),
            ram: Memory { measured_mib: live.resident_mib, estimated_mib: Some(server.ram_mib + server.mapped_mib) },
            ..Row::bare(name, target, live.state)
        }
    }
}
