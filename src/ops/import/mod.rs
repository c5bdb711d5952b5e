//! Reads what runs the servers today, and writes it into a fleet as profiles.

mod disk;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use self::disk::Disk;
use super::hosts::Hosts;
use super::link::{Presence, Session};
use super::{Answer, EventSink, NextStep, Scope, Selection, check_all, hosts, new_fleet};
use crate::base::machine_name;
use crate::config::{Fleet, folder};
use crate::deploy::{Request, RunningServer};
use crate::import::placing::{Destination, PlacedInput, PlacedProfile, ProfileFile};
use crate::import::{self, ImportNote, NoteKind, layout, placing};
use crate::llama::Key;

pub struct ImportRequest {
    pub folder: Option<PathBuf>,
    pub source: ImportSource,
    pub host: Option<String>,
    /// The profile's name, when there is one server.
    pub name: Option<String>,
    pub is_dry_run: bool,
}

pub enum ImportSource {
    Files(Vec<PathBuf>),
    Command(Vec<String>),
    Running,
}

#[derive(Serialize)]
pub struct ImportReport {
    pub dry_run: bool,
    files: Vec<String>,
    pub profiles: Vec<PlacedProfile>,
    notes: Vec<ReportedNote>,
    /// The same profiles and notes, by the input that they came from.
    #[serde(skip)]
    pub inputs: Vec<PlacedInput>,
    #[serde(skip)]
    pub fleet_file: String,
    /// The host, if the fleet is new.
    #[serde(skip)]
    pub new_host: Option<String>,
    #[serde(skip)]
    pub new_runtimes: Vec<String>,
    #[serde(skip)]
    pub has_new_gateway: bool,
    #[serde(skip)]
    pub next: Vec<NextStep>,
}

#[derive(Serialize)]
struct ReportedNote {
    kind: NoteKind,
    profile: Option<String>,
    file: String,
    line: Option<usize>,
    message: String,
}

impl ImportReport {
    pub fn answer(&self) -> Answer {
        let is_blocked = self.profiles.iter().any(|profile| profile.status == ProfileFile::Exists);
        (!self.profiles.is_empty() && !is_blocked).into()
    }
}

pub async fn import(request: &ImportRequest, events: &dyn EventSink) -> Result<ImportReport> {
    let scope = Scope { folder: request.folder.clone(), ..Scope::default() };
    let named = request.folder.as_deref();
    let hosts = folder::find(named).is_ok().then(|| Hosts::load(&scope, events)).transpose()?;
    let (folder, host) = match (&hosts, request.host.as_deref()) {
        (Some(hosts), host) => (hosts.fleet.folder.clone(), choose_host(&hosts.fleet, host)?),
        (None, None) => (new_fleet::folder(named)?, layout::host_name(&machine_name()).into()),
        (None, Some(host)) => {
            bail!("there is no fleet yet, and so no host `{host}`; `fleet init --ssh {host}` starts one with it")
        }
    };
    let readings = match &request.source {
        ImportSource::Files(paths) => import::read_files(&Disk, &disk::inputs(paths)?)?,
        ImportSource::Command(words) => {
            let here = std::env::current_dir().context("cannot tell the current folder")?;
            vec![import::read_command(&Disk, words, &here.to_string_lossy())?]
        }
        ImportSource::Running => {
            let processes = running(hosts.as_ref(), &host, events).await?;
            if processes.is_empty() {
                events.note(format!("no llama-server runs on {host}, other than those that a fleet started"));
            }
            processes.iter().map(|process| import::read_process(&Disk, process)).collect::<Result<_, _>>()?
        }
    };

    let mut destination =
        Destination::new(folder, host, hosts.as_ref().map(|hosts| (&hosts.fleet, &hosts.lock)), &Disk);
    let inputs = placing::place(readings, request.name.as_deref(), &mut destination)?;
    let profiles = Vec::from_iter(inputs.iter().flat_map(|input| &input.profiles).cloned());
    let created = Vec::from_iter(profiles.iter().filter(|profile| profile.status == ProfileFile::Created));
    let mut files = Vec::from_iter(created.iter().map(|profile| profile.file.clone()));
    if !created.is_empty() && destination.is_changed() {
        files.insert(0, destination.fleet_file());
    }
    let mut next = Vec::new();
    if !created.is_empty() && !request.is_dry_run {
        write(&destination, &created)?;
        let step = |verb: &str, purpose| NextStep::fleet(verb, purpose, &destination.folder, named);
        let todos = profiles.iter().flat_map(|profile| &profile.notes).filter(|note| note.kind == NoteKind::Todo);
        let unsolved = Vec::from_iter(created.iter().filter(|profile| profile.needs_solving));
        if todos.count() > unsolved.len() {
            next.push(step("lint", "see each TODO that is still to be filled in"));
        }
        next.push(step("lock", "read the host's cards, binaries and models"));
        let solving = unsolved.iter().map(|profile| import::solving(&profile.name, Key::CtxSize));
        next.extend(solving.map(|verb| step(&verb, "give it the longest context that fits")));
        next.push(step("plan", "check everything, and see what would change"));
        next.push(step("apply", "take over"));
    }
    Ok(ImportReport {
        dry_run: request.is_dry_run,
        files,
        notes: all_notes(&profiles, &inputs),
        profiles,
        inputs,
        fleet_file: destination.fleet_file(),
        has_new_gateway: !destination.gateway.is_empty(),
        new_host: destination.is_new().then_some(destination.host),
        new_runtimes: destination.runtimes.into_iter().map(|entry| entry.key).collect(),
        next,
    })
}

fn choose_host(fleet: &Fleet, named: Option<&str>) -> Result<String> {
    let names: Vec<&str> = fleet.hosts.iter().map(|host| host.name.as_str()).collect();
    let only = || names.first().filter(|_| names.len() == 1).map(|name| (*name).to_owned());
    let Some(host) = named.map(str::to_owned).or_else(only).or_else(|| fleet.default_host()) else {
        bail!("say which host the servers belong to, with `--host` and one of {}", names.join(", "));
    };
    check_all("host", std::slice::from_ref(&host), names).map(|()| host)
}

/// Without a fleet, the host is this machine.
async fn running(hosts: Option<&Hosts>, host: &str, events: &dyn EventSink) -> Result<Vec<RunningServer>> {
    let Some(hosts) = hosts else {
        let cure = "paste the command after `fleet import --` instead";
        ensure!(cfg!(target_os = "linux"), "`--running` reads Linux's /proc; {cure}");
        return Ok(crate::host::agent::running_servers());
    };
    let selection = Selection { hosts: vec![host.into()], ..Selection::default() };
    let target = hosts.targets(&selection)?.pop().context("the fleet has no such host")?;
    hosts::on(&target, async {
        Session::open(&target, Presence::Install(events)).await?.ask(&Request::RunningWithContexts).await
    })
    .await
}

/// Writes the profiles, and `fleet.yaml` if it is new or has gained something.
fn write(destination: &Destination, profiles: &[&PlacedProfile]) -> Result<()> {
    let mut texts = Vec::from_iter(profiles.iter().map(|profile| (profile.path.clone(), profile.yaml.clone())));
    if destination.is_new() {
        texts.insert(0, (destination.folder.join("fleet.yaml"), destination.text()));
    } else if destination.is_changed() {
        let file = destination.fleet_file();
        new_fleet::rewrite(&file, &destination.text())?;
    }
    new_fleet::write(&destination.folder, &texts)
}

/// The profiles' own notes, and then those that concern none in particular.
fn all_notes(profiles: &[PlacedProfile], inputs: &[PlacedInput]) -> Vec<ReportedNote> {
    let own = profiles.iter().map(|profile| (Some(&profile.name), &profile.notes));
    let mut reported = Vec::new();
    for (profile, notes) in own.chain(inputs.iter().map(|input| (None, &input.notes))) {
        for ImportNote { kind, place, message } in notes.iter().cloned() {
            let (file, line) = (place.file.to_string(), (place.line > 0).then_some(place.line));
            reported.push(ReportedNote { kind, profile: profile.cloned(), file, line, message });
        }
    }
    reported
}
