//! What a host has: the questions that a fleet asks of it, and its answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::gpus::{self, DetectedGpu};
use crate::config::{EnvValue, Fleet, Profile, Runtime};
use crate::gguf::Digest;
use crate::llama::remote::is_remote;
use crate::llama::{Build, FileRole};
use crate::protocol::{InventoryQuery, RuntimeQuery, Site};
use crate::units::MIB;

/// Part of the lock, so a stored format. Paths are as profiles write them, after `model_dir`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostFacts {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ram_mib: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Vec<DetectedGpu>>,
    /// By the binary's path.
    #[serde(default)]
    pub runtimes: BTreeMap<String, RuntimeFacts>,
    #[serde(default)]
    pub models: BTreeMap<String, Arc<Digest>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuntimeFacts {
    /// What `--version` says. It is for people: nothing is decided by it.
    pub version: String,
    /// Of the binary and llama.cpp's libraries, which tells a rebuild that has the same flags.
    pub bytes: u64,
    pub build: Arc<Build>,
}

/// A host's answer to an `InventoryQuery`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub facts: HostFacts,
    /// Why each path that is missing from the facts could not be read.
    pub failures: BTreeMap<String, String>,
}

impl HostFacts {
    /// Takes the model or runtime that other facts have at a path.
    pub fn copy_from(&mut self, other: &HostFacts, path: &str) {
        self.models.extend(other.models.get(path).map(|digest| (path.into(), digest.clone())));
        self.runtimes.extend(other.runtimes.get(path).map(|facts| (path.into(), facts.clone())));
    }

    pub fn of_this_hardware() -> HostFacts {
        HostFacts { ram_mib: Some(total_ram() / MIB), gpus: Some(gpus::detect()), ..HostFacts::default() }
    }
}

/// In bytes. A container's limit counts, when it is lower.
pub fn total_ram() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    system.refresh_memory();
    let limit = system.cgroup_limits().map(|limits| limits.total_memory).filter(|&limit| limit > 0);
    limit.unwrap_or(u64::MAX).min(system.total_memory())
}

pub fn machine_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// The runtimes and models that these profiles of one host use.
pub fn query_for<'a>(
    fleet: &Fleet,
    site: &Site,
    profiles: impl IntoIterator<Item = &'a Profile>,
    known: Option<&HostFacts>,
) -> InventoryQuery {
    let mut query =
        InventoryQuery { site: site.clone(), may_remember: false, models: BTreeMap::new(), runtimes: BTreeMap::new() };
    for profile in profiles {
        let runtime = &profile.runtime;
        query.runtimes.entry(runtime.bin.clone()).or_insert_with(|| runtime_query(fleet, runtime, &profile.env));
        let build = known.and_then(|known| known.runtimes.get(&runtime.bin)).map(|facts| facts.build.as_ref());
        let settings = profile.resolve(build, &[]).effective;
        let models = settings.files().filter(|(_, role, path)| *role == FileRole::Gguf && !is_remote(path));
        query.models.extend(models.map(|(_, _, path)| (path.to_owned(), fleet.host_path(path))));
    }
    query
}

pub fn runtime_query(fleet: &Fleet, runtime: &Runtime, env: &BTreeMap<String, EnvValue>) -> RuntimeQuery {
    let plain = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Text(text) => Some((name.clone(), text.clone())),
        EnvValue::File(_) => None,
    };
    RuntimeQuery {
        bin: fleet.host_path(&runtime.bin),
        backend: runtime.backend.name().into(),
        env: env.iter().filter_map(plain).collect(),
    }
}

impl Inventory {
    /// Takes what could not be read now from earlier facts: a disk that is not mounted changes no model.
    pub fn fall_back_on(&mut self, earlier: &HostFacts) {
        self.failures.keys().for_each(|path| self.facts.copy_from(earlier, path));
    }

    /// Takes what another inventory found at a path, or why it found nothing.
    pub fn copy_from(&mut self, other: &Inventory, path: &str) {
        self.facts.copy_from(&other.facts, path);
        self.failures.extend(other.failures.get(path).map(|cause| (path.into(), cause.clone())));
    }

    /// Reads a model on this machine, unless it is already known or known to be unreadable.
    pub fn read_model(&mut self, name: &str, path: &str) {
        if self.facts.models.contains_key(name) || self.failures.contains_key(name) {
            return;
        }
        match crate::gguf::read(path.as_ref()) {
            Ok(digest) => drop(self.facts.models.insert(name.into(), digest.into())),
            Err(error) => drop(self.failures.insert(name.into(), error.to_string())),
        }
    }

    /// The same for a runtime.
    pub fn read_runtime(&mut self, name: &str, query: &RuntimeQuery, home: &str) {
        if self.facts.runtimes.contains_key(name) || self.failures.contains_key(name) {
            return;
        }
        let (bin, env) = query.on_host(home);
        match super::runtime::ask_binary(bin.as_ref(), &env) {
            Ok(build) => {
                let printed = super::runtime::run(bin.as_ref(), "--version", &env).unwrap_or_default();
                let version =
                    printed.lines().find_map(|line| line.strip_prefix("version: ")).unwrap_or("unknown").into();
                let bytes = super::stamps::of_program(&bin, &env).values().map(|stamp| stamp.size).sum();
                self.facts.runtimes.insert(name.into(), RuntimeFacts { version, bytes, build: build.into() });
            }
            Err(error) => drop(self.failures.insert(name.into(), format!("{error:#}"))),
        }
    }
}
