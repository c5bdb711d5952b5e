//! The fleet that an import goes to, whether it is there or still to be made.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

use crate::base::files;
use crate::base::machine::machine_name;
use crate::base::text::{SavedAs, line_ending};
use crate::check::lint::schema::Document as Schema;
use crate::cli::hosts::Hosts;
use crate::cli::init::fresh;
use crate::cli::selection::check_all;
use crate::cli::{Globals, schema};
use crate::config::edit::YamlEditor;
use crate::config::facts::{HostFacts, Lock, gpus_of};
use crate::config::write::{Entry, Yaml};
use crate::config::{Fleet, FleetFiles, Host, Manager, Profile, Source, folder, yaml};
use crate::host::probe;
use crate::host::probe::runtime;
use crate::llama::{Backend, Build};

pub struct Destination {
    pub folder: PathBuf,
    pub host: String,
    /// `None` for a fleet that is still to be made.
    existing: Option<Hosts>,
    /// How a new fleet's host runs its servers.
    pub manager: Manager,
    /// What the import adds to `fleet.yaml`.
    pub runtimes: Vec<Entry>,
    defaults: Vec<Entry>,
    /// An existing `fleet.yaml`, with those additions.
    edited: Option<String>,
}

impl Destination {
    pub fn open(globals: &Globals, host: Option<&str>) -> Result<Destination> {
        let (folder, host, existing) = if folder::find(globals.fleet.as_deref()).is_ok() {
            let hosts = Hosts::load(globals)?;
            (hosts.fleet.folder.clone(), choose_host(&hosts.fleet, host)?, Some(hosts))
        } else if let Some(host) = host {
            bail!("there is no fleet yet, and so no host `{host}`; `fleet init --ssh {host}` starts one with it");
        } else {
            (fresh::folder(globals.fleet.as_deref())?, fresh::host_name(&machine_name()).into(), None)
        };
        let manager = crate::host::agent::usual_manager();
        let edited = existing.as_ref().map(|hosts| hosts.fleet.start.source.text.clone());
        Ok(Destination { folder, host, existing, manager, runtimes: Vec::new(), defaults: Vec::new(), edited })
    }

    pub fn is_new(&self) -> bool {
        self.existing.is_none()
    }

    /// As the user would type it.
    pub fn fleet_file(&self) -> String {
        let name = self.existing.as_ref().map(|hosts| hosts.fleet.start.source.name.clone());
        name.unwrap_or_else(|| folder::shown(&self.folder.join("fleet.yaml")))
    }

    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.existing.iter().flat_map(|hosts| &hosts.fleet.profiles)
    }

    /// The text of `fleet.yaml`.
    fn text(&self) -> String {
        self.edited.clone().unwrap_or_else(|| {
            let host = Entry::new(&self.host, Yaml::Map(vec![fresh::systemd(self.manager)]));
            let document = fresh::fleet_file(vec![host], self.runtimes.clone(), self.defaults.clone());
            document.to_yaml(&schema::link(Schema::Fleet, &self.folder))
        })
    }

    /// Adds an entry to the text of a fleet that is there. False if its layout leaves no safe place.
    fn insert(&mut self, map: &str, entry: &Entry) -> bool {
        let Some(text) = &self.edited else { return true };
        // A path is one host's, and the other hosts' profiles must stay as they are.
        let level: &[&str] = if self.has_several_hosts() { &["hosts", &self.host] } else { &[] };
        let Some(text) = YamlEditor::new(text.clone()).with_entry(&[level, &[map]].concat(), entry.clone()) else {
            return false;
        };
        self.edited = Some(text);
        true
    }

    /// The fleet as it would now be, with one profile that has only these keys.
    fn with_profile(&self, keys: &str) -> Fleet {
        let fleet = Source::new(self.fleet_file(), self.text());
        let profiles = vec![("imported".into(), Source::new("imported", format!("{{{keys}}}")))];
        let files =
            FleetFiles { folder: self.folder.clone(), fleet, profiles, overrides: Vec::new(), unreadable: Vec::new() };
        Fleet::read(&files, |_, _| false)
    }

    pub fn host(&self) -> Result<Arc<Host>> {
        self.with_profile("").host(&self.host).cloned().context("the fleet has no such host")
    }

    /// What a profile on the host inherits. `None` if it would have no runtime.
    pub fn inherited(&self, runtime: Option<&str>) -> Option<Profile> {
        let keys = [Some(("host", self.host.as_str())), runtime.map(|name| ("runtime", name))];
        let keys: Vec<String> = keys.into_iter().flatten().map(|(key, name)| format!("{key}: {name:?}")).collect();
        self.with_profile(&keys.join(", ")).profiles.pop()
    }

    pub fn has_several_hosts(&self) -> bool {
        self.existing.as_ref().is_some_and(|hosts| hosts.fleet.hosts.len() > 1)
    }

    /// Returns whether `fleet.yaml` has a place for it.
    pub fn add_runtime(&mut self, entry: Entry) -> bool {
        let (earlier, text) = (self.inherited(None), self.edited.clone());
        let has_place = self.insert("runtimes", &entry);
        self.runtimes.push(entry);
        // The profiles that name no runtime must keep the one that was the only one.
        let kept = earlier.filter(|_| self.inherited(None).is_none());
        let default = kept.map(|profile| Entry::new("runtime", Yaml::text(&profile.runtime.name)));
        if !has_place || !default.iter().all(|entry| self.insert("defaults", entry)) {
            self.runtimes.pop();
            self.edited = text;
            return false;
        }
        self.defaults.extend(default);
        true
    }

    /// From the lock or a saved `--help`. An imported binary is never run to ask it.
    pub fn build(&self, profile: &Profile) -> Option<Arc<Build>> {
        let locked =
            self.locked().and_then(|facts| facts.runtimes.get(&profile.runtime.bin)).map(|facts| facts.build.clone());
        locked.or_else(|| {
            runtime::read_help_file(&self.folder.join(profile.runtime.help_file.as_ref()?)).ok().map(Arc::new)
        })
    }

    fn locked(&self) -> Option<&HostFacts> {
        self.existing.as_ref()?.lock.hosts.get(&self.host).map(|host| &host.facts)
    }

    pub fn is_this_machine(&self, host: &Host) -> bool {
        self.existing.as_ref().map_or(&Lock::default(), |hosts| &hosts.lock).is_this_machine(host)
    }

    /// What suits the host's first card, if it is known to have one.
    pub fn usual_backend(&self, host: &Host) -> Option<Backend> {
        let here = || if self.is_this_machine(host) { probe::hardware() } else { HostFacts::default() };
        Some(gpus_of(host, &self.locked().cloned().unwrap_or_else(here)).ok()?.first()?.card.usual_backend)
    }

    /// Writes the profiles, and `fleet.yaml` if it is new or has gained a runtime.
    pub fn write(&self, mut profiles: Vec<(PathBuf, String)>) -> Result<()> {
        let text = self.text();
        if profiles.is_empty() {
            return Ok(());
        } else if self.is_new() {
            profiles.insert(0, (self.folder.join("fleet.yaml"), text));
        } else if !self.runtimes.is_empty() {
            self.rewrite(&text).with_context(|| format!("cannot add a runtime to {}", self.fleet_file()))?;
        }
        fresh::write(&self.folder, &profiles)
    }

    /// It keeps its encoding, line endings and permissions, and a link stays a link.
    fn rewrite(&self, text: &str) -> Result<()> {
        let path = fs::canonicalize(self.fleet_file())?;
        let (saved, old) = SavedAs::decode(&fs::read(&path)?).map_err(|cause| anyhow!(cause))?;
        let text = text.replace('\n', line_ending(&old));
        files::write_durably(&path, &saved.encode(&text), fs::metadata(&path)?.permissions().mode())
    }
}

fn choose_host(fleet: &Fleet, named: Option<&str>) -> Result<String> {
    let names: Vec<&str> = fleet.hosts.iter().map(|host| host.name.as_str()).collect();
    let default = || Some(yaml::parse(&fleet.start.source).ok()?.to_json()["defaults"]["host"].as_str()?.to_owned());
    let only = || names.first().filter(|_| names.len() == 1).map(|name| (*name).to_owned());
    let Some(host) = named.map(str::to_owned).or_else(only).or_else(default) else {
        bail!("say which host the servers belong to, with `--host` and one of {}", names.join(", "));
    };
    check_all("host", std::slice::from_ref(&host), names).map(|()| host)
}
