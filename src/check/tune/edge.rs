//! The candidates when the operator names none: each batch size, with as much on the cards as then fits.

use super::lineup::{Proposed, with_room_in_batch};
use crate::check::solve::{Goal, SolvedKey, WhatIf};
use crate::config::edit::Edit;
use crate::config::survey::Server;
use crate::llama::{Key, Value};

/// Prefill gains little beyond the last, and loses much below the first.
const UBATCH_SIZES: [i64; 5] = [256, 512, 1024, 2048, 4096];

/// A batch larger than the prompt would be measured as if it were smaller.
pub fn along_the_edge(subject: &WhatIf, server: &Server, prompt_tokens: u64) -> Vec<Proposed> {
    let mut sizes = Vec::from_iter(server.settings().int(Key::UbatchSize));
    if !subject.is_locked(Key::UbatchSize.name()) {
        sizes.extend(UBATCH_SIZES.into_iter().filter(|&size| size as u64 <= prompt_tokens));
    }
    sizes.sort_unstable();
    sizes.dedup();

    let has_experts = server.model().is_ok_and(|model| model.count("expert_count").is_some_and(|count| count > 1));
    let offload = if has_experts { SolvedKey::NCpuMoe } else { SolvedKey::NGpuLayers };
    let at = |size: i64| {
        let fixed = with_room_in_batch(subject, vec![Edit::set(Key::UbatchSize, Value::Int(size))]);
        if subject.gpus.is_empty() || subject.is_locked(offload.name()) {
            return Proposed { edits: fixed, objection: None };
        }
        let kept_split = Proposed::solved(subject, &fixed, &[offload.into()]);
        let new_split = Proposed::solved(subject, &fixed, &[Goal::from(offload), SolvedKey::TensorSplit.into()]);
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
