//! A model's trunk and experts apart: how many bits each really takes, and what requantizing would make of it.

use super::product;
use crate::llama::gguf::{Digest, TensorGroup, TensorType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Portion {
    /// All that is not a routed expert.
    Trunk,
    Experts,
}

impl Portion {
    pub const ALL: [Self; 2] = [Self::Trunk, Self::Experts];

    pub fn holds(self, tensor: &TensorGroup) -> bool {
        tensor.is_expert() == (self == Self::Experts)
    }
}

/// Gives a portion's matrices the type `kind`, as `llama-quantize --pure` would.
pub fn retype(digest: &mut Digest, portion: Portion, kind: TensorType) {
    for tensor in digest.tensors.iter_mut().filter(|tensor| portion.holds(tensor) && is_quantizable(tensor)) {
        let candidates = [kind, fallback(kind), TensorType::F16];
        if let Some((kind, bytes)) = candidates.into_iter().find_map(|kind| Some((kind, tensor.shape.bytes_as(kind)?)))
        {
            (tensor.kind, tensor.bytes) = (kind, product([bytes]));
        }
    }
}

/// See `tensor_allows_quantization` in `src/llama-quant.cpp`.
fn is_quantizable(tensor: &TensorGroup) -> bool {
    const KEPT: [&str; 7] =
        ["_norm", "ffn_gate_inp", "position_embd", "token_types", "conv", "time_mix_", "per_layer_model_proj"];
    tensor.name.ends_with(".weight") && tensor.shape.rows() > 1 && !KEPT.iter().any(|kept| tensor.name.contains(kept))
}

/// The type for rows that are not whole blocks of 256 (`tensor_type_fallback`).
fn fallback(kind: TensorType) -> TensorType {
    match kind {
        TensorType::Q4_K => TensorType::Q5_0,
        TensorType::Q5_K => TensorType::Q5_1,
        TensorType::Q6_K => TensorType::Q8_0,
        _ => TensorType::IQ4_NL,
    }
}
