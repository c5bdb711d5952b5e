//! Puts a host back to its committed generation, after a change that failed or was cut short.

use std::time::Instant;

use super::gates::Gates;
use super::records::Pending;
use super::reinstate::reinstate;
use super::replaced::Replaced;
use super::start::{OnProgress, start, start_unloaded};
use super::this_host::ThisHost;
use super::verify::{Unanswered, verify};
use super::{caches, secrets};
use crate::deploy::Progress;
use crate::host::probe::gpus::Driver;

/// Goes on past each failure, so that as much as possible serves again, and returns those failures.
/// A server that only waits for something is left waiting, and comes back by itself.
pub fn undo(host: &ThisHost, pending: &Pending, driver: &Driver, events: OnProgress) -> Vec<String> {
    let (gates, mut troubles) = (Gates { host, events }, put_files_back(host, pending, events));
    let in_words = |error: anyhow::Error| format!("{error:#}");
    for (name, server) in host.servers().filter(|(name, _)| pending.cycled.get(*name) == Some(&true)) {
        if server.is_on_demand() {
            troubles.extend(start_unloaded(host, name, server).err().map(|failure| failure.cause));
            troubles.extend(gates.open(name, server).err().map(in_words));
            continue;
        }
        let started = Instant::now();
        troubles.extend(gates.make_way_for(server).err().map(in_words));
        let verified = start(host, name, server, driver, events).map_err(|failure| failure.cause).and_then(|status| {
            match verify(host, server, &status, driver) {
                // It gave that answer when it was deployed.
                Err(error) if !error.is::<Unanswered>() => Err(format!("{name}: {error:#}")),
                _ => Ok(()),
            }
        });
        host.restore_slots(server);
        troubles.extend(gates.open(name, server).err().map(in_words));
        match verified {
            Ok(()) => events(Progress::Verified { server: name.clone(), seconds: started.elapsed().as_secs_f64() }),
            Err(cause) => troubles.push(cause),
        }
    }
    host.generation.iter().for_each(|generation| gates.put_back(&pending.loaded, generation));
    troubles.extend(gates.settle(host.generation.as_ref(), &host.state.held).err().map(in_words));
    // Even after a failure: a host that could not be restored must not block the next change.
    troubles.extend(forget(host, pending));
    troubles
}

/// Stops what the change started, and undoes what it wrote. It starts none of our servers.
pub fn put_files_back(host: &ThisHost, pending: &Pending, events: OnProgress) -> Vec<String> {
    tracing::debug!("undoing {pending:?}");
    super::logs::trace(host, pending.cycled.keys().chain(pending.doubled.values().flatten()));
    let generation = host.generation.as_ref();
    let mut results: Vec<_> = pending.renamed.iter().map(|(name, process)| host.renames.set(name, process)).collect();
    results.extend(pending.secrets.iter().map(|path| secrets::restore(host, path)));
    let gates = Gates { host, events };
    results.extend(stop_doubles(host, pending, events));
    results.extend(pending.cycled.keys().map(|name| gates.close(name)));
    results.extend(generation.map(|it| gates.prepare(it, &host.state.held, &|name| pending.cycled.contains_key(name))));
    results.extend(pending.cycled.keys().map(|name| host.stop(name)));
    for name in &pending.installed {
        results.push(match generation.and_then(|generation| Some((generation.servers.get(name)?, &generation.pins))) {
            Some((server, pins)) => host.install(name, server, pins),
            None => host.uninstall(name),
        });
    }
    results.extend(pending.reinstated.iter().filter_map(|unit| Replaced::find(host, unit)).map(|it| it.retire(true)));
    results.extend(pending.retired.values().map(|before| gates.make_way_for_unit(before)));
    results.extend(pending.retired.iter().map(|(unit, before)| reinstate(host, unit, before, events)));
    results.push(host.set_boot_unit(generation.and_then(|generation| generation.boot_unit.as_deref())));
    results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect()
}

/// Of each server that has two processes, the one that its gate does not lead to.
pub fn stop_doubles(host: &ThisHost, pending: &Pending, events: OnProgress) -> Vec<anyhow::Result<()>> {
    let mut results = Vec::new();
    for (name, processes) in &pending.doubled {
        for process in processes.iter().filter(|process| **process != host.renames.process_of(name)) {
            Gates { host, events }.drain(name, process);
            results.push(host.stop_process(process));
            results.extend((process != name).then(|| host.uninstall(process)));
        }
    }
    results
}

/// Removes the traces of the change.
pub fn forget(host: &ThisHost, pending: &Pending) -> Option<String> {
    host.hush_events(pending);
    let removed = host.records.clear_pending().and_then(|()| crate::base::files::remove(&host.layout.reserve()));
    let current = host.generation.as_ref();
    removed
        .and_then(|()| host.records.tidy(current))
        .and_then(|()| caches::tidy(host, current))
        .err()
        .map(|error| format!("{error:#}"))
}
