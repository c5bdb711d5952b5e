//! Brings a host up: the last committed generation, one server at a time.

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::gates::Gates;
use super::start::{start_unless, start_unloaded};
use super::this_host::ThisHost;
use super::{damage, gateway, locks, obstacles, restore};
use crate::base::machine::unix_time;
use crate::config::Site;
use crate::deploy::Run;

/// Returns whether every server came up, or waits to. Progress goes to `say`.
pub fn boot(site: &Site, say: &dyn Fn(&str)) -> Result<bool> {
    bring_up(site, false, say, &|| false)
}

/// Starts each server that should run and does not, until `is_cancelled`.
pub fn bring_up(
    site: &Site,
    ties_supervisors: bool,
    say: &dyn Fn(&str),
    is_cancelled: &dyn Fn() -> bool,
) -> Result<bool> {
    let run = Run { command: Run::BOOT.into(), time: unix_time(), ..Run::default() };
    let layout = ThisHost::open(site.clone())?.layout;
    let _locks = locks::acquire(&layout, &run, |what| say(&format!("waiting for {what}")))?
        .map_err(|holder| anyhow!("held by {holder}"))?;
    let mut host = ThisHost { ties_supervisors, ..ThisHost::open(site.clone())? };
    let mut troubles = Vec::new();
    if let Some(pending) = host.pending() {
        say(&format!("undoing {}, which was cut short", pending.run));
        host.record_cut_short(&pending);
        troubles = restore::put_files_back(&host, &pending, &|_| {});
        troubles.extend(
            Gates { host: &host, events: &|_| {} }
                .settle(host.generation.as_ref(), &host.state.held)
                .err()
                .map(|error| format!("{error:#}")),
        );
        troubles.extend(restore::forget(&host, &pending));
        troubles.iter().for_each(|trouble| say(trouble));
    }
    if host.generation.is_none() {
        damage::look_for(&mut host);
        // Which of them were stopped was in the record. One too many is better than none.
        let found = host.generation.iter_mut().flat_map(|generation| generation.servers.values_mut());
        found.for_each(|server| server.is_running = true);
    }
    host.damage.iter().for_each(|damage| say(&format!("{damage}; `fleet apply` mends that")));

    let Some(generation) = &host.generation else { return Ok(troubles.is_empty()) };
    host.record_boot();
    host.start_recorder().unwrap_or_else(|error| say(&format!("{error:#}")));
    for name in generation.servers.keys().filter(|name| host.renames.process_of(name) != **name) {
        if host.live_status(name).is_none() {
            host.stop(name)?;
        }
    }
    // First, so that requests wait for their servers and are not refused.
    let gates = Gates { host: &host, events: &|_| {} };
    let held = &host.state.held;
    if let Some(spec) = &generation.gateway
        && let Err(error) = gates.settle(Some(generation), held).and_then(|()| gateway::bring_up(&host, spec))
    {
        say(&format!("{error:#}"));
        troubles.push(error.to_string());
    }
    let driver = host.driver();
    // Those on demand load nothing yet, so they need not wait for the rest.
    for (name, server) in generation.servers.iter().sorted_by_key(|(_, server)| !server.is_on_demand()) {
        if !host.should_run(name, server) || host.live_status(name).is_some() || is_cancelled() {
            continue;
        }
        say(&format!("starting {name}"));
        // A server that fails or waits is left to its supervisor, and the next has its turn.
        let awaited = || match host.live_status(name) {
            Some(status) => status.waiting_for,
            None => obstacles::awaited_by_unit(&host, server),
        };
        let installed = host.install(name, server, &generation.pins).map_err(Into::into);
        let started = installed.and_then(|()| match server.is_on_demand() {
            true => start_unloaded(&host, name, server),
            false => start_unless(&|| awaited().is_some(), &host, name, server, &driver, &|_| {}).map(drop),
        });
        match (started, awaited()) {
            (Ok(()), _) => {}
            (Err(_), Some(what)) => say(&format!("{name} is waiting for {what}")),
            (Err(failure), None) => {
                say(&failure.cause);
                troubles.push(failure.cause);
            }
        }
    }
    Ok(troubles.is_empty())
}
