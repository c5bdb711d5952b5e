//! The files of a first fleet, before they are written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::fresh;
use crate::base::units::show_mib;
use crate::check::lint::schema::Document as Schema;
use crate::cli::schema::link;
use crate::config::facts::{Access, Facts, HostFacts, Inventory, Lock};
use crate::config::folder::shown;
use crate::config::write::{Entry, Yaml, YamlFile};
use crate::config::{Fleet, FleetFiles, Manager, Source};
use crate::deploy::{Discovery, FoundRuntime};
use crate::host::probe;
use crate::llama::{Backend, Key};

/// Where llama.cpp's own instructions leave it.
pub const USUAL_BIN: &str = "~/llama.cpp/build/bin/llama-server";
pub const EXAMPLE: &str = "_example";
pub const EXAMPLE_MODEL: &str = "hf:ggml-org/gemma-3-1b-it-GGUF:Q4_K_M";
/// What llama-server lets idle prompts take, unless it is told.
const USUAL_CACHE_RAM_MIB: u64 = 8192;
const ROUND_MIB: u64 = 256;

pub struct Draft {
    pub folder: PathBuf,
    pub ssh: Option<String>,
    pub ssh_args: Vec<String>,
    pub found: Discovery,
}

#[derive(Clone)]
pub struct Profile {
    pub name: String,
    pub model: String,
    pub port: u16,
    pub is_running: bool,
    pub context: u64,
    /// Any other keys that it takes to fit.
    pub more: Vec<Entry>,
}

impl Profile {
    /// One that runs alone.
    pub fn new(name: String, model: &str, context: u64) -> Profile {
        Profile { name, model: model.into(), port: 8080, is_running: true, context, more: Vec::new() }
    }
}

impl Draft {
    pub fn facts(&self) -> &HostFacts {
        &self.found.inventory.facts
    }

    pub fn host_name(&self) -> &str {
        fresh::host_name(&self.found.machine)
    }

    /// Without a llama-server, the one that would suit the machine.
    pub fn runtime(&self) -> FoundRuntime {
        let backend = self.facts().gpus.iter().flatten().next().map_or(Backend::Cpu, |gpu| gpu.card().usual_backend);
        self.found.runtime.clone().unwrap_or(FoundRuntime { bin: USUAL_BIN.into(), backend, env: BTreeMap::new() })
    }

    pub fn uses_cards(&self) -> bool {
        self.runtime().backend != Backend::Cpu && !self.found.other_use_mib.is_empty()
    }

    /// Each file with its text, `fleet.yaml` first.
    pub fn texts(&self, profiles: &[Profile]) -> Vec<(PathBuf, String)> {
        let model_dir = shared_folder(profiles);
        let mut documents: Vec<_> =
            profiles.iter().map(|profile| (profile.name.as_str(), self.profile(profile, model_dir))).collect();
        documents.extend(profiles.is_empty().then(|| (EXAMPLE, self.example())));
        let fleet = self.fleet_file(profiles, model_dir).to_yaml(&link(Schema::Fleet, &self.folder));
        let profile = |(name, document): (&str, YamlFile)| {
            (self.profile_path(name), document.to_yaml(&link(Schema::Profile, &self.folder)))
        };
        std::iter::once((self.folder.join("fleet.yaml"), fleet)).chain(documents.into_iter().map(profile)).collect()
    }

    pub fn profile_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("profiles/{name}.yaml"))
    }

    /// The fleet as it would be read back.
    pub fn read(&self, profiles: &[Profile]) -> Fleet {
        let mut sources = self.texts(profiles).into_iter().map(|(path, text)| Source::new(shown(&path), text));
        let fleet = sources.next().unwrap_or_else(|| Source::new("", ""));
        let profiles = profiles.iter().map(|profile| profile.name.clone()).zip(sources).collect();
        let files =
            FleetFiles { folder: self.folder.clone(), fleet, profiles, overrides: Vec::new(), unreadable: Vec::new() };
        Fleet::read(&files, |_, _| false)
    }

    pub fn known(&self, fleet: &Fleet) -> Facts {
        let inventory = Inventory { facts: self.facts().clone(), ..Inventory::default() };
        probe::gather_facts(fleet, &Lock::default(), BTreeMap::from([(self.host_name().into(), inventory)]))
    }

    /// As `fleet lock` would write it.
    pub fn lock(&self, profiles: &[Profile]) -> Lock {
        let (fleet, mut facts, mut lock) = (self.read(profiles), self.facts().clone(), Lock::default());
        facts.models.retain(|path, _| profiles.iter().any(|profile| profile.model == *path));
        facts.runtimes.retain(|_, _| !profiles.is_empty());
        if let Some(host) = fleet.host(self.host_name()) {
            lock.record(&host.name, Access::of(&fleet, host), facts);
        }
        lock
    }

    fn fleet_file(&self, profiles: &[Profile], model_dir: Option<&str>) -> YamlFile {
        let host = Entry::new(self.host_name(), self.host(model_dir));
        fresh::fleet_file(vec![host], vec![self.runtime_entry()], self.defaults(profiles))
    }

    fn host(&self, model_dir: Option<&str>) -> Yaml {
        let mut entries = Vec::from_iter(self.ssh.iter().map(|destination| Entry::new("ssh", Yaml::text(destination))));
        if !self.ssh_args.is_empty() {
            entries.push(Entry::new("ssh_args", Yaml::List(self.ssh_args.iter().map(Yaml::text).collect())));
        }
        entries.push(fresh::systemd(self.found.manager));
        entries.extend(
            model_dir.map(|folder| Entry::new("model_dir", Yaml::text(folder)).remark("where relative models start")),
        );
        let card = |(gpu, used): (&crate::config::facts::DetectedGpu, &u64)| {
            let other_use =
                if *used < ROUND_MIB / 4 { "0".into() } else { format!("{}MiB", used.next_multiple_of(ROUND_MIB)) };
            Yaml::Map(vec![Entry::new("other_use", Yaml::Bare(other_use)).remark(format!(
                "{}, {}",
                gpu.name,
                show_mib(gpu.total_mib)
            ))])
        };
        let cards: Vec<Yaml> = self.facts().gpus.iter().flatten().zip(&self.found.other_use_mib).map(card).collect();
        if !cards.is_empty() {
            let why = "The lock has the cards themselves. This is what a desktop or other programs hold of each.";
            entries.push(Entry::new("gpus", Yaml::List(cards)).comment(why));
        }
        Yaml::Map(entries)
    }

    fn runtime_entry(&self) -> Entry {
        let FoundRuntime { bin, backend, env } = self.runtime();
        let bin = Entry::new("bin", Yaml::text(bin));
        let bin =
            if self.found.runtime.is_some() { bin } else { bin.remark("not found; build it there, or correct this") };
        let mut entries =
            vec![bin, Entry::new("backend", Yaml::text(backend.name())).remark(Backend::NAMES.join(" | "))];
        for (name, value) in env {
            Entry::new(name, Yaml::text(value)).under(&["env"]).merge_into(&mut entries);
        }
        Entry::new(backend.name(), Yaml::Map(entries))
    }

    fn defaults(&self, profiles: &[Profile]) -> Vec<Entry> {
        let (runtime, mut entries) = (self.runtime(), Vec::new());
        if runtime.backend != Backend::Cpu && !self.uses_cards() {
            entries.push(
                Entry::new("gpus", Yaml::List(Vec::new()))
                    .remark("no driver reports a card; declare the host's `gpus` to use one"),
            );
        }
        let share = self.facts().ram_mib.unwrap_or(0) / 8 / ROUND_MIB * ROUND_MIB;
        let has_cache = self.facts().runtimes.get(&runtime.bin).is_none_or(|facts| facts.build.supports(Key::CacheRam));
        if has_cache && share < USUAL_CACHE_RAM_MIB {
            entries
                .push(Entry::new("cache_ram", Yaml::bare(share)).remark("MiB for idle prompts: an eighth of the RAM"));
        }
        let mut paths = profiles.iter().map(|profile| &profile.model).chain([&runtime.bin]);
        if self.found.manager == Manager::System && paths.any(|path| path.starts_with('~')) {
            entries.push(
                Entry::new("user", Yaml::text("root")).remark("since files are in a home folder").under(&["service"]),
            );
        }
        entries
    }

    fn profile(&self, profile: &Profile, model_dir: Option<&str>) -> YamlFile {
        let (name, digest) = (&profile.name, self.facts().models.get(&profile.model));
        let model = model_dir
            .and_then(|folder| profile.model.strip_prefix(folder)?.strip_prefix('/'))
            .unwrap_or(&profile.model);
        let context = Entry::new("ctx_size", Yaml::Bare(tokens(profile.context)));
        let trained = digest.and_then(|digest| digest.trained_context()).filter(|&trained| trained > profile.context);
        let longer = trained.map(|trained| {
            format!("trained for {}; `fleet fit {name} --solve ctx_size` finds the most that fits", tokens(trained))
        });
        let mut entries = vec![
            Entry::new("model", Yaml::text(model)),
            Entry::new("port", Yaml::bare(profile.port))
                .remark("on 127.0.0.1; for other machines, add `bind: 0.0.0.0` and `api_key_file`"),
            Entry { remark: longer, ..context },
        ];
        entries.extend(profile.more.iter().cloned());
        let stopped = Entry::new("state", Yaml::text("stopped"))
            .remark("remove this line to serve it, if `fleet fit` finds room");
        entries.extend((!profile.is_running).then_some(stopped));
        YamlFile { heading: vec![KEYS.into()], entries, ending: Vec::new() }
    }

    fn example(&self) -> YamlFile {
        let entries = vec![
            Entry::new("model", Yaml::text(EXAMPLE_MODEL))
                .remark("`fleet apply` downloads it; or a GGUF file on the host"),
            Entry::new("port", Yaml::bare(self.found.free_ports.first().unwrap_or(&8080))),
            Entry::new("ctx_size", Yaml::bare("8k")),
        ];
        let heading = vec![
            "A name that starts with `_` is not served. Rename this file, and run `fleet lock`.".into(),
            KEYS.into(),
        ];
        YamlFile { heading, entries, ending: Vec::new() }
    }
}

const KEYS: &str = "A key is llama-server's long flag in snake case, such as `parallel` or `cache_type_k`.";

/// The folder that every model lies directly in, if there is one.
fn shared_folder(profiles: &[Profile]) -> Option<&str> {
    let mut folders = profiles.iter().map(|profile| profile.model.rsplit_once('/').map(|(folder, _)| folder));
    let first = folders.next()?.filter(|folder| folder.len() > 1)?;
    folders.all(|folder| folder == Some(first)).then_some(first)
}

/// `32k`, where that is exact.
pub fn tokens(count: u64) -> String {
    if count.is_multiple_of(1024) { format!("{}k", count / 1024) } else { count.to_string() }
}
