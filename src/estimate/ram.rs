//! RAM: what is held from the start, what is mapped, and what grows while serving.

use super::cache::Caches;
use super::{Geometry, Model, Note, Part, Place, RamUse, Workload, product};
use crate::base::MIB;
use crate::llama::Key;

/// The program, its libraries and the tokenizer, from the measured runs' resident sets.
const PROCESS: u64 = 400 * MIB;

/// `mappable` are the parts whose weights come from files that `load_mode` applies to. A projector's are copied.
pub fn at_start(workload: &Workload, mappable: &[&Part], projector: Option<&Part>) -> RamUse {
    let settings = workload.settings;
    let is_mapped = matches!(settings.text(Key::LoadMode), None | Some("auto" | "mmap"));
    let mut ram = RamUse { resident: PROCESS + workload.extra_ram, ..RamUse::default() };
    for part in mappable {
        let host = part.buffers[Place::Host];
        // A GPU's pinned buffers are preferred to repacked ones (`make_cpu_buft_list`).
        let repacks =
            !workload.settings.is_off(Key::Repack) && (part.devices.is_empty() || settings.is_on(Key::NoHost));
        let mapped = if !is_mapped { 0 } else { host.weights - if repacks { part.repackable } else { 0 } };
        ram.mapped += mapped;
        ram.kv += host.kv + host.state;
        ram.resident += host.weights - mapped + host.compute + host.other;
    }
    ram.resident += projector.map_or(0, |part| part.buffers[Place::Host].total());
    ram
}

/// The prompt cache and the checkpoints, when both are full. See `tools/server/server-context.cpp`.
pub fn growth(workload: &Workload, model: &Model, caches: &Caches, geometry: Geometry, notes: &mut Vec<Note>) -> u64 {
    if !model.has_cache() || workload.settings.serves_embeddings() {
        return 0;
    }
    let state = model.state_bytes();
    let prompt_cache = match workload.settings.int(Key::CacheRam) {
        _ if workload.build.is_some_and(|build| !build.supports(Key::CacheRam)) => 0,
        Some(..0) => {
            notes.push(Note::UnlimitedPromptCache);
            let side = caches.side.iter().map(|cache| cache.bytes);
            caches.kv.iter().map(|cache| cache.bytes()).chain(side).sum::<u64>() + product([state, geometry.slots])
        }
        _ => workload.count_or(Key::CacheRam, 8192) * MIB,
    };

    // A checkpoint holds what cannot be rolled back: one slot's state, and its window in each windowed layer.
    let short_caches = caches.kv.iter().filter(|cache| cache.is_windowed && workload.has_short_windows());
    let windows =
        short_caches.map(|cache| cache.bytes() / (cache.cells * caches.streams) * model.window.min(cache.cells));
    let checkpoint = state + windows.sum::<u64>();
    prompt_cache + product([checkpoint, geometry.slots, workload.count_or(Key::CtxCheckpoints, 32)])
}
