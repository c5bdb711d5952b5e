//! A projector's weights, and its graph for the largest image or sound. See `build_vit` in llama.cpp's `tools/mtmd`.

use super::graph::{F16, F32, Graph, Tensor};
use super::kernels::Kernels;
use super::{Note, Part, Place, Result, Weight, Weights, Workload, named_device, product, sort_weights};
use crate::llama::projector::ImageSize;
use crate::llama::{Digest, FlashAttn, Key, Metadata};

/// Thirty seconds of sound, as Whisper's encoder takes it.
const AUDIO_POSITIONS: u64 = 1500;

pub fn part(workload: &Workload, digest: &Digest, devices: &[Place], notes: &mut Vec<Note>) -> Result<Part> {
    let place = match workload.settings.text(Key::MmprojDevice) {
        _ if workload.settings.is_off(Key::MmprojOffload) => Place::Host,
        Some(name) => named_device(workload, Key::MmprojDevice, name)?,
        None => devices.first().copied().unwrap_or(Place::Host),
    };
    let size = |key: &str| digest.count(key).unwrap_or(0).min(1 << 20);
    let kind = digest.projector_type().unwrap_or("mlp");
    let images = ImageSize::of(kind);
    let patches = images.map(|images| largest_image(workload, images, size));
    if patches.is_none() {
        notes.push(Note::OutlinedProjector { kind: kind.into() });
    }

    let has_vision = digest.metadata.get("has_vision_encoder") == Some(&Metadata::Flag(true));
    let (modality, prefix, positions) = match has_vision {
        true => ("vision", "v.blk.{}.", patches.unwrap_or_else(|| square(size).max(4096))),
        false => ("audio", "a.blk.{}.", AUDIO_POSITIONS),
    };
    let [width, heads, layers] =
        ["embedding_length", "attention.head_count", "block_count"].map(|key| size(&format!("{modality}.{key}")));
    let (_, mut layers) = sort_weights(digest, prefix, layers.min(512) as usize);
    layers.iter_mut().flat_map(|layer| &mut layer.0).for_each(|weight| weight.place = place);

    let mut encoder = Encoder {
        graph: Graph::new(layers.len(), Kernels::of(workload), None, false),
        heads,
        has_flash_attention: workload.settings.flash_attn() != FlashAttn::Off,
        has_rope: matches!(images, Some(ImageSize::Own { .. })),
    };
    let mut hidden = encoder.graph.compute(width, positions, &[]);
    // Attention in windows needs a mask over every pair of patches.
    let mask = (size("vision.n_wa_pattern") > 0).then(|| encoder.graph.input(product([F16, positions, positions])));
    let deep_layers = digest.metadata.get("vision.is_deepstack_layers");
    for (index, layer) in layers.iter().enumerate() {
        hidden = encoder.layer(layer, hidden, mask);
        encoder.graph.run(hidden);
        // These layers' results are projected too, at the end.
        if deep_layers.and_then(|flags| flags.in_layer(index)) == Some(1) {
            encoder.graph.keep(hidden);
        }
    }

    let mut part = Part::new(Vec::from_iter(place.is_gpu().then_some(place)), encoder.graph.demand());
    for tensor in &digest.tensors {
        let weight = Weight { role: &tensor.name, tensor, bias: None, place, is_overridden: false, adapter_rank: 0 };
        (0..tensor.count()).for_each(|_| part.add_weight(&weight, place, workload.backend.is_cuda_like()));
    }
    Ok(part)
}

/// The patches of the largest image.
fn largest_image(workload: &Workload, images: ImageSize, size: impl Fn(&str) -> u64) -> u64 {
    let ImageSize::Own { merge: usual_merge, most_tokens } = images else { return square(size) };
    let merge =
        ["vision.spatial_merge_size", "vision.projector.scale_factor"].map(size).into_iter().find(|&side| side > 0);
    let merge = merge.unwrap_or(usual_merge);
    product([workload.count(Key::ImageMaxTokens).unwrap_or(most_tokens), merge, merge])
}

fn square(size: impl Fn(&str) -> u64) -> u64 {
    size("vision.image_size").checked_div(size("vision.patch_size")).unwrap_or(0).pow(2)
}

struct Encoder {
    graph: Graph,
    heads: u64,
    has_flash_attention: bool,
    has_rope: bool,
}

impl Encoder {
    fn layer(&mut self, weights: &Weights, hidden: Tensor, mask: Option<Tensor>) -> Tensor {
        let normed = self.graph.derive(hidden);
        let attended = self.attention(weights, normed, mask);
        let projected = self.graph.multiply(weights.get("attn_out"), attended);
        let hidden = self.graph.update([projected, hidden]);

        let normed = self.graph.derive(hidden);
        let mut matrices = [weights.get("ffn_up"), weights.get("ffn_down")];
        // Older files have these two names the wrong way round.
        matrices.sort_by_key(|matrix| matrix.is_some_and(|matrix| matrix.tensor.shape.columns() != hidden.width));
        let mut inner = self.graph.multiply(matrices[0], normed);
        if let Some(gate) = weights.get("ffn_gate") {
            let gate = self.graph.multiply(Some(gate), normed);
            inner = self.graph.compute(inner.width, inner.rows, &[gate, inner]);
        }
        let fed = self.graph.multiply(matrices[1], inner);
        self.graph.update([hidden, fed])
    }

    fn attention(&mut self, weights: &Weights, input: Tensor, mask: Option<Tensor>) -> Tensor {
        let (width, rows) = (input.width, input.rows);
        let fused = weights.get("attn_qkv").map(|weight| self.graph.multiply(Some(weight), input));
        let [q, k, v] = ["attn_q", "attn_k", "attn_v"].map(|role| {
            let projected = fused.unwrap_or_else(|| self.graph.multiply(weights.get(role), input));
            if self.has_rope && role != "attn_v" { self.graph.compute(width, rows, &[projected]) } else { projected }
        });
        [q, k, v].into_iter().for_each(|side| self.graph.run(side));
        let attended = if self.has_flash_attention {
            let [k, v] = [k, v].map(|side| self.graph.compute_bytes(product([F16, width, rows]), &[side]));
            self.graph.compute(width, rows, &[q, k, v])
        } else {
            let v = self.graph.compute(width, rows, &[v]);
            let scores = self.graph.compute_bytes(product([F32, self.heads, rows, rows]), &[k, q]);
            let attended = self.graph.compute(width, rows, &[v, scores]);
            self.graph.derive(attended)
        };
        if let Some(mask) = mask {
            self.graph.also_read(mask);
        }
        attended
    }
}
