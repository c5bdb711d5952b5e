//! A model's trunk and experts apart: how many bits each really takes, and what requantizing would make of it.

use std::str::FromStr;

use super::product;
use crate::llama::{Digest, TensorGroup, TensorType};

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

/// `--retype PART=TYPE`.
#[derive(Clone, Copy)]
pub struct Retype(pub Portion, pub TensorType);

impl FromStr for Retype {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (portion, kind) = text.split_once('=').unwrap_or((text, ""));
        let portion = Portion::ALL.into_iter().find(|known| known.to_string() == portion);
        let portion = portion.ok_or("write `trunk=TYPE` or `experts=TYPE`")?;
        // A file type such as Q4_K_M is a mix, named after its main tensor type.
        let main_type = || TensorType::named(kind.rsplit_once('_')?.0);
        match (TensorType::named(kind), main_type()) {
            (Some(kind), _) => Ok(Self(portion, kind)),
            (None, Some(main)) => Err(format!("`{kind}` is a mix of tensor types; name one, such as `{main}`")),
            (None, None) => Err(format!("`{kind}` is not a tensor type; name one such as q8_0, q6_k, q4_k or iq4_xs")),
        }
    }
}
