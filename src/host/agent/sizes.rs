//! Asks a build for a server's buffers, outside a change, where that can harm nothing.

use std::path::Path;

use anyhow::Result;

use super::locks;
use super::this_host::ThisHost;
use crate::base::MIB;
use crate::base::machine::expand_home;
use crate::config::Site;
use crate::deploy::{ProbeQuery, Probed, Run};
use crate::host::probe::gpus::LiveGpu;
use crate::host::{probe, supervise};

/// The controller has asked admission, of the host as it was at `base`. Other programs may hold what that leaves free.
pub fn ask(site: Site, run: &Run, base: u64, query: &ProbeQuery) -> Result<Probed> {
    let _locks = match locks::acquire(&ThisHost::open(site.clone())?.layout, run, |_| {})? {
        Ok(locks) => locks,
        Err(holder) => return Ok(Probed::Postponed(format!("its host is being changed by {holder}"))),
    };
    let host = ThisHost::open(site)?;
    let (gpus, settings) = (host.driver().read(), query.launch.settings());
    let is_full = |card: usize, mib: u64| gpus.get(card).and_then(LiveGpu::free_mib).is_some_and(|free| free < mib);
    let mut paths = settings.files().map(|(_, role, path)| role.split_scale(path).0);
    Ok(if host.state.serial != base {
        Probed::Postponed("its host has just changed".into())
    } else if let Some(path) = paths.find(|path| !Path::new(&expand_home(path, &host.home)).exists()) {
        Probed::Postponed(format!("{path} is not there yet"))
    } else if let Some((card, _)) = query.needs_mib.iter().find(|(card, mib)| is_full(**card, **mib)) {
        Probed::Postponed(format!("card {card} is too full"))
    } else if probe::available_ram() / MIB < query.ram_mib {
        Probed::Postponed("the RAM is too full".into())
    } else {
        Probed::Said(supervise::ask_sizes(query, host.pins(&gpus))?)
    })
}
