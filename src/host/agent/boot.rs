//! Brings a host up: the last committed generation, one server at a time.

use anyhow::{Result, anyhow};

use super::start::start;
use super::this_host::ThisHost;
use super::{locks, restore};
use crate::base::machine::unix_time;
use crate::config::Site;
use crate::deploy::Run;
use crate::host::probe::gpus::Driver;

/// Returns whether every server came up. Progress goes to `say`.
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
    let host = ThisHost { ties_supervisors, ..ThisHost::open(site.clone())? };
    let generation = host.generation()?;
    let mut troubles = Vec::new();
    if let Some(pending) = host.store.pending(&host.state)? {
        say(&format!("undoing {}, which was cut short", pending.run));
        troubles = restore::put_files_back(&host, &pending, generation.as_ref());
        troubles.extend(restore::forget(&host, generation.as_ref()));
        troubles.iter().for_each(|trouble| say(trouble));
    }

    let Some(generation) = generation else { return Ok(troubles.is_empty()) };
    let driver = Driver::load();
    for (name, server) in &generation.servers {
        if !host.should_run(name, server) || host.live_status(name).is_some() || is_cancelled() {
            continue;
        }
        say(&format!("starting {name}"));
        // A server that fails is left to its supervisor, and the next has its turn.
        let installed = host.install(name, server, &generation.pins).map_err(Into::into);
        if let Err(failure) = installed.and_then(|()| start(&host, name, server, &driver, &|_| {})) {
            say(&failure.cause);
            troubles.push(failure.cause);
        }
    }
    Ok(troubles.is_empty())
}
