//! Finds what is wrong with a fleet's own files on this host, does without them, and mends them.
//!
//! A server that the record does not know is told by its marks: the fleet's name in its unit, or the state folder in
//! its supervisor's arguments. It is then treated as deployed, so that it can be kept, changed or removed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::gates::Gates;
use super::this_host::{ThisHost, is_damaged};
use super::{binary, supervisors};
use crate::base::files;
use crate::deploy::{Expect, GatewayTable, Generation, Launch, Pins, Run, ServerSpec, ServiceKind};
use crate::host::probe::port::Port;
use crate::llama::{Key, http};
use crate::render::launch_in;

/// It changes nothing on the host. No change may be under way, since its servers are not in the record yet.
pub fn look_for(host: &mut ThisHost) {
    let mut damaged = host.records.damaged_papers();
    if let Some(generation) = &host.generation {
        let files = host.servers().flat_map(|(name, server)| host.files_of(name, server, &generation.pins));
        // A server's pins are those of its last start, which may be older than the generation's.
        let is_whole = |path: &_, bytes: &Vec<u8>| {
            std::fs::read(path).is_ok_and(|held| held == *bytes || serde_json::from_slice::<Pins>(&held).is_ok())
        };
        damaged.extend(files.filter(|(path, bytes)| !is_whole(path, bytes)).map(|(path, _)| path));
        let has_no_table = |path: &PathBuf| !matches!(files::read_json::<GatewayTable>(path), Ok(Some(_)));
        damaged.extend(generation.gateway.as_ref().map(|_| host.layout.gateway_table()).filter(has_no_table));
        damaged.extend(Some(host.layout.binary()).filter(|_| !binary::is_whole(&host.layout)));
    }
    host.damage.extend(damaged.iter().map(|path| is_damaged(path)));
    if host.generation.is_some() && host.keeps_record() && !host.has_recorder() {
        host.damage.push("the recorder is not running".into());
    }
    adopt_unrecorded(host);
    host.damage.sort();
    host.damage.dedup();
}

fn adopt_unrecorded(host: &mut ThisHost) {
    let mut found: BTreeMap<String, ServerSpec> = BTreeMap::new();
    for unit in host.systemd.iter().flat_map(|systemd| systemd.marked_units(&host.site)) {
        if let Some(launch) = launch_in(&unit).filter(|launch| supervisors::is_of(&host.site, &launch.state_dir)) {
            found.insert(launch.name.clone(), told_by_marks(launch, Some(unit), false));
        }
    }
    for (_, launch) in supervisors::of(&host.site) {
        let unit = found.remove(&launch.name).and_then(|server| server.unit);
        found.insert(launch.name.clone(), told_by_marks(launch, unit, true));
    }
    found.retain(|name, _| host.servers().all(|(known, _)| known != name && host.renames.process_of(known) != *name));
    if found.is_empty() {
        return;
    }
    host.damage.extend(found.keys().map(|name| format!("{name} is this fleet's, and is not in the host's record")));
    let mut generation = host.generation.take().unwrap_or_else(|| stand_in_generation(host, found.keys()));
    generation.servers.extend(found);
    host.state.generation = generation.number;
    host.generation = Some(generation);
}

fn stand_in_generation<'a>(host: &ThisHost, mut names: impl Iterator<Item = &'a String>) -> Generation {
    let after_all = || host.records.generation_numbers().last().map_or(1, |newest| newest + 1);
    let boot_unit = host.systemd.as_ref().map(|systemd| systemd.unit_path(&host.site.boot_unit_name()));
    let pins = names.find_map(|name| files::read_json(&host.layout.pins(name)).ok()?);
    Generation {
        number: if host.state.generation > 0 { host.state.generation } else { after_all() },
        run: Run {
            id: "unknown".into(),
            command: "apply (record lost)".into(),
            user: "unknown".into(),
            ..Run::default()
        },
        servers: BTreeMap::new(),
        boot_unit: boot_unit.and_then(|path| std::fs::read_to_string(path).ok()),
        gateway: None,
        notify: None,
        stamps: BTreeMap::new(),
        speeds: BTreeMap::new(),
        pins: pins.unwrap_or_else(|| host.pins(&[])),
    }
}

/// Enough to report it, to stop it, and to start it again if a change fails.
fn told_by_marks(launch: Launch, unit: Option<String>, is_running: bool) -> ServerSpec {
    let settings = launch.settings();
    let Port { bind, number: port } = Port::of(&settings);
    let expect = Expect {
        alias: settings.text(Key::Alias).unwrap_or_default().into(),
        slots: settings.int(Key::Parallel).unwrap_or(1) as u64,
        ctx_per_slot: None,
        is_speculative: false,
        service: ServiceKind::of(&settings),
        prompt: None,
        answer: None,
        timeout: None,
        max_slowdown: None,
    };
    ServerSpec {
        is_running,
        launch,
        build: None,
        turns: Default::default(),
        unit,
        files: BTreeMap::new(),
        inputs: Vec::new(),
        downloads: Vec::new(),
        expect,
        bind,
        port,
        url: http::local_url(&settings),
        route: None,
        shares: BTreeMap::new(),
        ram_mib: 0,
        mapped_mib: 0,
        replaces: None,
        allows_config_ini: true,
    }
}

/// Writes the record as `look_for` left it. The serial stays, since the host runs what it ran.
pub fn mend(host: &ThisHost) -> Result<()> {
    host.records.damaged_papers().iter().try_for_each(|path| files::remove(path))?;
    let Some(generation) = &host.generation else { return Ok(()) };
    binary::install(&host.layout)?;
    for (name, server) in &generation.servers {
        for (path, bytes) in host.files_of(name, server, &generation.pins) {
            files::ensure(&path, &bytes, files::PUBLIC)?;
        }
    }
    if generation.gateway.is_some() {
        Gates { host, events: &|_| {} }.settle(Some(generation), &host.state.held)?;
    }
    host.records.save_generation(generation)?;
    host.records.commit(&host.state, Some(generation))
}
