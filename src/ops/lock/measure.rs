//! `lock --measure`: records what running servers hold.

use std::collections::BTreeMap;

use anyhow::Result;

use super::report::HostDifference;
use crate::config::facts::Measurement;
use crate::config::survey::{Server, Survey};
use crate::deploy::{Observed, ServerState};
use crate::host::probe;
use crate::ops::event::EventSink;
use crate::ops::hosts::{self, Hosts};
use crate::ops::link;
use crate::ops::link::Session;
use crate::ops::selection::Selection;
use crate::render;

pub async fn measure(
    hosts: &mut Hosts,
    selection: &Selection,
    sessions: &mut [Session],
    events: &dyn EventSink,
) -> Result<Vec<HostDifference>> {
    let observe = async |session: &mut Session| {
        let target = session.target.clone();
        Ok((hosts::on(&target, session.observe(&BTreeMap::new())).await?, target.name))
    };
    let observations: Vec<(Observed, String)> =
        link::for_each(sessions, observe).await.into_iter().collect::<Result<_>>()?;
    // A figure is judged against the catalogue, not against earlier figures.
    let mut unmeasured = hosts.lock.clone();
    unmeasured.hosts.values_mut().for_each(|locked| locked.measurements.clear());
    let facts = probe::gather_facts(&hosts.fleet, &unmeasured, BTreeMap::new());
    let survey = Survey::new(&hosts.fleet, &facts);

    let mut changes = Vec::new();
    for (observed, host) in &observations {
        let Some(locked) = hosts.lock.hosts.get_mut(host) else { continue };
        let is_here = |server: &&Server| server.profile.host.name == *host;
        locked.measurements.retain(|name, _| survey.server(name).filter(is_here).is_some());
        for server in survey
            .servers
            .iter()
            .filter(is_here)
            .filter(|server| selection.has(server.profile) && !server.profile.is_stopped())
        {
            match read(&survey, server, observed) {
                Ok(mut measurement) => {
                    if let Some(earlier) = locked.measurements.get(server.name()) {
                        measurement.keep_highest(earlier);
                    }
                    changes.push(HostDifference { host: host.clone(), change: describe(server.name(), &measurement) });
                    locked.measurements.insert(server.name().into(), measurement);
                }
                Err(reason) => events.warning(format!("{} was not measured: {reason}", server.name())),
            }
        }
    }
    Ok(changes)
}

fn read(survey: &Survey, server: &Server, observed: &Observed) -> Result<Measurement, &'static str> {
    let live =
        observed.servers.get(server.name()).filter(|live| live.state == ServerState::Ready).ok_or("it is not ready")?;
    let wanted = render::server(survey.fleet, server).ok().zip(observed.deployed(server.name()));
    if !wanted.is_some_and(|(wanted, deployed)| wanted.launch == deployed.launch)
        || !live.drift.is_empty()
        || !live.changed_files.is_empty()
        || !live.rebuilt_files.is_empty()
    {
        return Err("it does not run as its profile says; run `fleet apply` first");
    }
    server.measurement(&live.used_mib, live.private_mib.unwrap_or(0)).ok_or("the driver does not report its memory")
}

fn describe(name: &str, measurement: &Measurement) -> String {
    let cards: String =
        measurement.gpus.iter().map(|(index, card)| format!("{} MiB of card {index}, ", card.used_mib)).collect();
    format!("gives {name} {cards}{} MiB of RAM", measurement.ram_mib)
}
