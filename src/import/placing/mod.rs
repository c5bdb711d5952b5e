//! Gives each imported server its name, runtime and port in the fleet.

mod destination;
mod gateway;
mod runtimes;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Serialize;

pub use self::destination::{Controller, Destination};
use self::gateway::HostGateway;
use self::runtimes::RuntimeChoice;
use super::defaults::USUAL_PORT;
use super::layout::unused_name;
use super::profile::Surroundings;
use super::reading::{FoundServer, ImportedInput};
use super::{Assumed, ImportNote, InputPlace, Review, Stated, Todo, layout, profile};
use crate::config::folder::shown;
use crate::config::{Entry, Manager, Profile, Yaml};
use crate::llama::{Backend, Key, Value};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileFile {
    Created,
    /// Its file says just this already.
    Unchanged,
    /// Another profile has its name, so it was not written.
    Exists,
}

#[derive(Clone, Serialize)]
pub struct PlacedProfile {
    pub name: String,
    host: String,
    pub file: String,
    pub source: String,
    pub status: ProfileFile,
    /// The keys that are `TODO`.
    #[serde(rename = "gaps")]
    todos: Vec<String>,
    /// Its context was left to `--fit`.
    #[serde(skip)]
    pub needs_solving: bool,
    pub yaml: String,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    pub notes: Vec<ImportNote>,
}

/// One input's profiles, and the notes that concern none in particular.
pub struct PlacedInput {
    pub source: String,
    pub profiles: Vec<PlacedProfile>,
    pub notes: Vec<ImportNote>,
}

/// `name` is the operator's choice for the only server.
pub fn place(
    mut readings: Vec<ImportedInput>,
    name: Option<&str>,
    destination: &mut Destination,
) -> Result<Vec<PlacedInput>> {
    let mut servers: Vec<&mut FoundServer> = readings.iter_mut().flat_map(|reading| &mut reading.servers).collect();
    if name.is_some() && servers.len() > 1 {
        let names = Vec::from_iter(servers.iter().map(|found| found.name.as_str())).join(", ");
        let cure = "import them without it, and rename their files";
        bail!("`--name` is for one server, and these are several: {names}; {cure}");
    }
    if let Some(unit) = servers.iter().find_map(|found| found.server.origin.unit.as_ref()) {
        let usual = if destination.manager == Manager::None { Manager::User } else { destination.manager };
        destination.manager = unit.manager.unwrap_or(usual);
    }
    let (mut names, card_ids) = (Vec::<String>::new(), destination.card_ids()?);
    for found in &mut servers {
        found.server.number_cards(&card_ids);
        found.name = unused_name(name.unwrap_or(&found.name), |name| names.iter().any(|earlier| earlier == name));
        names.push(found.name.clone());
    }

    let gateway = HostGateway::provide(&servers, destination)?;

    // Those that say most about a runtime go first, and the others share it.
    servers.sort_by_key(|FoundServer { server, .. }| {
        (server.program.is_none() && server.image.is_none(), server.backend.is_none(), !server.asks_for_cards())
    });
    let mut runtimes = BTreeMap::new();
    for found in servers {
        let may_add = destination.existing_profile(&found.name).is_none();
        let mut notes = Vec::new();
        let choice = runtimes::choose(&found.server, destination, may_add, &mut notes)?;
        runtimes.insert(found.name.clone(), (choice, notes));
    }

    let others = destination
        .profiles()
        .filter(|other| !other.is_stopped() && other.host.name == destination.host && !names.contains(&other.name));
    let port_of = |other: &Profile| {
        let usual = (!other.is_behind_gateway || other.host.gateway_address().is_none()).then_some(USUAL_PORT);
        Some((other.settings.int(Key::Port).or(usual)?, (format!("the profile `{}`", other.name), false)))
    };
    let of_gateway = gateway.as_ref().and_then(|gateway| Some((gateway.port?, ("the gateway".into(), false))));
    let mut placer =
        Placer { destination, runtimes, ports: others.filter_map(port_of).chain(of_gateway).collect(), gateway };
    let mut inputs = Vec::new();
    for ImportedInput { source, servers, notes } in readings {
        let profiles = servers.into_iter().map(|found| placer.place(found)).collect::<Result<_>>()?;
        inputs.push(PlacedInput { source, profiles, notes });
    }
    Ok(inputs)
}

struct Placer<'a> {
    destination: &'a Destination<'a>,
    /// With the notes about `fleet.yaml`, which stay out of the profile.
    runtimes: BTreeMap<String, (RuntimeChoice, Vec<ImportNote>)>,
    /// Who has each port, and whether that is a profile of this import.
    ports: BTreeMap<i64, (String, bool)>,
    gateway: Option<HostGateway>,
}

impl Placer<'_> {
    fn place(&mut self, mut found: FoundServer) -> Result<PlacedProfile> {
        let (destination, place) = (self.destination, found.server.origin.place.clone());
        let (runtime, runtime_notes) = self.runtimes.remove(&found.name).context("two profiles have one name")?;
        let host = destination.host()?;
        let inherited = runtime.as_deref().ok().and_then(|name| destination.inherited(Some(name)));
        // The fleet's defaults must be undone even where the runtime is still to be named.
        let any_runtimes = || host.runtimes.keys().find_map(|name| destination.inherited(Some(name)));
        let defaults = inherited.clone().or_else(any_runtimes);
        let mut leading =
            Vec::from_iter(destination.has_several_hosts().then(|| Entry::new("host", Yaml::text(&destination.host))));
        match &runtime {
            Ok(name) if destination.inherited(None).is_some_and(|default| default.runtime.name == *name) => {}
            Ok(name) => leading.push(Entry::new("runtime", Yaml::text(name))),
            Err(cure) => {
                found.server.note(Todo, &place, format!("`runtime`: {cure}"));
                leading.push(Entry::new("runtime", Yaml::Todo).remark(cure));
            }
        }
        leading.extend(match &found.server.origin.behind {
            Some(behind) => behind.is_on_demand.then(|| Entry::new("state", Yaml::text("on-demand"))),
            None => self.claim_port(&mut found, &place),
        });
        leading.extend(self.gateway.as_ref().and_then(|gateway| gateway.admit(&mut found.server)));
        let shared_gaps =
            self.gateway.iter().filter(|_| found.server.shared_address.is_some()).flat_map(|it| it.todos.clone());
        let other_gaps = leading.iter().filter(|entry| entry.value == Yaml::Todo).map(|entry| entry.key.clone());
        let gaps = Vec::from_iter(other_gaps.chain(shared_gaps));

        let mut paths =
            found.server.value(Key::Model).map(Value::to_string).into_iter().chain(found.server.program.clone());
        if !destination.is_this_machine(&host) && paths.any(|path| path.starts_with(&format!("{}/", found.folder))) {
            let message =
                format!("paths that start with {} are this machine's; check them on {}", found.folder, host.name);
            found.server.note(Review, &place, message);
        }

        let build = inherited.as_ref().and_then(|profile| destination.build(profile));
        let around = Surroundings {
            leading,
            backend: inherited.as_ref().map_or(Backend::Cuda, |profile| profile.runtime.backend),
            build: build.as_deref(),
            systemd: host.systemd,
            inherited: defaults.as_ref(),
        };
        let profile::Written { document, mut notes, mut todos } = profile::write(&found, around);
        let needs_solving = todos.iter().any(|key| key == Key::CtxSize.name())
            && found.server.settings.get(&Key::CtxSize).is_none_or(|stated| stated.value.is_ok());
        todos.extend(gaps);
        notes.extend(runtime_notes);
        notes.extend(
            self.gateway.iter_mut().filter(|_| found.server.shared_address.is_some()).flat_map(|it| it.notes.drain(..)),
        );
        let notes = notes.into_iter().unique().sorted_by_key(|note| (note.kind, note.place.clone())).collect();

        let yaml = layout::profile_text(&destination.folder, &document);
        let (path, status) = match destination.existing_profile(&found.name) {
            Some((path, contents)) if contents == yaml.as_bytes() => (path, ProfileFile::Unchanged),
            Some((path, _)) => (path, ProfileFile::Exists),
            None => (layout::profile_path(&destination.folder, &found.name), ProfileFile::Created),
        };
        let (host, file) = (host.name.clone(), shown(&path));
        Ok(PlacedProfile {
            name: found.name,
            host,
            file,
            source: found.source,
            status,
            todos,
            needs_solving,
            yaml,
            path,
            notes,
        })
    }

    /// Two of the originals on one port took turns, so the second is stopped.
    fn claim_port(&mut self, FoundServer { name, server, .. }: &mut FoundServer, place: &InputPlace) -> Option<Entry> {
        let given = server.settings.get(&Key::Port).map(|stated| stated.value.as_ref().ok().and_then(Value::as_int));
        let mut port = given.unwrap_or(Some(USUAL_PORT))?;
        if server.has_any_port && self.ports.contains_key(&port) {
            port = (port..).find(|port| !self.ports.contains_key(port))?;
            server.settings.insert(Key::Port, Stated { value: Ok(Value::Int(port)), places: vec![place.clone()] });
            server.note(Assumed, place, format!("`port: {port}`: the next that is free"));
        }
        match self.ports.entry(port).or_insert((name.clone(), true)) {
            (owner, _) if owner == name => None,
            (owner, true) => {
                let reason = format!("`{owner}` has port {port} too");
                server.note(Review, place, format!("it has `state: stopped`, as {reason}"));
                Some(Entry::new("state", Yaml::text("stopped")).remark(reason))
            }
            (owner, false) => {
                let message = format!("{owner} has port {port} too; move or stop one of them");
                server.note(Review, place, message);
                None
            }
        }
    }
}
