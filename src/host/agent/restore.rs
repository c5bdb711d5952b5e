//! Puts a host back to its committed generation, after a change that failed or was cut short.

use super::start::{OnProgress, start};
use super::store::Pending;
use super::this_host::ThisHost;
use super::verify::verify;
use crate::deploy::{Generation, Progress};
use crate::host::probe::gpus::Driver;

/// Goes on past each failure, so that as much as possible serves again, and returns those failures.
pub fn undo(host: &ThisHost, pending: &Pending, driver: &Driver, events: OnProgress) -> Vec<String> {
    let generation = match host.generation() {
        Ok(generation) => generation,
        Err(error) => return vec![format!("{error:#}")],
    };
    let mut troubles = put_files_back(host, pending, generation.as_ref());
    let were_up = generation
        .iter()
        .flat_map(|generation| &generation.servers)
        .filter(|(name, _)| pending.cycled.get(*name) == Some(&true));
    for (name, server) in were_up {
        let started = std::time::Instant::now();
        let verified = start(host, name, server, driver, events)
            .map_err(|failure| failure.cause)
            .and_then(|status| verify(server, &status, || driver.read()).map_err(|error| format!("{name}: {error:#}")));
        match verified {
            Ok(_) => events(Progress::Verified { server: name.clone(), seconds: started.elapsed().as_secs_f64() }),
            Err(cause) => troubles.push(cause),
        }
    }
    // Even after a failure: a host that could not be restored must not block the next change.
    troubles.extend(forget(host, generation.as_ref()));
    troubles
}

/// Stops what the change started, and undoes what it wrote. It starts none of our servers.
pub fn put_files_back(host: &ThisHost, pending: &Pending, generation: Option<&Generation>) -> Vec<String> {
    tracing::debug!("undoing {pending:?}");
    super::logs::trace(host, pending.cycled.keys());
    let mut results: Vec<_> = pending.cycled.keys().map(|name| host.stop(name)).collect();
    for name in &pending.installed {
        results.push(match generation.and_then(|generation| Some((generation.servers.get(name)?, &generation.pins))) {
            Some((server, pins)) => host.install(name, server, pins),
            None => host.uninstall(name),
        });
    }
    if let Some(systemd) = &host.systemd {
        results.extend(pending.retired.iter().map(|(unit, &before)| systemd.reinstate(unit, before)));
    }
    results.push(host.set_boot_unit(generation.and_then(|generation| generation.boot_unit.as_deref())));
    results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect()
}

/// Removes the traces of the change.
pub fn forget(host: &ThisHost, generation: Option<&Generation>) -> Option<String> {
    let removed = host.store.clear_pending().and_then(|()| crate::base::files::remove(&host.layout.reserve()));
    removed.and_then(|()| host.store.tidy(generation)).err().map(|error| format!("{error:#}"))
}
