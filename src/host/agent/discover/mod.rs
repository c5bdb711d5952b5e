//! Looks a machine over for `fleet init`.

mod runtime;
mod search;

use std::path::Path;

use anyhow::Result;

use super::systemd::Systemd;
use super::this_host::{ThisHost, home_for};
use crate::base::machine::machine_name;
use crate::config::facts::Inventory;
use crate::config::{CardOrder, Manager, Site};
use crate::deploy::{Discovery, DiscoveryQuery, Layout};
use crate::host::probe;
use crate::host::probe::gpus::{Driver, LiveGpu};
use crate::host::probe::port::Port;
use crate::host::probe::process::Process;
use crate::llama::argv::PROGRAMS;

const PROGRAM: &str = PROGRAMS[0];
const FIRST_PORT: u16 = 8080;
const PORTS_OFFERED: usize = 16;

pub fn discover(query: DiscoveryQuery) -> Result<Discovery> {
    let site = Site { manager: usual_manager(), ..query.site.clone() };
    let (home, cards) = (home_for(site.manager), Driver::load(CardOrder::default()).read());
    let mut inventory = Inventory { facts: probe::hardware(CardOrder::default()), ..Inventory::default() };
    let runtime = runtime::find(&query, !cards.is_empty(), &home, &mut inventory)?;
    for path in search::models(&query.models, &home)? {
        probe::read_model(&mut inventory, &with_tilde(&path, &home), &path.to_string_lossy());
    }

    let host = ThisHost::open(site.clone())?;
    // System units keep their binary elsewhere, so the one that was uploaded for this question has no further use.
    if site.manager == Manager::System && !host.layout.state().exists() && !host.layout.data().exists() {
        host.records.erase()?;
    }
    let system_layout = Layout::new(&query.system_state_dir);
    Ok(Discovery {
        machine: machine_name(),
        manager: site.manager,
        not_lingering: Systemd::of(&site, &home).and_then(|systemd| systemd.account_not_lingering()),
        is_deployed: host.state.generation > 0 || (site.manager == Manager::System && system_layout.state().exists()),
        has_running_server: Process::all().any(|process| PROGRAMS.contains(&&*process.name())),
        other_use_mib: cards.iter().map(other_use).collect(),
        free_ports: (FIRST_PORT..)
            .filter(|&port| Port::new("127.0.0.1", port).listeners().is_empty())
            .take(PORTS_OFFERED)
            .collect(),
        runtime,
        inventory,
    })
}

/// The kind of units that this account would deploy here.
pub fn usual_manager() -> Manager {
    // This folder is how sd_booted(3) tells that systemd is the first process.
    match (Path::new("/run/systemd/system").is_dir(), nix::unistd::geteuid().is_root()) {
        (false, _) => Manager::None,
        (true, true) => Manager::System,
        (true, false) => Manager::User,
    }
}

/// A llama-server that runs now is taken to be what the fleet will replace.
fn other_use(card: &LiveGpu) -> u64 {
    let is_server = |pid: u32| Process::find(pid).is_some_and(|process| PROGRAMS.contains(&&*process.name()));
    let servers = card.processes.iter().flatten().filter(|(pid, _)| is_server(*pid)).map(|(_, mib)| mib).sum();
    card.used_mib.unwrap_or(0).saturating_sub(servers)
}

fn with_tilde(path: &Path, home: &str) -> String {
    let inside = path.strip_prefix(home).ok().filter(|_| home.len() > 1);
    inside.map_or_else(|| path.to_owned(), |rest| Path::new("~").join(rest)).display().to_string()
}
