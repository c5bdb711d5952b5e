//! The fleet that an import goes to, whether it is there or still to be made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::config::{Entry, Fleet, Host, HostFacts, Lock, Manager, Profile, Source, Yaml, YamlEditor, folder, gpus_of};
use crate::import::layout;
use crate::llama::{Backend, Build};

/// What placing asks of the machine that it runs on.
pub trait Controller {
    fn home(&self) -> String;
    /// Where `PATH` leads for a program.
    fn which(&self, program: &str) -> Option<String>;
    /// What a program here was built for, if its files show that.
    fn backend_of(&self, program: &str) -> Option<Backend>;
    fn usual_manager(&self) -> Manager;
    fn hardware(&self) -> HostFacts;
    fn help_file(&self, path: &Path) -> Option<Build>;
    /// `None` if nothing has that name. What cannot be read is empty.
    fn contents(&self, path: &Path) -> Option<Vec<u8>>;
}

pub struct Destination<'a> {
    pub folder: PathBuf,
    pub host: String,
    /// `None` for a fleet that is still to be made.
    existing: Option<&'a Fleet>,
    lock: Option<&'a Lock>,
    pub(super) controller: &'a dyn Controller,
    /// How a new fleet's host runs its servers.
    pub(super) manager: Manager,
    /// What the import adds to `fleet.yaml`.
    pub runtimes: Vec<Entry>,
    pub gateway: Vec<Entry>,
    defaults: Vec<Entry>,
    /// An existing `fleet.yaml`, with those additions.
    edited: Option<String>,
}

impl<'a> Destination<'a> {
    pub fn new(
        folder: PathBuf,
        host: String,
        existing: Option<(&'a Fleet, &'a Lock)>,
        controller: &'a dyn Controller,
    ) -> Self {
        let (existing, lock) = existing.unzip();
        let edited = existing.map(|fleet| fleet.start.source.text.clone());
        let (manager, runtimes, defaults) = (controller.usual_manager(), Vec::new(), Vec::new());
        Destination {
            folder,
            host,
            existing,
            lock,
            controller,
            manager,
            runtimes,
            gateway: Vec::new(),
            defaults,
            edited,
        }
    }

    pub fn is_new(&self) -> bool {
        self.existing.is_none()
    }

    /// Whether `fleet.yaml` is to be written.
    pub fn is_changed(&self) -> bool {
        self.is_new() || !self.runtimes.is_empty() || !self.gateway.is_empty()
    }

    /// As the user would type it.
    pub fn fleet_file(&self) -> String {
        let name = self.existing.map(|fleet| fleet.start.source.name.clone());
        name.unwrap_or_else(|| folder::shown(&self.folder.join("fleet.yaml")))
    }

    pub(super) fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.existing.iter().flat_map(|fleet| &fleet.profiles)
    }

    /// The text of `fleet.yaml`.
    pub fn text(&self) -> String {
        self.edited.clone().unwrap_or_else(|| {
            let gateway = (!self.gateway.is_empty()).then(|| Entry::new("gateway", Yaml::Map(self.gateway.clone())));
            let host =
                Entry::new(&self.host, Yaml::Map([layout::systemd(self.manager)].into_iter().chain(gateway).collect()));
            layout::fleet_text(&self.folder, host, self.runtimes.clone(), self.defaults.clone())
        })
    }

    /// The file of the profile of this name, if there is one, and what it holds.
    pub(super) fn existing_profile(&self, name: &str) -> Option<(PathBuf, Vec<u8>)> {
        let paths = ["yaml", "yml"].map(|extension| self.folder.join(format!("profiles/{name}.{extension}")));
        paths.into_iter().find_map(|path| self.controller.contents(&path).map(|contents| (path, contents)))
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
        let profiles = vec![("imported".into(), Source::new("imported", format!("{{{keys}}}")))];
        // A runtime whose back end is still to be named could not be read, nor any profile that has it.
        let text = self.text().replace("backend: TODO", "backend: cuda");
        layout::read_back(&self.folder, Source::new(self.fleet_file(), text), profiles)
    }

    pub(super) fn host(&self) -> Result<Arc<Host>> {
        self.with_profile("").host(&self.host).cloned().context("the fleet has no such host")
    }

    /// What a profile on the host inherits. `None` if it would have no runtime.
    pub(super) fn inherited(&self, runtime: Option<&str>) -> Option<Profile> {
        let runtime = runtime.map(|name| format!(", runtime: {name:?}")).unwrap_or_default();
        self.with_profile(&format!("host: {:?}{runtime}", self.host)).profiles.pop()
    }

    pub(super) fn has_several_hosts(&self) -> bool {
        self.existing.is_some_and(|fleet| fleet.hosts.len() > 1)
    }

    /// Returns whether `fleet.yaml` has a place for it.
    pub(super) fn add_runtime(&mut self, entry: Entry) -> bool {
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

    /// The same for the keys of the host's gateway.
    pub(super) fn add_gateway(&mut self, entries: Vec<Entry>) -> bool {
        let add =
            |text, entry: &Entry| YamlEditor::new(text).with_entry(&["hosts", &self.host, "gateway"], entry.clone());
        if let Some(text) = self.edited.clone() {
            let Some(text) = entries.iter().try_fold(text, add) else { return false };
            self.edited = Some(text);
        }
        self.gateway = entries;
        true
    }

    /// From the lock or a saved `--help`. An imported binary is never run to ask it.
    pub(super) fn build(&self, profile: &Profile) -> Option<Arc<Build>> {
        if let Some(locked) = self.locked().and_then(|facts| facts.runtimes.get(&profile.runtime.key)) {
            return Some(locked.build.clone());
        }
        self.controller.help_file(&self.folder.join(profile.runtime.help_file.as_ref()?)).map(Arc::new)
    }

    fn locked(&self) -> Option<&HostFacts> {
        self.lock?.hosts.get(&self.host).map(|host| &host.facts)
    }

    pub(super) fn is_this_machine(&self, host: &Host) -> bool {
        self.lock.unwrap_or(&Lock::default()).is_this_machine(host)
    }

    fn hardware(&self, host: &Host) -> HostFacts {
        let here = || if self.is_this_machine(host) { self.controller.hardware() } else { HostFacts::default() };
        self.locked().cloned().unwrap_or_else(here)
    }

    pub(super) fn card_ids(&self) -> Result<Vec<Option<String>>> {
        Ok(self.hardware(&*self.host()?).gpus.into_iter().flatten().map(|gpu| gpu.uuid).collect())
    }

    /// The usual back end of each card that the host is known to have.
    fn cards(&self, host: &Host) -> Vec<Backend> {
        let cards = gpus_of(host, &self.hardware(host)).unwrap_or_default();
        cards.iter().map(|gpu| gpu.card.usual_backend()).collect()
    }

    /// Whether the host is known to have NVIDIA's cards, for which nearly every build is CUDA's. Others have two back ends.
    pub(super) fn has_cuda_cards(&self, host: &Host) -> bool {
        let cards = self.cards(host);
        !cards.is_empty() && cards.iter().all(|backend| *backend == Backend::Cuda)
    }

    /// What a program on this machine computes on. With no card that is the processor, whatever it was built for.
    pub(super) fn backend_of(&self, program: &str, host: &Host) -> Option<Backend> {
        let built_for = self.controller.backend_of(program)?;
        Some(if self.cards(host).is_empty() { Backend::Cpu } else { built_for })
    }
}
