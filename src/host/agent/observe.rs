//! Compares what is deployed with what really runs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::replaced::Replaced;
use super::supervisors::is_supervised;
use super::systemd::Units;
use super::this_host::ThisHost;
use super::{damage, gateway, locks, obstacles};
use crate::base::machine::unix_time;
use crate::base::units::MIB;
use crate::config::{Site, replaced_container};
use crate::deploy::{
    CardUse, CardUser, Endings, Generation, HostEvent, LiveServer, Observed, Order, Run, ServerSpec, ServerState,
    changed_paths, unit_name,
};
use crate::host::probe::gpus::LiveGpu;
use crate::host::probe::port::Port;
use crate::host::probe::process::Process;
use crate::host::probe::stamps;

/// Above the ports that Linux gives to outgoing connections, one of which could take it meanwhile.
const SPARE_PORTS: Range<u16> = 61_300..61_400;

fn spare_port() -> Option<u16> {
    SPARE_PORTS.into_iter().find(|&port| Port::new("127.0.0.1", port).listeners().is_empty())
}

/// The host, with any damage found. In the middle of a change, nothing is taken for damage.
pub fn at_rest(site: Site) -> Result<ThisHost> {
    let mut host = ThisHost::open(site.clone())?;
    let is_changing = |host: &ThisHost| locks::holder(&host.layout).is_some() || host.pending().is_some();
    if !is_changing(&host) {
        damage::look_for(&mut host);
    }
    if !host.damage.is_empty() && is_changing(&host) { ThisHost::open(site) } else { Ok(host) }
}

pub fn observe(host: &ThisHost, wanted: &BTreeMap<String, ServerSpec>) -> Result<Observed> {
    let generation = host.generation.clone();
    let units = units(host, generation.as_ref(), wanted)?;
    let gpus = host.driver().read();
    let busy_with = locks::holder(&host.layout);
    let is_booting = busy_with.as_ref().is_some_and(|run| run.command == Run::BOOT);
    // A plan has no use for them.
    let events = &if wanted.is_empty() { host.events_since(0) } else { Vec::new() };
    let servers: BTreeMap<String, LiveServer> = generation
        .iter()
        .flat_map(|generation| generation.servers.keys().map(move |name| (name, generation)))
        .map(|(name, generation)| {
            (name.clone(), Look { host, generation, units: &units, gpus: &gpus, events, is_booting }.at(name))
        })
        .collect();
    let is_in_use = |unit: &&String| units.get(*unit).is_some_and(|info| info.is_active || info.is_enabled);
    let replaceable: BTreeSet<String> =
        wanted.values().filter_map(|server| server.replaces.as_ref()).filter(is_in_use).cloned().collect();
    let replaced = Vec::from_iter(replaceable.iter().filter_map(|name| Replaced::find(host, name)));
    let mut retired = host.state.retired.clone();
    retired.retain(|unit, _| {
        units.get(unit).is_some_and(|info| !info.file.is_empty() && !info.is_masked) && !is_in_use(&unit)
    });
    let boot_unit = generation.as_ref().and_then(|generation| generation.boot_unit.as_ref());
    let boot_name = host.site.boot_unit_name();
    let is_boot_intact =
        |text| holds(host, &boot_name, text) && units.get(&boot_name).is_some_and(|info| info.is_enabled);

    let mut observed = Observed {
        time: unix_time(),
        serial: host.state.serial,
        manager: generation.is_some().then_some(host.site.manager),
        held: host.state.held.clone(),
        gateway: gateway::observe(host),
        has_boot_drift: boot_unit.is_some_and(|text| !is_boot_intact(text)),
        wanted_stamps: wanted
            .iter()
            .map(|(name, server)| (name.clone(), stamps::of_server(server, &host.home)))
            .collect(),
        obstacles: Vec::new(),
        obstacles_once_released: Vec::new(),
        damage: host.damage.clone(),
        retired,
        pins: host.pins(&gpus),
        cards: gpus.iter().map(|gpu| card_use(gpu, &servers, &replaced)).enumerate().collect(),
        not_lingering: host.systemd.as_ref().and_then(|systemd| systemd.account_not_lingering()),
        interrupted: host.pending().filter(|_| busy_with.is_none()).map(|pending| pending.run),
        spare_port: if wanted.is_empty() { None } else { spare_port() },
        keeps_record: host.keeps_record(),
        notify_trouble: host.notify_trouble(),
        busy_with,
        generation,
        servers,
        replaceable,
    };
    observed.obstacles = obstacles::find(host, &observed, wanted, &units);
    for (name, server) in wanted.iter().filter(|(name, _)| host.state.held.contains(*name)) {
        let found = obstacles::to_starting(host, &observed, name, server);
        observed.obstacles_once_released.extend(found);
    }
    Ok(observed)
}

/// One call for every unit that matters, since each takes tens of milliseconds. Replaced containers count as units.
fn units(host: &ThisHost, generation: Option<&Generation>, wanted: &BTreeMap<String, ServerSpec>) -> Result<Units> {
    let replaced = wanted.values().filter_map(|server| server.replaces.as_ref()).chain(host.state.retired.keys());
    let (containers, replaced): (BTreeSet<_>, _) = replaced.partition(|name| replaced_container(name).is_some());
    let info = |name: &String| Some((name.clone(), Replaced::find(host, name)?.info().ok()?));
    let mut units: Units = containers.into_iter().filter_map(info).collect();
    if let Some(systemd) = host.systemd.as_ref().filter(|_| generation.is_some() || !wanted.is_empty()) {
        let servers = generation.iter().flat_map(|generation| generation.servers.keys()).chain(wanted.keys());
        let names: BTreeSet<String> = servers
            .flat_map(|name| [unit_name(name), unit_name(&host.renames.process_of(name))])
            .chain(replaced.into_iter().cloned())
            .chain([host.site.boot_unit_name()])
            .collect();
        units.extend(systemd.show(names.iter().map(String::as_str))?);
    }
    Ok(units)
}

pub fn holds(host: &ThisHost, unit: &str, text: &String) -> bool {
    host.systemd
        .as_ref()
        .is_none_or(|systemd| std::fs::read_to_string(systemd.unit_path(unit)).is_ok_and(|held| held == *text))
}

struct Look<'a> {
    host: &'a ThisHost,
    generation: &'a Generation,
    units: &'a Units,
    gpus: &'a [LiveGpu],
    events: &'a [HostEvent],
    is_booting: bool,
}

impl Look<'_> {
    fn at(&self, name: &str) -> LiveServer {
        let server = &self.generation.servers[name];
        let status = self.host.last_status(name);
        let runs_as = self.host.renames.process_of(name);
        let unit = self.units.get(&unit_name(&runs_as)).cloned().unwrap_or_default();
        let supervised = status.as_ref().filter(|status| is_supervised(status) && status.state.is_up());
        let state = match supervised {
            Some(status) => status.state,
            None if unit.is_active || unit.is_queued => ServerState::Loading,
            None if !self.host.should_run(name, server) => ServerState::Stopped,
            None if status.as_ref().is_some_and(|status| status.state == ServerState::Failed) => ServerState::Failed,
            // It is waiting its turn.
            None if self.is_booting => ServerState::Loading,
            None => ServerState::Missing,
        };

        let is_held_up = supervised.is_none() && state == ServerState::Loading;

        let mut drift = Vec::new();
        if server.unit.as_ref().is_some_and(|text| !holds(self.host, &unit_name(name), text)) {
            drift.push("its unit was edited or deleted".to_owned());
        }
        let runs_another_program =
            Process::find(unit.main_pid).is_some_and(|main| !["fleet", "(fleet)"].contains(&main.name().as_str()));
        if runs_another_program || supervised.is_some_and(|status| !status.launch.is_same_but_for_name(&server.launch))
        {
            drift.push("it runs with other arguments".to_owned());
        }
        if supervised.is_some_and(|status| status.launch.is_on_demand)
            && self.host.order(&runs_as, Order::Tell).is_err()
        {
            drift.push("its supervisor takes no orders".to_owned());
        }
        let key_file = supervised.and_then(|status| status.key_file.as_ref());
        if key_file.is_some_and(|path| {
            path.starts_with(self.host.layout.data()) && path.metadata().map_or(true, |found| found.len() == 0)
        }) {
            drift.push("its copy of its API keys is lost".to_owned());
        }
        let now = stamps::of_server(server, &self.host.home);
        let changed_files =
            self.generation.stamps.get(name).into_iter().flat_map(|then| changed_paths(then, &now)).cloned().collect();
        let pid = supervised.and_then(|status| status.pid);
        let family = pid.map(Process::family).unwrap_or_default();
        let total_mib =
            |bytes: fn(&Process) -> u64| family.iter().map(bytes).reduce(u64::saturating_add).map(|total| total / MIB);
        let on_card = |(index, gpu): (usize, &LiveGpu)| Some((index, used_by(gpu, pid?)?));
        LiveServer {
            state,
            runs_as: Some(runs_as),
            unit_waits_for: is_held_up.then(|| obstacles::awaited_by_unit(self.host, server)).flatten(),
            drift,
            changed_files,
            rebuilt_files: stamps::usable(server.kept()).map_or_else(Vec::new, |kept| {
                changed_paths(&kept.stamps, &stamps::of_bin(&server.launch, &self.host.home)).cloned().collect()
            }),
            drop_ins: unit.drop_ins,
            used_mib: self.gpus.iter().enumerate().filter_map(on_card).collect(),
            resident_mib: total_mib(|process| process.resident_bytes),
            private_mib: total_mib(Process::private_bytes),
            endings: Endings::of(name, self.events),
            status,
        }
    }
}

/// The MiB that a server, or what its wrapper script started, holds on a card.
pub fn used_by(gpu: &LiveGpu, server: u32) -> Option<u64> {
    let is_its = |pid: u32| Process::find(pid).is_some_and(|process| process.group == server);
    gpu.processes.as_ref()?.iter().filter(|(pid, _)| is_its(*pid)).map(|(_, mib)| *mib).reduce(u64::saturating_add)
}

fn card_use(gpu: &LiveGpu, servers: &BTreeMap<String, LiveServer>, replaced: &[Replaced]) -> CardUse {
    let ours: Vec<u32> =
        servers.values().filter(|live| live.state.is_up()).filter_map(|live| live.status.as_ref()?.pid).collect();
    let is_ours = |process: Process| ours.contains(&process.group) || replaced.iter().any(|it| it.has(&process));
    // In a container, the driver may give pids from outside it, which match nothing here.
    let own_share = |&(pid, mib): &(u32, u64)| Process::find(pid).map(|process| if is_ours(process) { mib } else { 0 });
    let own_mib = match &gpu.processes {
        _ if ours.is_empty() && replaced.is_empty() => Some(0),
        Some(processes) if !processes.is_empty() => processes.iter().map(own_share).sum(),
        _ => None,
    };
    let other = |&(pid, mib): &(u32, u64)| {
        let process = Process::find(pid).filter(|process| !ours.contains(&process.group))?;
        Some(CardUser { program: process.name(), pid, mib })
    };
    CardUse {
        others: gpu.processes.iter().flatten().filter_map(other).collect(),
        name: gpu.gpu.name.clone(),
        total_mib: gpu.gpu.total_mib,
        used_mib: gpu.used_mib,
        others_mib: gpu.used_mib.zip(own_mib).map(|(used, own)| used.saturating_sub(own)),
    }
}
