//! Gathers what `plan` shows and `apply` carries out: live facts, lint, and each host's plan.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};

use super::hosts::{self, Hosts};
use super::load;
use super::progress::Progress;
use super::selection::Selection;
use crate::check::lint;
use crate::check::lint::Report;
use crate::cli::output;
use crate::config::Manager;
use crate::config::facts::{Facts, Inventory};
use crate::config::survey::Survey;
use crate::deploy::plan::Wanted;
use crate::deploy::{Observed, Run, Server, plan};
use crate::estimate::Ledger;
use crate::host::probe;
use crate::ops::rollout;
use crate::ops::rollout::{HostChange, Presence, Session, Target};
use crate::render;

#[derive(Default)]
pub struct Proposal {
    /// With an error in it, there are no plans.
    pub report: Report,
    pub hosts: Vec<HostChange>,
    pub unreachable: usize,
}

impl Proposal {
    pub fn is_refused(&self) -> bool {
        self.report.has_errors() || self.hosts.iter().any(|host| !host.plan.obstacles.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.iter().all(|host| host.plan.is_empty())
    }
}

/// With a `run`, the hosts are made ready for it: a boot is waited for, and a change that was cut short is undone.
pub async fn gather(hosts: &Hosts, selection: &Selection, run: Option<&Run>) -> Result<Proposal> {
    hosts.warn_of_deleted();
    let targets = if hosts.fleet.has_readable_hosts { hosts.targets_of_profiles(selection)? } else { Vec::new() };
    gather_from(hosts, &targets, selection, run).await
}

pub async fn gather_from(
    hosts: &Hosts,
    targets: &[Target],
    selection: &Selection,
    run: Option<&Run>,
) -> Result<Proposal> {
    let report = load::narrow(lint::file_problems(&hosts.fleet), &hosts.fleet, selection);
    if report.has_errors() {
        return Ok(Proposal { report, ..Proposal::default() });
    }
    let opened = rollout::for_each(targets, async |target| hosts::on(target, open(hosts, target)).await).await;
    let (opened, unopened) = hosts::reached(opened);
    let (sessions, inventories): (Vec<Session>, Vec<Option<Inventory>>) = opened.into_iter().unzip();
    let live = sessions
        .iter()
        .zip(inventories)
        .filter_map(|(session, inventory)| Some(against_lock(hosts, &session.target, inventory?)));
    let facts = probe::gather_facts(&hosts.fleet, &hosts.lock, live.collect());
    let survey = Survey::new(&hosts.fleet, &facts);
    let report = findings(&survey, selection, &sessions);
    if report.has_errors() {
        return Ok(Proposal { report, hosts: Vec::new(), unreachable: unopened });
    }

    let plan_one = async |session: Session| {
        let target = session.target.clone();
        hosts::on(&target, async { plan_for(session, wanted(&survey, &target, selection)?, run).await }).await
    };
    let (mut planned, unobserved) = hosts::reached(rollout::for_each(sessions, plan_one).await);
    warn_of_lost_commits(hosts, &mut planned);
    Ok(Proposal { report, hosts: planned, unreachable: unopened + unobserved })
}

/// A host with no profiles is only asked whether something is left to remove.
pub async fn open(hosts: &Hosts, target: &Target) -> Result<(Session, Option<Inventory>)> {
    if hosts.profiles_on(target).next().is_none() {
        return Ok((Session::open(target, Presence::IfDeployed).await?, None));
    }
    let mut session = Session::open(target, Presence::Install).await?;
    let inventory = hosts::inventory(hosts, &mut session, true).await?;
    Ok((session, Some(inventory)))
}

/// The files are judged as they are now. The hardware stays as locked, so that a lost card is missed, not planned around.
pub fn against_lock(hosts: &Hosts, target: &Target, mut inventory: Inventory) -> (String, Inventory) {
    if let Some(locked) = hosts.lock.hosts.get(&target.name) {
        let differences = locked.differences(&target.access, &inventory.facts);
        if !differences.is_empty() && inventory.failures.is_empty() {
            output::warning(format_args!(
                "the lock is out of date: {} {}; run `fleet lock`",
                target.name,
                differences.join(", and ")
            ));
        }
        inventory.facts.gpus = locked.facts.gpus.clone().or(inventory.facts.gpus);
    }
    (target.name.clone(), inventory)
}

fn findings(survey: &Survey, selection: &Selection, sessions: &[Session]) -> Report {
    let mut report = load::findings(survey, selection);
    let is_reached = |name: &str| {
        survey
            .server(name)
            .is_some_and(|server| sessions.iter().any(|session| session.target.name == server.profile.host.name))
    };
    // Offline, a runtime that is not known only skips checks. One that its host cannot run stops the change.
    let chosen = survey.servers.iter().filter(|server| selection.has(server.profile));
    for (server, gap) in chosen.filter_map(|server| Some((server, server.build.as_ref().err()?))) {
        report.fail_for(server.profile, gap);
    }
    report.narrow(is_reached, |_| false);
    report.findings.retain(|finding| finding.severity != lint::Severity::Note);
    if !selection.names.is_empty() {
        let is_all_chosen = |names: &[String]| names.iter().all(|name| selection.has_name(name));
        report.findings.retain(|finding| finding.shortfall.is_none() || is_all_chosen(&finding.profiles));
    }
    report
}

fn wanted(survey: &Survey, target: &Target, selection: &Selection) -> Result<Wanted> {
    let chosen: Vec<_> = survey
        .servers
        .iter()
        .filter(|server| server.profile.host.name == target.name && selection.has(server.profile))
        .collect();
    let render = |server: &&crate::config::survey::Server| {
        let rendered = render::server(survey.fleet, server).map_err(load::located)?;
        // `fleet run` does without systemd, whatever the host is declared with.
        let unit = rendered.unit.clone().filter(|_| target.site.manager != Manager::None);
        Ok((server.name().to_owned(), Server { unit, ..rendered }))
    };
    Ok(Wanted {
        site: target.site.clone(),
        servers: chosen.iter().map(render).collect::<Result<BTreeMap<String, Server>>>()?,
        boot_unit: render::boot_unit(&target.site),
        prunes: selection.is_everything(),
        room: room(survey.facts, survey.fleet, &target.name),
        overrules_fit: chosen.iter().any(|server| lint::allows_overfilling(server.profile)),
    })
}

pub fn room(facts: &Facts, fleet: &crate::config::Fleet, host: &str) -> Ledger {
    fleet.host(host).map(|host| facts.host(host).empty_ledger()).unwrap_or_default()
}

pub async fn plan_for(mut session: Session, wanted: Wanted, run: Option<&Run>) -> Result<HostChange> {
    let shortfall = session.shortfall(plan::downloads_of(&wanted.servers)).await?;
    let servers = plan::before_fetching(&wanted.servers, &shortfall);
    let observed = match run {
        Some(run) => settled(&mut session, &servers, run).await?,
        None => session.observe(&servers).await?,
    };
    Ok(HostChange {
        plan: plan::plan_with_downloads(&observed, &wanted, shortfall),
        session,
        observed,
        room: wanted.room,
    })
}

/// Observes a host once it is in a state that a change can start from.
pub async fn settled(session: &mut Session, wanted: &BTreeMap<String, Server>, run: &Run) -> Result<Observed> {
    let host = session.target.name.clone();
    let mut has_waited = false;
    loop {
        let observed = session.observe(wanted).await?;
        match (&observed.busy_with, &observed.interrupted) {
            (Some(holder), _) if holder.command != Run::BOOT => {
                bail!("it is being changed by {holder}; try again when that has ended")
            }
            (Some(_), _) => {
                if !std::mem::replace(&mut has_waited, true) {
                    output::note(format_args!("{host}: waiting for its servers to finish starting"));
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            (None, Some(interrupted)) => {
                output::note(format_args!("{host}: {interrupted} was cut short"));
                let progress = Progress::new([host.as_str()]);
                session.recover(&observed, run, &|event| progress.show(&host, event)).await?;
                return session.observe(wanted).await;
            }
            (None, None) => return Ok(observed),
        }
    }
}

fn warn_of_lost_commits(hosts: &Hosts, planned: &mut [HostChange]) {
    let mut is_ancestor = BTreeMap::new();
    for host in planned.iter_mut().filter(|host| !host.plan.is_empty()) {
        let Some((run, commit)) =
            host.observed.generation.as_ref().and_then(|deployed| Some((&deployed.run, deployed.run.commit.as_ref()?)))
        else {
            continue;
        };
        if *is_ancestor.entry(commit.clone()).or_insert_with(|| rollout::is_ancestor(&hosts.fleet.folder, commit))
            == Some(false)
        {
            let user = &run.user;
            host.plan.warnings.push(format!(
                "{user} deployed the commit {commit:.12}, which is not an ancestor of yours; this may undo that work"
            ));
        }
    }
}
