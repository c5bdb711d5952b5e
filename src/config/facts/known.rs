//! Gathers what can be known without contacting a host: the lock, files in the fleet's folder, and this machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Blocker, DetectedGpu, HostFacts, Inventory, Lock, LockedProbe, Measurement, PinnedModel, RuntimeFacts};
use crate::base::{MIB, text};
use crate::config::{DeclaredGpu, Fleet, Host, Profile, Runtime, Span, is_host_path};
use crate::estimate::{Capacity, Card, Ledger, cards};
use crate::llama::{Backend, Build, Digest, FileRole, is_remote};

/// The machine that a command runs on. It has the fleet's folder, and is every host that has no `ssh`.
pub trait Machine {
    fn help_file(&mut self, path: &str) -> Result<Arc<Build>, String>;
    fn shipped_file(&mut self, path: &str) -> Result<String, String>;
    /// An inventory that has the profile's runtime, or why it could not be read.
    fn runtime(&mut self, profile: &Profile) -> &Inventory;
    /// The same for a model.
    fn model(&mut self, path: &str) -> &Inventory;
    fn gpus(&mut self) -> Vec<DetectedGpu>;
    fn ram_mib(&mut self) -> u64;
}

#[derive(Default)]
pub struct Facts {
    hosts: BTreeMap<String, KnownHost>,
    pinned: BTreeMap<String, PinnedModel>,
    help_files: BTreeMap<String, Result<Arc<Build>, String>>,
    shipped: BTreeMap<String, Result<String, String>>,
}

pub struct KnownHost {
    pub gpus: Result<Vec<Capacity>, Blocker>,
    pub ram: Option<u64>,
    pub measurements: BTreeMap<String, Measurement>,
    pub probes: BTreeMap<String, LockedProbe>,
    inventory: Inventory,
}

impl KnownHost {
    pub fn cpu_limit(&self) -> Option<u32> {
        self.inventory.facts.cpu_limit
    }
}

impl Facts {
    /// `live` has the hosts that were just asked, whose answers replace the lock's.
    pub fn gather(
        fleet: &Fleet,
        lock: &Lock,
        mut live: BTreeMap<String, Inventory>,
        machine: &mut dyn Machine,
    ) -> Facts {
        let mut facts = Facts { pinned: lock.pinned.clone(), ..Facts::default() };
        for host in &fleet.hosts {
            let fresh = live.remove(&host.name);
            let is_here = fresh.is_none() && lock.is_this_machine(host);
            let locked = || lock.hosts.get(&host.name).map(|locked| locked.facts.clone()).unwrap_or_default();
            let mut inventory = fresh.unwrap_or_else(|| Inventory { facts: locked(), failures: BTreeMap::new() });
            for profile in fleet.profiles.iter().filter(|profile| profile.host.name == host.name) {
                facts.gather_for(profile, &mut inventory, machine, is_here);
            }
            if is_here {
                fill_in_hardware(host, &mut inventory.facts, machine);
            }
            let ram = host.ram.or(inventory.facts.ram_mib.map(|mib| mib.saturating_mul(MIB)));
            let measurements =
                lock.hosts.get(&host.name).map(|locked| locked.measurements_for(&inventory.facts)).unwrap_or_default();
            let probes =
                lock.hosts.get(&host.name).map(|locked| locked.probes_for(&inventory.facts)).unwrap_or_default();
            let gpus = gpus_of(host, &inventory.facts).map(|gpus| corrected(gpus, host, &measurements));
            facts.hosts.insert(host.name.clone(), KnownHost { gpus, ram, measurements, probes, inventory });
        }
        facts
    }

    /// For `Fleet::of_command_line`. `hardware` has the cards and the RAM, and `models` are by the names given.
    pub fn of_command_line(
        profile: &Profile,
        hardware: &Ledger,
        build: Option<Build>,
        models: BTreeMap<String, Arc<Digest>>,
    ) -> Facts {
        let gpus = hardware.gpus.iter().map(|account| account.capacity.clone()).collect();
        let pin = |digest: &Arc<Digest>| PinnedModel { files: Vec::new(), digest: digest.clone() };
        let pinned = models.iter().map(|(name, digest)| (name.clone(), pin(digest))).collect();
        let runtime = build.map(|build| RuntimeFacts { build: build.into(), ..RuntimeFacts::default() });
        let runtimes = runtime.map(|runtime| (profile.runtime.key.clone(), runtime)).into_iter().collect();
        let inventory =
            Inventory { facts: HostFacts { runtimes, models, ..HostFacts::default() }, ..Inventory::default() };
        let host = KnownHost {
            gpus: Ok(gpus),
            ram: hardware.ram.total,
            measurements: BTreeMap::new(),
            probes: BTreeMap::new(),
            inventory,
        };
        Facts { hosts: [(profile.host.name.clone(), host)].into(), pinned, ..Facts::default() }
    }

    fn gather_for(&mut self, profile: &Profile, inventory: &mut Inventory, machine: &mut dyn Machine, is_here: bool) {
        let runtime = &profile.runtime;
        for (path, _) in runtime.patches() {
            self.shipped.entry(path.into()).or_insert_with(|| machine.shipped_file(path));
        }
        let patches = runtime.patches().filter_map(|(path, _)| self.shipped[path].as_deref().ok());
        let pin = inventory.facts.runtimes.get(&runtime.key).and_then(|facts| facts.pin.as_ref());
        if pin.is_some_and(|pin| !pin.is_of(runtime, patches)) {
            inventory.facts.runtimes.remove(&runtime.key);
            let cause = format!("runtime `{}` has changed since it was locked for {}", runtime.name, profile.host.name);
            inventory.failures.insert(runtime.key.clone(), cause);
        }
        match &runtime.help_file {
            _ if inventory.facts.runtimes.contains_key(&runtime.key) => {}
            Some(file) => {
                self.help_files.entry(file.clone()).or_insert_with(|| machine.help_file(file));
            }
            None if is_here && runtime.bin().is_some() => inventory.copy_from(machine.runtime(profile), &runtime.key),
            None => {}
        }
        let build = self.build_in(inventory, &profile.host, runtime).ok();
        let settings = profile.resolve(build.as_deref(), &[]).effective;
        for (_, role, path) in settings.files().filter(|(.., path)| !is_remote(path)) {
            if role == FileRole::Gguf && is_here && !inventory.facts.models.contains_key(path) {
                inventory.copy_from(machine.model(path), path);
            } else if role == FileRole::Shipped && !is_host_path(path) {
                self.shipped.entry(path.into()).or_insert_with(|| machine.shipped_file(path));
            }
        }
    }

    /// # Panics
    /// If the host is not of the fleet that these facts were gathered for.
    pub fn host(&self, host: &Host) -> &KnownHost {
        &self.hosts[&host.name]
    }

    /// A host with no server running. One that is not of the fleet has nothing.
    pub fn empty_ledger(&self, host: &str) -> Ledger {
        let Some(known) = self.hosts.get(host) else { return Ledger::default() };
        Ledger::new(known.gpus.iter().flatten().cloned(), known.ram)
    }

    pub fn build(&self, host: &Host, runtime: &Runtime) -> Result<Arc<Build>, Blocker> {
        self.build_in(&self.host(host).inventory, host, runtime)
    }

    /// `None` where only a `help_file`, or nothing, is known of it.
    pub fn runtime(&self, host: &Host, runtime: &Runtime) -> Option<&RuntimeFacts> {
        self.host(host).inventory.facts.runtimes.get(&runtime.key)
    }

    /// Why a runtime that fleet gets has no pin.
    pub fn unpinned(&self, host: &Host, runtime: &Runtime) -> Blocker {
        unpinned(&self.host(host).inventory, host, runtime)
    }

    fn build_in(&self, inventory: &Inventory, host: &Host, runtime: &Runtime) -> Result<Arc<Build>, Blocker> {
        if let Some(facts) = inventory.facts.runtimes.get(&runtime.key) {
            return Ok(facts.build.clone());
        }
        if let Some(saved) = runtime.help_file.as_ref().and_then(|file| self.help_files.get(file)) {
            let cure = "save `llama-server --help` there, or remove `help_file`";
            return saved.clone().map_err(|cause| Blocker::fault(runtime.place("help_file"), cause, cure));
        }
        if runtime.recipe().is_some() {
            return Err(unpinned(inventory, host, runtime));
        }
        let (message, cure) = match inventory.failures.get(&runtime.key) {
            Some(cause) => (cause.clone(), format!("mend what `fleet doctor` finds and {}", lock_command(host))),
            None => (
                format!("the flags of runtime `{}` on {} are not in the lock", runtime.name, host.name),
                lock_command(host),
            ),
        };
        Err(Blocker::unknown(runtime.place("bin"), message, format!("{cure}, or give the runtime a `help_file`")))
    }

    /// `span` is the place that names the file.
    pub fn model(&self, host: &Host, path: &str, span: &Span) -> Result<&Digest, Blocker> {
        let Inventory { facts, failures } = &self.host(host).inventory;
        if is_remote(path) {
            return Ok(&self.pinned(path, span)?.digest);
        } else if let Some(digest) = facts.models.get(path) {
            return Ok(digest);
        } else if let Some(cause) = failures.get(path) {
            return Err(Blocker::unknown(span, cause, format!("put the file on {}, or name another", host.name)));
        }
        let near = text::closest(path, facts.models.keys().map(String::as_str));
        let hint = near.map(|near| format!("; it has {near}")).unwrap_or_default();
        Err(Blocker::unknown(span, format!("{path} on {} is not in the lock", host.name), lock_command(host) + &hint))
    }

    pub fn pinned(&self, name: &str, span: &Span) -> Result<&PinnedModel, Blocker> {
        let unpinned = || Blocker::unknown(span, format!("{name} is not pinned in the lock"), "run `fleet lock`");
        self.pinned.get(name).ok_or_else(unpinned)
    }

    /// The text of a file in the fleet's folder that goes to the host with a server.
    pub fn shipped(&self, path: &str, span: &Span) -> Result<&str, Blocker> {
        let cure = "a relative path starts at the folder of fleet.yaml; a file on the host needs an absolute one";
        let cause = match self.shipped.get(path) {
            Some(Ok(text)) => return Ok(text),
            Some(Err(cause)) => cause,
            None => "it was not read",
        };
        Err(Blocker::fault(span, format!("cannot read {path}: {cause}"), cure))
    }
}

/// Gives each card the highest overhead that a server measured on it implies. Vulkan's is a figure apart.
fn corrected(mut gpus: Vec<Capacity>, host: &Host, measurements: &BTreeMap<String, Measurement>) -> Vec<Capacity> {
    let is_of_vulkan = |measurement: &Measurement| {
        let mut runtimes = host.runtimes.values().flatten();
        runtimes.any(|runtime| runtime.key == measurement.runtime && runtime.backend == Backend::Vulkan)
    };
    for (index, Capacity { card, .. }) in gpus.iter_mut().enumerate() {
        for (is_vulkan, overhead) in [(false, &mut card.overhead), (true, &mut card.vulkan_overhead)] {
            let alike = measurements.values().filter(|measurement| is_of_vulkan(measurement) == is_vulkan);
            let on_card = alike.filter_map(|measurement| measurement.gpus.get(&index));
            if let Some(mib) = on_card.filter(|it| it.card == card.name).map(|it| it.overhead_mib).max() {
                *overhead = mib.saturating_mul(MIB).min(card.total);
            }
        }
    }
    gpus
}

fn unpinned(inventory: &Inventory, host: &Host, runtime: &Runtime) -> Blocker {
    let never = || format!("runtime `{}` is not pinned for {}", runtime.name, host.name);
    let message = inventory.failures.get(&runtime.key).cloned().unwrap_or_else(never);
    Blocker::unknown(runtime.place_of_supply(), message, lock_command(host))
}

fn lock_command(host: &Host) -> String {
    format!("run `fleet lock --host {}`", host.name)
}

/// Loading a GPU driver is slow, so it is done only for what nothing else supplies.
fn fill_in_hardware(host: &Host, facts: &mut HostFacts, machine: &mut dyn Machine) {
    let is_described = |gpu: &DeclaredGpu| gpu.card.is_some() || gpu.memory.is_some();
    if facts.gpus.is_none() && !host.gpus.as_ref().is_some_and(|gpus| gpus.iter().all(is_described)) {
        facts.gpus = Some(machine.gpus());
    }
    facts.ram_mib.get_or_insert_with(|| machine.ram_mib());
}

fn integrated_as(declared: &str, detected: Option<&DetectedGpu>) -> Option<Card> {
    detected.map(DetectedGpu::card).filter(|real| real.is_integrated && cards::is_integrated(declared))
}

/// A host's cards: as it declares them, and otherwise as they were detected.
pub fn gpus_of(host: &Host, facts: &HostFacts) -> Result<Vec<Capacity>, Blocker> {
    let cure = format!("{}, or declare `card` or `memory` under `gpus`", lock_command(host));
    let unknown = |span: &Span, what: String| Blocker::unknown(span, format!("{what} not in the lock"), &cure);
    if !host.has_valid_hardware() {
        return Err(Blocker::reported(host.place("gpus"), format!("the cards or RAM of {} have errors", host.name)));
    }
    let Some(declared) = &host.gpus else {
        let Some(detected) = &facts.gpus else {
            return Err(unknown(host.place("gpus"), format!("the cards of {} are", host.name)));
        };
        let headroom = DeclaredGpu::DEFAULT_HEADROOM;
        return Ok(detected.iter().map(|gpu| Capacity { card: gpu.card(), other_use: 0, headroom }).collect());
    };
    let gpu = |(index, gpu): (usize, &DeclaredGpu)| {
        let detected = facts.gpus.as_ref().and_then(|gpus| gpus.get(index));
        let card = match (&gpu.card, gpu.memory) {
            (Some(name), Some(memory)) => Card::detected(name, memory, None),
            // How much of the RAM it may take is a setting of the host's.
            (Some(name), None) if let Some(real) = integrated_as(name, detected) => real,
            (Some(name), None) => cards::find(name)
                .map_err(|error| Blocker::fault(&gpu.span, error.to_string(), "correct `card`, or set `memory`"))?,
            (None, Some(memory)) => {
                detected.map_or_else(|| Card::of_memory(memory), |real| real.card().limited_to(memory))
            }
            (None, None) => {
                detected.ok_or_else(|| unknown(&gpu.span, format!("card {index} of {} is", host.name)))?.card()
            }
        };
        Ok(Capacity { card, other_use: gpu.other_use, headroom: gpu.headroom })
    };
    declared.iter().enumerate().map(gpu).collect()
}
