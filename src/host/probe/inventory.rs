//! Reads this machine's hardware, models and runtimes into an inventory.

use std::fs::File;
use std::io;
use std::path::Path;

use super::gpus;
use super::runtime::Program;
use crate::base::units::MIB;
use crate::config::CardOrder;
use crate::config::facts::{HostFacts, Inventory, RuntimeFacts};
use crate::deploy::RuntimeQuery;
use crate::llama::gguf;
use crate::llama::gguf::Digest;

pub fn hardware(order: CardOrder) -> HostFacts {
    let (ram_mib, gpus) = (Some(total_ram() / MIB), Some(gpus::detect(order)));
    HostFacts { ram_mib, cpu_limit: cpu_limit(), gpus, ..HostFacts::default() }
}

/// A cgroup's quota, which llama-server does not see when it counts its threads.
fn cpu_limit() -> Option<u32> {
    let times = std::fs::read_to_string("/proc/stat").ok()?;
    let online = times.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count();
    Some(std::thread::available_parallelism().ok()?.get()).filter(|allowed| *allowed < online).map(|it| it as u32)
}

/// In bytes. A container's limit counts, when it is lower.
pub fn total_ram() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    system.refresh_memory();
    let limit = system.cgroup_limits().map(|limits| limits.total_memory).filter(|&limit| limit > 0);
    limit.unwrap_or(u64::MAX).min(system.total_memory())
}

/// The same for what a new process could have now.
pub fn available_ram() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    system.refresh_memory();
    let left = system
        .cgroup_limits()
        .filter(|limits| limits.total_memory > 0)
        .map(|limits| limits.total_memory.saturating_sub(limits.rss));
    left.unwrap_or(u64::MAX).min(system.available_memory())
}

/// Reads a model from disk. For a split model, `path` is the first shard, and the others lie beside it.
pub fn read_gguf(path: &Path) -> Result<Digest, gguf::GgufError> {
    gguf::read_with(path, |path| {
        // Opening a named pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file; name the .gguf file itself"));
        }
        File::open(path)
    })
}

/// Reads a model on this machine, unless it is already known or known to be unreadable.
pub fn read_model(inventory: &mut Inventory, name: &str, path: &str) {
    if inventory.facts.models.contains_key(name) || inventory.failures.contains_key(name) {
        return;
    }
    match read_gguf(path.as_ref()) {
        Ok(digest) => drop(inventory.facts.models.insert(name.into(), digest.into())),
        Err(error) => drop(inventory.failures.insert(name.into(), error.to_string())),
    }
}

/// The same for a runtime.
pub fn read_runtime(inventory: &mut Inventory, name: &str, query: &RuntimeQuery, home: &str) {
    if inventory.facts.runtimes.contains_key(name) || inventory.failures.contains_key(name) {
        return;
    }
    match Program::of(query, home).and_then(|(program, found)| Ok(RuntimeFacts { found, ..program.facts()? })) {
        Ok(facts) => drop(inventory.facts.runtimes.insert(name.into(), facts)),
        Err(error) => drop(inventory.failures.insert(name.into(), format!("{error:#}"))),
    }
}
