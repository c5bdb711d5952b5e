//! `split_mode: tensor`. The cards act as one device: each runs the whole graph, on its slice of the large matrices and
//! the caches, and holds all of the rest. See `llama_meta_device_get_split_state` in `src/llama-model.cpp`.

use std::ops::Range;

use super::cache::Caches;
use super::graph::F32;
use super::model::{Layer, Recurrence};
use super::{Buffers, Geometry, Model, Part, Placement, Weight, allocated_bytes, product};
use crate::llama::ModelTrait;

/// Slices are multiples of this many values, or of a quantized block if that is larger.
const GRAIN: u64 = 128;

/// A dimension of `length` values, which can be cut at any multiple of `step`.
#[derive(Clone, Copy)]
struct Seams {
    length: u64,
    step: u64,
}

struct Cutter<'a> {
    shares: &'a [f32],
    /// For each card, what it does not hold of all that has been cut.
    elsewhere: Vec<Buffers>,
}

impl Part {
    /// Turns what was counted for the one device into what each card holds.
    /// `weighted` are the layers whose weights this part counts, and `cached` those whose caches it does.
    pub fn slice(
        &mut self,
        (model, placement): (&Model, &Placement),
        (caches, geometry): (&Caches, Geometry),
        weighted: Range<usize>,
        cached: Range<usize>,
    ) {
        let Some(&device) = placement.sliced_among.first() else { return };
        let mut cutter =
            Cutter { shares: &placement.shares, elsewhere: vec![Buffers::default(); placement.shares.len()] };
        let on_device = |weight: &&Weight| weight.place == device;
        let is_compressed = model.layers[0].weights.has("attn_output_a");
        // A model whose passes share a block cannot be cut.
        let is_whole =
            model.layers.iter().any(|layer| layer.is_repeat) && model.layers.len() as u64 == model.size("block_count");

        for (index, layer) in model.layers.iter().enumerate().filter(|_| !is_whole) {
            let (turn, mixer) = (turn(model, index), mixer_seams(model, layer, placement.shares.len() as u64));
            for weight in
                layer.weights.0.iter().filter(on_device).filter(|_| weighted.contains(&index) && !layer.is_repeat)
            {
                if let Some(seams) = seams(model, layer, weight, mixer) {
                    cutter.cut(allocated_bytes(weight.tensor, device, true), seams, turn, |card| &mut card.weights);
                }
            }
            if cached.contains(&index) && caches.state_place(layer.place) == device {
                let cache = caches
                    .of_layer(index)
                    .filter(|_| !model.is_latent && !model.architecture.has(ModelTrait::BorrowsCache));
                cutter.cut(cache.map_or(0, |cache| cache.bytes()), mixer, turn, |card| &mut card.kv);
                if layer.recurrence.is_some_and(|recurrence| recurrence != Recurrence::ShortConvolution) {
                    cutter.cut(caches.state_bytes(layer, geometry.slots), mixer, turn, |card| &mut card.state);
                }
            }
        }
        let head = model.globals.get("output").filter(on_device).filter(|_| !weighted.is_empty());
        // A head that is a copy of the embeddings goes by their name, and so is not cut.
        if let Some(head) = head.filter(|head| head.tensor.name == "output.weight" && !is_whole && !is_compressed) {
            let bytes = allocated_bytes(head.tensor, device, true);
            cutter.cut(bytes, Seams { length: head.tensor.shape.rows(), step: 1 }, model.trunk_layers, |card| {
                &mut card.weights
            });
        }

        let (whole, mut demand) = (self.buffers[device], self.demands[device]);
        // Each round of summing the cards' partial results has a buffer for the largest, which is before experts are added.
        let rounds = placement.sliced_among.len().next_power_of_two().ilog2();
        let partial = product([F32, model.width, model.size("expert_used_count").max(1), geometry.tokens()]);
        demand.scratch += u64::from(rounds) * partial;
        for (&card, elsewhere) in placement.sliced_among.iter().zip(cutter.elsewhere) {
            self.buffers[card] = Buffers {
                weights: whole.weights.saturating_sub(elsewhere.weights),
                kv: whole.kv - elsewhere.kv,
                state: whole.state - elsewhere.state,
                ..whole
            };
            self.demands[card] = demand;
        }
        self.devices.clone_from(&placement.sliced_among);
    }
}

impl Cutter<'_> {
    /// The card that goes last gets what rounding leaves, and `turn` says which goes first.
    fn cut(&mut self, bytes: u64, seams: Seams, turn: usize, kind: fn(&mut Buffers) -> &mut u64) {
        let (count, length, total) = (self.shares.len(), seams.length.max(1), self.shares.iter().sum::<f32>());
        let (mut sum, mut given) = (0.0, 0);
        for place in 0..count {
            let card = (turn + place) % count;
            sum += self.shares[card];
            let due = (length as f32 * sum / total) as u64;
            let end = if place + 1 == count { length } else { (due - due % seams.step.max(1)).clamp(given, length) };
            let held = u128::from(bytes) * u128::from(end - given) / u128::from(length);
            *kind(&mut self.elsewhere[card]) += bytes - held as u64;
            given = end;
        }
    }
}

/// Layers of one kind take turns at going first.
fn turn(model: &Model, index: usize) -> usize {
    let kind = |layer: &Layer| (layer.recurrence.is_some(), layer.attention.is_some_and(|shape| shape.is_windowed));
    model.layers[..index].iter().filter(|earlier| kind(earlier) == kind(&model.layers[index])).count()
}

fn input_length(matrix: Option<&Weight>) -> u64 {
    matrix.map_or(1, |matrix| matrix.tensor.shape.columns())
}

fn block(matrix: Option<&Weight>) -> u64 {
    matrix.and_then(|matrix| matrix.tensor.kind.block()).map_or(1, |(elements, _)| elements)
}

/// Where a layer's attention or recurrence can be cut. A KV head stays with all of its query heads.
fn mixer_seams(model: &Model, layer: &Layer, cards: u64) -> Seams {
    let output = layer.weights.any(["attn_output", "ssm_out"]);
    match layer.attention {
        _ if layer.weights.has("attn_output_a") => {
            Seams { length: model.size("attention.output_group_count"), step: 1 }
        }
        Some(shape) if model.is_latent => Seams { length: shape.heads, step: 2 },
        Some(shape) => {
            let group = product([shape.heads / shape.kv_heads, shape.head_v]).max(1);
            let grain = block(output).max(group.div_ceil(cards).next_power_of_two().min(GRAIN));
            // The least common multiple, since the grain is a power of two.
            Seams {
                length: input_length(output),
                step: group * (grain >> grain.trailing_zeros().min(group.trailing_zeros())),
            }
        }
        None => {
            let heads_per_key = model.size("ssm.time_step_rank").checked_div(model.size("ssm.group_count"));
            Seams { length: input_length(output) / heads_per_key.unwrap_or(1).max(1), step: block(output).max(GRAIN) }
        }
    }
}

/// Where a weight can be cut, unless every card holds all of it.
fn seams(model: &Model, layer: &Layer, weight: &Weight, mixer: Seams) -> Option<Seams> {
    let along = |down| {
        let down = layer.weights.get(down);
        Some(Seams { length: input_length(down), step: block(down).max(GRAIN) })
    };
    match weight.role {
        "attn_q" | "attn_k" | "attn_v" | "attn_v_exps" | "attn_qkv" | "attn_qkv_gate" | "attn_gate" | "attn_output"
        | "ssm_out" | "ssm_alpha" | "ssm_beta" | "ssm_ba" | "ssm_beta_alpha" | "ssm_conv1d" => Some(mixer),
        "attn_q_b" | "attn_k_b" | "attn_v_b" | "attn_output_a" | "attn_output_b" | "ssm_f_b" | "ssm_g_b" => Some(mixer),
        "ssm_conv1d_q" | "ssm_conv1d_k" | "ssm_conv1d_v" => Some(mixer),
        "ffn_up" | "ffn_gate" | "ffn_down" => along("ffn_down"),
        "ffn_up_exps" | "ffn_gate_exps" | "ffn_gate_up_exps" | "ffn_down_exps" => along("ffn_down_exps"),
        "ffn_up_exps.bias" | "ffn_gate_exps.bias" => along("ffn_down_exps"),
        "ffn_up_shexp" | "ffn_gate_shexp" | "ffn_down_shexp" if model.is_latent => along("ffn_down_shexp"),
        _ => None,
    }
}
