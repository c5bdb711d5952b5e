//! Asks each host's builds for the buffers of the servers that are guessed, and with `--probe` of all.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use super::LockRequest;
use super::report::HostDifference;
use crate::config::facts::LockedProbe;
use crate::config::survey::{Server, Survey};
use crate::deploy::{Probed, Request, Run};
use crate::llama::Breakdown;
use crate::ops::event::EventSink;
use crate::ops::hosts::Hosts;
use crate::ops::link::{self, Session};
use crate::ops::{git, load};
use crate::render;

pub async fn probe(
    hosts: &mut Hosts,
    request: &LockRequest,
    sessions: &mut [Session],
    events: &dyn EventSink,
) -> Vec<HostDifference> {
    let facts = hosts.locked_facts();
    let (survey, run) = (Survey::new(&hosts.fleet, &facts), git::new_run("lock", &hosts.fleet.folder));
    let on_host = async |session: &mut Session| {
        let (host, mut probes, mut changes) = (session.target.name.clone(), BTreeMap::new(), Vec::new());
        for server in survey.servers.iter().filter(|server| server.profile.host.name == host) {
            let name = server.name();
            let is_chosen = request.scope.selection.has(server.profile) && server.estimate.is_ok();
            let earlier = facts.host(&server.profile.host).probes.get(name).cloned();
            let mut probe = server.probed().and_then(|said| server.answered_probe(said.clone())).or(earlier);
            if is_chosen && (request.probe || server.awaits_probe()) {
                match ask(&survey, server, session, &run).await {
                    Ok(Probed::Said(said)) => {
                        changes.extend((server.probed() != Some(&said)).then(|| describe(server, &said)));
                        probe = server.answered_probe(said);
                    }
                    Ok(Probed::Postponed(_)) if server.probed().is_some() => {}
                    Ok(Probed::Postponed(reason)) => {
                        events.note(format!("{name} is probed by the next apply that starts it, since {reason}"));
                        probe = if server.awaits_probe() { probe } else { Some(server.probe()) };
                    }
                    Err(error) => events.warning(format!("{name} was not probed: {error:#}")),
                }
            }
            probes.extend(probe.map(|probe| (name.to_owned(), probe)));
        }
        (host, probes, changes)
    };
    let asked: Vec<(String, BTreeMap<String, LockedProbe>, Vec<String>)> = link::for_each(sessions, on_host).await;
    let mut differences = Vec::new();
    for (host, probes, changes) in asked {
        hosts.lock.hosts.entry(host.clone()).and_modify(|locked| locked.probes = probes);
        differences.extend(changes.into_iter().map(|change| HostDifference { host: host.clone(), change }));
    }
    differences
}

async fn ask(survey: &Survey<'_>, server: &Server<'_>, session: &mut Session, run: &Run) -> Result<Probed> {
    let spec = render::server(survey.fleet, server).map_err(load::located)?;
    let query =
        render::probe(survey, server, &spec).map_err(|reason| anyhow!("{reason}; use `fleet lock --measure`"))?;
    let observed = session.observe(&BTreeMap::new()).await?;
    if let Some(shortfall) = query.shortfall(&survey.facts.empty_ledger(&session.target.name), &observed) {
        return Ok(Probed::Postponed(format!("beside the servers that run, {shortfall}")));
    }
    let (site, run) = (session.target.site.clone(), run.clone());
    session.ask(&Request::Probe { site, run, base: observed.serial, query: query.into() }).await
}

fn describe(server: &Server, said: &Breakdown) -> String {
    let on_card = |(position, card)| Some(format!("{} MiB on card {card}, ", said.gpus.get(&position)?.total_mib()));
    let cards: String = server.gpus.iter().flatten().enumerate().filter_map(on_card).collect();
    format!("sizes {}: {cards}{} MiB of cache in RAM", server.name(), said.ram_context_mib)
}
