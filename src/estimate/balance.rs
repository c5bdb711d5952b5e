//! How ik_llama.cpp places a model: it balances the cards' bytes, not their layers.
//! See `llm_load_tensors` in its `src/llama.cpp`, and the start of `src/llama-load-tensors.cpp`.

use std::ops::Range;

use super::cache::{CacheRequest, Caches};
use super::graph::F32;
use super::model::Layer;
use super::{Geometry, Model, Place, Result, Workload, product};
use crate::llama::Key;

/// The place of each layer, and last of the output. `on_cards` are those that leave the host.
pub fn places(
    workload: &Workload,
    model: &Model,
    on_cards: Range<usize>,
    cards: &[Place],
    shares: &[f32],
) -> Result<Vec<Place>> {
    let geometry = Geometry::new(workload, model);
    let request = CacheRequest {
        layers: 0..model.trunk_layers,
        geometry,
        type_keys: [Key::CacheTypeK, Key::CacheTypeV],
        rollback: 0,
    };
    let caches = Caches::new(workload, model, &request)?;
    let compute =
        model.layers.iter().map(|layer| product([F32, geometry.ubatch, activations(model, layer)])).max().unwrap_or(0);
    let size = |index: usize| match model.layers.get(index) {
        Some(_) if index >= model.trunk_layers => 0,
        Some(layer) => {
            let weights = layer.weights.0.iter().map(|weight| product([weight.tensor.bytes])).sum::<u64>();
            weights + caches.bytes_of_layer(index, layer, geometry.slots)
        }
        None => {
            let head = model.globals.any(["output", "token_embd"]).map_or(0, |head| product([head.tensor.bytes]));
            head + product([F32, model.vocabulary(), geometry.ubatch]).saturating_sub(compute)
        }
    };

    let mut places = vec![Place::Host; model.layers.len() + 1];
    let total = (on_cards.clone().map(size).sum::<u64>() + compute * cards.len() as u64) as f64;
    let (mut left, mut placed, mut share) = (on_cards, 0.0, 0.0);
    for (position, (&card, own)) in cards.iter().zip(shares).enumerate() {
        placed += compute as f64;
        share += f64::from(own / shares.iter().sum::<f32>());
        // A layer that straddles the edge goes where more of it lies.
        while !left.is_empty()
            && (position + 1 == cards.len() || placed + size(left.start) as f64 / 2.0 < share * total)
        {
            places[left.start] = card;
            placed += size(left.start) as f64;
            left.start += 1;
        }
    }
    Ok(places)
}

/// The values for each token that it expects a layer to compute.
fn activations(model: &Model, layer: &Layer) -> u64 {
    let widths = |roles: &[&str]| -> u64 {
        roles
            .iter()
            .filter_map(|role| layer.weights.get(role))
            .map(|weight| product([weight.tensor.shape.rows()]))
            .sum()
    };
    let experts = widths(&["ffn_gate_exps", "ffn_up_exps", "ffn_gate_up_exps", "ffn_down_exps"]);
    product([experts, model.size("expert_used_count")]).max(widths(&["ffn_gate", "ffn_up", "ffn_down"]))
        + 2 * model.width
}

/// For each layer, whether it is one of the `count` whose experts stay in RAM. Each card gives up its last ones.
pub fn host_experts(model: &Model, places: &[Place], cards: &[Place], count: usize) -> Vec<bool> {
    let layers = model.layers.len();
    let mut chosen = vec![false; layers];
    if cards.len() < 2 || count >= layers {
        let with_experts = (0..model.trunk_layers).filter(|&index| model.layers[index].weights.has("ffn_down_exps"));
        with_experts.rev().take(count).for_each(|index| chosen[index] = true);
        return chosen;
    }
    // Each next one comes from the card that is furthest below its share.
    let held = |card: Place| (0..layers).filter(move |&index| places[index] == card);
    let mut given = vec![0; cards.len()];
    for _ in 0..count {
        let owed = |position: usize| (held(cards[position]).count() * count) as i64 - (given[position] * layers) as i64;
        let Some(position) = (0..cards.len()).rev().max_by_key(|&position| owed(position)) else { break };
        held(cards[position]).rev().nth(given[position]).into_iter().for_each(|index| chosen[index] = true);
        given[position] += 1;
    }
    chosen
}
