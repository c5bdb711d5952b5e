//! `fit [NAME]...`: the fleet's servers, from its files and its lock.

use super::report::{HostReport, Report, ServerReport, Unknown};
use super::retype::{self, Retype};
use crate::cli::output;
use crate::cli::selection::Selection;
use crate::config::Host;
use crate::llama::Key;
use crate::memory::{self, Ledger, Workload};
use crate::survey::{Server, Survey};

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
            estimate =
                with_retyped(server, retypes, |workload| memory::estimate(workload).ok()).flatten().unwrap_or(estimate);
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
        let is_locked = |key: Key| server.profile.lock_on(key.name()).is_some();
        let advise = |workload: &Workload| memory::advise(workload, &neighbours, gpus, &is_locked);
        let advice = if fits { Vec::new() } else { with_retyped(server, retypes, advise).unwrap_or_default() };
        let (name, is_running) = (server.name().into(), server.profile.is_running);
        ServerReport { name, is_running, gpus: gpus.clone(), estimate, fits, advice }
    });
    HostReport { name: Some(host.name.clone()), servers: servers.collect(), ledger }
}

fn with_retyped<T>(server: &Server, retypes: &[Retype], act: impl FnOnce(&Workload) -> T) -> Option<T> {
    server.with_workload(|workload| act(&Workload { model: &retype::apply(workload.model, retypes), ..*workload })).ok()
}
