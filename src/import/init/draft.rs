//! The files of a first fleet, before they are written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::base::show_mib;
use crate::config::folder::shown;
use crate::config::{Access, Entry, Facts, Fleet, HostFacts, Inventory, Lock, Manager, Source, Yaml, YamlFile};
use crate::deploy::{Discovery, FoundRuntime};
use crate::import::layout;
use crate::llama::{Backend, Key};

/// Where llama.cpp's own instructions leave it.
pub const USUAL_BIN: &str = "~/llama.cpp/build/bin/llama-server";
pub const EXAMPLE: &str = "_example";
pub(super) const EXAMPLE_MODEL: &str = "hf:ggml-org/gemma-3-1b-it-GGUF:Q4_K_M";
/// What llama-server lets idle prompts take, unless it is told.
const USUAL_CACHE_RAM_MIB: u64 = 8192;
const ROUND_MIB: u64 = 256;

pub struct FirstFleet {
    pub folder: PathBuf,
    pub ssh: Option<String>,
    pub ssh_args: Vec<String>,
    pub found: Discovery,
    /// Its profiles will be those of the servers that run there.
    pub imports: bool,
    /// It is given all that was found, so it has nothing left to read.
    pub gather_facts: fn(&Fleet, &Lock, BTreeMap<String, Inventory>) -> Facts,
}

#[derive(Clone, Serialize)]
pub struct FirstProfile {
    pub name: String,
    pub model: String,
    #[serde(rename = "state", serialize_with = "as_state")]
    pub is_running: bool,
    pub port: u16,
    #[serde(rename = "ctx_size")]
    pub context: u64,
    /// Any other keys that it takes to fit.
    #[serde(skip)]
    pub more: Vec<Entry>,
}

fn as_state<S: serde::Serializer>(is_running: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(if *is_running { "running" } else { "stopped" })
}

impl FirstProfile {
    /// One that runs alone.
    pub(super) fn new(name: String, model: &str, context: u64) -> FirstProfile {
        FirstProfile { name, model: model.into(), port: 8080, is_running: true, context, more: Vec::new() }
    }
}

impl FirstFleet {
    pub fn facts(&self) -> &HostFacts {
        &self.found.inventory.facts
    }

    pub fn host_name(&self) -> &str {
        layout::host_name(&self.found.machine)
    }

    /// Without a llama-server, the one that would suit the machine.
    fn runtime(&self) -> FoundRuntime {
        let backend = self.facts().gpus.iter().flatten().next().map_or(Backend::Cpu, |gpu| gpu.card().usual_backend());
        self.found.runtime.clone().unwrap_or(FoundRuntime { bin: USUAL_BIN.into(), backend, env: BTreeMap::new() })
    }

    pub(super) fn uses_cards(&self) -> bool {
        self.runtime().backend != Backend::Cpu && !self.found.other_use_mib.is_empty()
    }

    /// Each file with its text, `fleet.yaml` first.
    pub fn texts(&self, profiles: &[FirstProfile]) -> Vec<(PathBuf, String)> {
        let model_dir = shared_folder(profiles);
        let host = Entry::new(self.host_name(), Yaml::Map(self.host_keys(model_dir)));
        let fleet = layout::fleet_text(&self.folder, host, vec![self.runtime_entry()], self.defaults(profiles));
        let file = |name, file| (layout::profile_path(&self.folder, name), layout::profile_text(&self.folder, &file));
        let mut texts = vec![(self.folder.join("fleet.yaml"), fleet)];
        texts.extend(profiles.iter().map(|profile| file(&profile.name, self.profile(profile, model_dir))));
        texts.extend((profiles.is_empty() && !self.imports).then(|| file(EXAMPLE, self.example())));
        texts
    }

    /// The fleet as it would be read back.
    pub(super) fn read(&self, profiles: &[FirstProfile]) -> Fleet {
        let mut sources = self.texts(profiles).into_iter().map(|(path, text)| Source::new(shown(&path), text));
        let fleet = sources.next().unwrap_or_else(|| Source::new("", ""));
        let names = profiles.iter().map(|profile| profile.name.clone());
        layout::read_back(&self.folder, fleet, names.zip(sources).collect())
    }

    pub(super) fn known(&self, fleet: &Fleet) -> Facts {
        let inventory = Inventory { facts: self.facts().clone(), ..Inventory::default() };
        (self.gather_facts)(fleet, &Lock::default(), BTreeMap::from([(self.host_name().into(), inventory)]))
    }

    /// As `fleet lock` would write it.
    pub fn lock(&self, profiles: &[FirstProfile]) -> Lock {
        let (fleet, mut lock) = (self.read(profiles), Lock::default());
        if let Some(host) = fleet.host(self.host_name()) {
            lock.record(&host.name, Access::of(&fleet, host), self.facts_for(profiles));
        }
        lock
    }

    /// Without what no profile uses.
    pub(super) fn facts_for(&self, profiles: &[FirstProfile]) -> HostFacts {
        let mut facts = self.facts().clone();
        facts.models.retain(|path, _| profiles.iter().any(|profile| profile.model == *path));
        facts.runtimes.retain(|_, _| !profiles.is_empty());
        facts
    }

    pub(super) fn host_keys(&self, model_dir: Option<&str>) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.ssh.iter().map(|destination| Entry::new("ssh", Yaml::text(destination))));
        if !self.ssh_args.is_empty() {
            entries.push(Entry::new("ssh_args", Yaml::List(self.ssh_args.iter().map(Yaml::text).collect())));
        }
        entries.push(layout::systemd(self.found.manager));
        let model_dir = model_dir.map(|folder| Entry::new("model_dir", Yaml::text(folder)));
        entries.extend(model_dir.map(|entry| entry.remark("where relative models start")));
        let mut cards = Vec::new();
        for (gpu, &used) in self.facts().gpus.iter().flatten().zip(&self.found.other_use_mib) {
            let other_use =
                if used < ROUND_MIB / 4 { "0".into() } else { format!("{}MiB", used.next_multiple_of(ROUND_MIB)) };
            let card = format!("{}, {}", gpu.name, show_mib(gpu.total_mib));
            cards.push(Yaml::Map(vec![Entry::new("other_use", Yaml::Bare(other_use)).remark(card)]));
        }
        if !cards.is_empty() {
            let why = "The lock has the cards themselves. This is what a desktop or other programs hold of each.";
            entries.push(Entry::new("gpus", Yaml::List(cards)).comment(why));
        }
        entries
    }

    pub(super) fn runtime_entry(&self) -> Entry {
        let FoundRuntime { bin, backend, env } = self.runtime();
        let bin = Entry::new("bin", Yaml::text(bin));
        let bin = if self.found.runtime.is_some() {
            bin
        } else {
            bin.remark("not found; correct it, or use release, image or source")
        };
        let mut entries = vec![bin, layout::backend(backend)];
        for (name, value) in env {
            Entry::new(name, Yaml::text(value)).under(&["env"]).merge_into(&mut entries);
        }
        Entry::new(backend.name(), Yaml::Map(entries))
    }

    pub(super) fn defaults(&self, profiles: &[FirstProfile]) -> Vec<Entry> {
        let (runtime, mut entries) = (self.runtime(), Vec::new());
        if runtime.backend != Backend::Cpu && !self.uses_cards() {
            let why = "no driver reports a card; declare the host's `gpus` to use one";
            entries.push(Entry::new("gpus", Yaml::List(Vec::new())).remark(why));
        }
        let share = self.facts().ram_mib.unwrap_or(0) / 8 / ROUND_MIB * ROUND_MIB;
        let has_cache = self.facts().runtimes.get(&runtime.bin).is_none_or(|facts| facts.build.supports(Key::CacheRam));
        if has_cache && share < USUAL_CACHE_RAM_MIB {
            entries
                .push(Entry::new("cache_ram", Yaml::bare(share)).remark("MiB for idle prompts: an eighth of the RAM"));
        }
        entries.extend(
            self.facts().cpu_limit.map(|cpus| Entry::new("threads", Yaml::bare(cpus)).remark("all that it is allowed")),
        );
        let mut paths = profiles.iter().map(|profile| &profile.model).chain([&runtime.bin]);
        if self.found.manager == Manager::System && paths.any(|path| path.starts_with('~')) {
            let user = Entry::new("user", Yaml::text("root")).remark("since files are in a home folder");
            entries.push(user.under(&["service"]));
        }
        entries
    }

    pub(super) fn profile(&self, profile: &FirstProfile, model_dir: Option<&str>) -> YamlFile {
        let (name, digest) = (&profile.name, self.facts().models.get(&profile.model));
        let relative = model_dir.and_then(|folder| profile.model.strip_prefix(folder)?.strip_prefix('/'));
        let context = Entry::new("ctx_size", Yaml::Bare(tokens(profile.context)));
        let trained = digest.and_then(|digest| digest.trained_context()).filter(|&trained| trained > profile.context);
        let longer = trained.map(|trained| {
            format!("trained for {}; `fleet fit {name} --solve ctx_size` finds the most that fits", tokens(trained))
        });
        let mut entries = vec![
            Entry::new("model", Yaml::text(relative.unwrap_or(&profile.model))),
            Entry::new("port", Yaml::bare(profile.port))
                .remark("on 127.0.0.1; for other machines, add `bind: 0.0.0.0` and `api_key_file`"),
            Entry { remark: longer, ..context },
        ];
        entries.extend(profile.more.iter().cloned());
        let stopped = Entry::new("state", Yaml::text("stopped"))
            .remark("remove this line if `fleet fit` finds room, or write `on-demand` to take turns");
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
        let unserved = "A name that starts with `_` is not served. Rename this file, and run `fleet lock`.";
        YamlFile { heading: vec![unserved.into(), KEYS.into()], entries, ending: Vec::new() }
    }
}

const KEYS: &str = "A key is llama-server's long flag in snake case, such as `parallel` or `cache_type_k`.";

/// The folder that every model lies directly in, if there is one.
pub(super) fn shared_folder(profiles: &[FirstProfile]) -> Option<&str> {
    let mut folders = profiles.iter().map(|profile| profile.model.rsplit_once('/').map(|(folder, _)| folder));
    let first = folders.next()?.filter(|folder| folder.len() > 1)?;
    folders.all(|folder| folder == Some(first)).then_some(first)
}

/// `32k`, where that is exact.
pub fn tokens(count: u64) -> String {
    if count.is_multiple_of(1024) { format!("{}k", count / 1024) } else { count.to_string() }
}
