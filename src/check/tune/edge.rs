//! Edits to try. When the operator names none: each batch size, with as much on the cards as then fits.

use crate::check::solve::{Goal, SolvedKey, WhatIf};
use crate::config::Edit;
use crate::llama::{Key, Value};

/// Prefill gains little beyond the last, and loses much below the first.
const UBATCH_SIZES: [i64; 5] = [256, 512, 1024, 2048, 4096];

/// Edits that are yet to be judged.
pub struct Proposed {
    pub edits: Vec<Edit>,
    pub objection: Option<String>,
}

impl Proposed {
    pub fn solved(what_if: &WhatIf, fixed: &[Edit], goals: &[Goal]) -> Proposed {
        match (!goals.is_empty()).then(|| what_if.solve(fixed, goals)).transpose() {
            Ok(solution) => {
                let solved = solution.into_iter().flat_map(|solution| solution.edits);
                Proposed { edits: fixed.iter().cloned().chain(solved).collect(), objection: None }
            }
            Err(failure) => Proposed { edits: fixed.into(), objection: Some(failure.to_string()) },
        }
    }
}

/// llama-server lowers `ubatch_size` to `batch_size`, which costs nothing to raise.
pub fn with_room_in_batch(what_if: &WhatIf, mut edits: Vec<Edit>) -> Vec<Edit> {
    let settings = what_if.settings(&edits);
    let sets = |key| edits.iter().any(|edit| edit.replaces(key));
    if sets(Key::UbatchSize)
        && !sets(Key::BatchSize)
        && !what_if.is_locked(Key::BatchSize.name())
        && settings.int(Key::BatchSize) < settings.int(Key::UbatchSize)
    {
        edits.extend(settings.get(Key::UbatchSize).map(|size| Edit::set(Key::BatchSize, size.clone())));
    }
    edits
}

/// A batch larger than the prompt would be measured as if it were smaller.
pub fn along_the_edge(what_if: &WhatIf, prompt_tokens: u64) -> Vec<Proposed> {
    let server = what_if.server;
    let mut sizes = Vec::from_iter(server.settings().int(Key::UbatchSize));
    if !what_if.is_locked(Key::UbatchSize.name()) {
        sizes.extend(UBATCH_SIZES.into_iter().filter(|&size| size as u64 <= prompt_tokens));
    }
    sizes.sort_unstable();
    sizes.dedup();

    let has_experts = server.model().is_ok_and(|model| model.count("expert_count").is_some_and(|count| count > 1));
    let offload = if has_experts { SolvedKey::NCpuMoe } else { SolvedKey::NGpuLayers };
    let at = |size: i64| {
        let fixed = with_room_in_batch(what_if, vec![Edit::set(Key::UbatchSize, Value::Int(size))]);
        if what_if.gpus.is_empty() || what_if.is_locked(offload.name()) {
            return Proposed { edits: fixed, objection: None };
        }
        let kept_split = Proposed::solved(what_if, &fixed, &[offload.into()]);
        let new_split = Proposed::solved(what_if, &fixed, &[Goal::from(offload), SolvedKey::TensorSplit.into()]);
        // The split is only touched where that puts more on the cards.
        let gains = new_split.objection.is_none() && placed(&new_split, offload) != placed(&kept_split, offload);
        if gains { new_split } else { kept_split }
    };
    let mut proposed: Vec<Proposed> = sizes.iter().copied().map(at).collect();
    // The smallest batch is only worth its slow prefill if it makes room for more layers.
    if let [smallest, next, ..] = proposed.as_slice()
        && sizes[0] == UBATCH_SIZES[0]
        && placed(smallest, offload).is_some()
        && placed(smallest, offload) == placed(next, offload)
    {
        proposed.remove(0);
    }
    proposed
}

fn placed(proposed: &Proposed, offload: SolvedKey) -> Option<&Edit> {
    proposed.edits.iter().find(|edit| edit.key == offload.name())
}
