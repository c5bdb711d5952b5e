//! `fit [NAME]...`: the fleet's servers, from its files and its lock.

use anyhow::{Result, bail};

use super::report::{HostReport, Report, ServerReport, Unknown};
use super::retype::{self, Retype};
use super::target::Target;
use crate::base::text::suggest;
use crate::check::solve::Subject;
use crate::cli::output;
use crate::cli::selection::Selection;
use crate::config::Host;
use crate::config::survey::{Server, Survey};
use crate::estimate;
use crate::estimate::{Ledger, Workload};

pub fn report(survey: &Survey, selection: &Selection, retypes: &[Retype]) -> Report {
    let mut report = Report::default();
    for host in &survey.fleet.hosts {
        let chosen = Vec::from_iter(survey.on_host(host).filter(|server| selection.has(server.profile)));
        if chosen.is_empty() {
            continue;
        }
        // A neighbour that cannot be estimated leaves the verdict as open as a chosen server does.
        for server in survey.on_host(host) {
            match (&server.estimate, &server.build) {
                (Err(gap), _) if server.profile.is_running => {
                    report.unknown.push(Unknown { name: server.name().into(), reason: gap.to_string() });
                }
                _ if !selection.has(server.profile) => {}
                (Err(gap), _) => {
                    output::warning(format_args!("`{}` is stopped, and has no estimate: {gap}", server.name()))
                }
                (_, Err(gap)) => {
                    output::note(format_args!("`{}` is estimated for the newest build, since {gap}", server.name()))
                }
                _ => {}
            }
        }
        report.hosts.push(host_report(survey, host, &chosen, retypes));
    }
    report
}

fn host_report(survey: &Survey, host: &Host, chosen: &[&Server], retypes: &[Retype]) -> HostReport {
    let mut ledger = survey.ledger(host).clone();
    let mut estimated = Vec::new();
    for &server in chosen {
        let (Ok(estimate), Ok(gpus)) = (&server.estimate, &server.gpus) else { continue };
        let mut estimate = estimate.clone();
        if !retypes.is_empty() {
            estimate = with_retyped(server, retypes, |workload| estimate::estimate(workload).ok())
                .flatten()
                .unwrap_or(estimate);
            if server.profile.is_running {
                ledger = ledger.without(server.name());
                ledger.charge(server.name(), &estimate, gpus);
            }
        }
        estimated.push((server, gpus, estimate));
    }
    let servers = estimated.into_iter().map(|(server, gpus, estimate)| {
        let neighbours: Ledger = ledger.without(server.name());
        let fits = neighbours.has_room_for(&estimate, gpus);
        let advise = |mut target: Target| {
            target.subject.neighbours = neighbours;
            Ok(target.subject.advise(&[]))
        };
        let advice = if fits { Vec::new() } else { with_target(survey, server, retypes, advise).unwrap_or_default() };
        let (name, is_running) = (server.name().into(), server.profile.is_running);
        ServerReport { name, is_running, gpus: gpus.clone(), estimate, fits, advice }
    });
    HostReport { name: Some(host.name.clone()), servers: servers.collect(), ledger }
}

fn with_retyped<T>(server: &Server, retypes: &[Retype], act: impl FnOnce(&Workload) -> T) -> Option<T> {
    server.with_workload(|workload| act(&Workload { model: &retype::apply(workload.model, retypes), ..*workload })).ok()
}

pub fn only_server<'a>(survey: &'a Survey, selection: &Selection) -> Result<&'a Server<'a>> {
    match Vec::from_iter(survey.servers.iter().filter(|server| selection.has(server.profile))).as_slice() {
        [only] => Ok(only),
        [] => bail!("there is no profile here to solve"),
        several => bail!(
            "`--solve` and `--grid` take one profile; {}",
            suggest("", several.iter().map(|server| server.name()))
        ),
    }
}

/// Whether its own memory is known, and that of everything that runs beside it.
pub fn can_be_judged(survey: &Survey, server: &Server) -> bool {
    let is_known = |other: &Server| other.estimate.is_ok() || !other.profile.is_running;
    server.estimate.is_ok() && survey.on_host(&server.profile.host).all(is_known)
}

pub fn with_target<T>(
    survey: &Survey,
    server: &Server,
    retypes: &[Retype],
    act: impl FnOnce(Target) -> Result<T>,
) -> Result<T> {
    let model = retype::apply(server.model()?, retypes);
    let subject = Subject::of(survey, server)?;
    act(Target {
        subject: if retypes.is_empty() { subject } else { subject.with_model(&model) },
        name: server.name().into(),
        host: Some(server.profile.host.name.clone()),
        is_running: server.profile.is_running,
        build: server.build.as_deref().ok(),
        fixed: Vec::new(),
    })
}
