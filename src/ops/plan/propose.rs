//! Gathers a proposal: live facts, lint, and each host's plan.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::check::lint::{self, Severity};
use crate::config::Manager;
use crate::config::facts::Inventory;
use crate::config::survey::{Server, Survey};
use crate::deploy::plan::Wanted;
use crate::deploy::{InventoryQuery, NotifySpec, ProbeQuery, Request, Run};
use crate::host::probe;
use crate::ops::event::EventSink;
use crate::ops::hosts::{self, Hosts};
use crate::ops::link::{self, Presence, Session, Target};
use crate::ops::proposal::Proposal;
use crate::ops::selection::Selection;
use crate::ops::{change, load, moves, secrets, twins};
use crate::render;

/// With a `run`, the hosts are made ready for it. There is a session for each of the proposal's hosts, in order.
pub async fn propose(
    hosts: &Hosts,
    selection: &Selection,
    run: Option<&Run>,
    allows_stale: bool,
    events: &dyn EventSink,
) -> Result<(Proposal, Vec<Session>)> {
    hosts.warn_of_deleted(events);
    let targets = if hosts.fleet.has_readable_hosts { hosts.targets_of_profiles(selection)? } else { Vec::new() };
    let (mut proposal, sessions) = propose_for(hosts, &targets, selection, run, events).await;
    super::stale::review(&hosts.fleet, &mut proposal.hosts, allows_stale);
    let running = hosts.fleet.profiles.iter().filter(|profile| !profile.is_stopped() && profile.host.enabled);
    let homes = running.map(|profile| (profile.name.as_str(), profile.host.name.as_str())).collect();
    proposal.moves = moves::find(&mut proposal.hosts, &homes);
    Ok((proposal, sessions))
}

pub async fn propose_for(
    hosts: &Hosts,
    targets: &[Target],
    selection: &Selection,
    run: Option<&Run>,
    events: &dyn EventSink,
) -> (Proposal, Vec<Session>) {
    let lint = load::narrow(lint::file_problems(&hosts.fleet), &hosts.fleet, selection);
    if lint.has_errors() {
        return (Proposal { lint, ..Proposal::default() }, Vec::new());
    }
    let (mut opened, unreachable) =
        hosts::ask_each(targets, async |target| open(hosts, target, events).await, events).await;
    let unopened = unreachable + twins::refuse(&mut opened, |(session, _)| session, events);
    let (mut sessions, mut live) = (Vec::new(), BTreeMap::new());
    for (session, inventory) in opened {
        live.extend(inventory.map(|inventory| (session.target.name.clone(), inventory)));
        sessions.push(session);
    }
    let is_as_locked = |target: &&Target| {
        let both = hosts.lock.hosts.get(&target.name).zip(live.get(&target.name));
        both.is_some_and(|(locked, now): (_, &Inventory)| locked.differences(&target.access, &now.facts).is_empty())
    };
    let as_locked = targets.iter().filter(is_as_locked).map(|target| target.name.clone()).collect();
    let facts = probe::gather_facts(&hosts.fleet, &hosts.lock, live);
    let survey = Survey::new(&hosts.fleet, &facts);
    let lint = findings(&survey, selection, &sessions);
    if lint.has_errors() {
        return (Proposal { lint, unreachable: unopened, ..Proposal::default() }, Vec::new());
    }

    let plan_one = async |mut session: Session| {
        let target = session.target.clone();
        let plan = async { change::plan_for(&mut session, wanted(&survey, &target, selection)?, run, events).await };
        Ok((hosts::on(&target, plan).await?, session))
    };
    let (planned, unplanned) = hosts::reached(link::for_each(sessions, plan_one).await, events);
    let (plans, sessions) = planned.into_iter().unzip();
    let (probes, unreachable) = (probes(&survey, selection), unopened + unplanned);
    (Proposal { lint, hosts: plans, probes, as_locked, unreachable, ..Proposal::default() }, sessions)
}

fn probes(survey: &Survey, selection: &Selection) -> BTreeMap<String, ProbeQuery> {
    let asked = survey.servers.iter().filter(|server| selection.has(server.profile) && server.awaits_probe());
    let query = |server: &Server| {
        let mut query = render::probe(survey, server, &render::server(survey.fleet, server).ok()?).ok()?;
        query.room_mib.retain(|_, _| !lint::allows_overfilling(server.profile));
        Some((server.name().to_owned(), query))
    };
    asked.filter_map(query).collect()
}

/// The files are judged as they are now. The hardware stays as locked, so that a lost card is missed, not planned around.
/// A host with nothing to run has no inventory: it is only asked whether something is left to remove.
pub async fn open(hosts: &Hosts, target: &Target, events: &dyn EventSink) -> Result<(Session, Option<Inventory>)> {
    let has_gateway = hosts.fleet.host(&target.name).is_some_and(|host| host.gateway.is_some());
    if hosts.profiles_on(target).next().is_none() && !has_gateway {
        return Ok((Session::open(target, Presence::IfDeployed).await?, None));
    }
    let presence = if hosts.may_upload { Presence::Install(events) } else { Presence::IfDeployed };
    let mut session = Session::open(target, presence).await?;
    ensure!(session.has_agent, "fleet is not on it yet; `fleet plan` puts it there");
    let query = InventoryQuery { may_remember: true, ..hosts::inventory_query(hosts, target) };
    let mut inventory: Inventory = session.ask(&Request::Inventory(query)).await?;
    if let Some(locked) = hosts.lock.hosts.get(&target.name) {
        hosts::spare_runtimes(hosts, target).for_each(|runtime| inventory.facts.copy_from(&locked.facts, &runtime.key));
        let is_declared = |key: &str| hosts.profiles_on(target).any(|profile| profile.runtime.key == key);
        inventory.take_builds_from(&locked.facts, is_declared);
        let differences = locked.differences(&target.access, &inventory.facts).join(", and ");
        if !differences.is_empty() && inventory.failures.is_empty() {
            events.warning(format!("the lock is out of date: {} {differences}; run `fleet lock`", target.name));
        }
        inventory.facts.gpus = locked.facts.gpus.clone().or(inventory.facts.gpus);
    }
    Ok((session, Some(inventory)))
}

fn findings(survey: &Survey, selection: &Selection, sessions: &[Session]) -> lint::Report {
    let mut report = load::findings(survey, selection);
    for server in survey.servers.iter().filter(|server| selection.has(server.profile)) {
        // Offline, a runtime that is not known only skips checks. One that its host cannot run stops the change.
        if let Err(blocker) = &server.build {
            report.fail_for(server.profile, blocker);
        }
    }
    let reached: Vec<&String> = sessions.iter().map(|session| &session.target.name).collect();
    report.narrow(
        |name| survey.server(name).is_some_and(|server| reached.contains(&&server.profile.host.name)),
        |_| false,
    );
    report.findings.retain(|finding| {
        // A server that is left alone takes what it was deployed with, so the planner asks admission about that.
        let counts_others =
            finding.shortfall.is_some() && !finding.profiles.iter().all(|name| selection.has_name(name));
        finding.severity != Severity::Note && !counts_others
    });
    report
}

fn wanted(survey: &Survey, target: &Target, selection: &Selection) -> Result<Wanted> {
    let mut wanted = Wanted {
        boot_unit: render::boot_unit(&target.site),
        prunes: selection.is_everything(),
        ..Wanted::only(BTreeMap::new(), &target.site, &survey.facts.empty_ledger(&target.name))
    };
    for server in survey.servers.iter().filter(|server| server.profile.host.name == target.name) {
        if !selection.has(server.profile) {
            continue;
        }
        let mut rendered = render::server(survey.fleet, server).map_err(load::located)?;
        // `fleet run` does without systemd, whatever the host is declared with.
        rendered.unit.take_if(|_| target.site.manager == Manager::None);
        wanted.servers.insert(server.name().into(), rendered);
        wanted.overrules_fit |= lint::allows_overfilling(server.profile);
        let files = server.profile.local_secrets.iter().filter(|_| !server.profile.is_stopped());
        wanted.secrets.extend(secrets::read(survey.fleet, &server.profile.host, files)?);
    }
    if let Some(host) = survey.fleet.host(&target.name) {
        wanted.gateway = render::gateway(survey.fleet, host, &target.site);
        wanted.secrets.extend(secrets::read(survey.fleet, host, render::secrets_of_gateway(survey.fleet, host))?);
        // A host that has nothing to run has nothing to tell.
        let has_work = host.gateway.is_some() || survey.on_host(host).next().is_some();
        if let Some(url) = survey.fleet.notify.as_ref().filter(|_| has_work) {
            let url_file = survey.fleet.host_path(&url.file().path_on_host(&host.state_dir));
            wanted.secrets.extend(secrets::of_notify(survey.fleet, host, url)?.map(|copy| (url_file.clone(), copy)));
            wanted.notify = Some(NotifySpec { host: host.name.clone(), url_file });
        }
    }
    Ok(wanted)
}
