//! `fleet inspect`: what a GGUF file holds.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::EventSink;
use super::models::{read_header, read_local, with_hub};
use crate::estimate::{Confidence, Model, Portion};
use crate::llama::{Digest, Identity, is_remote};

#[derive(Serialize)]
pub struct InspectReport {
    pub name: Option<String>,
    pub role: String,
    pub architecture: String,
    pub file_type: Option<&'static str>,
    pub identity: Identity,
    /// None for a projector or an adapter.
    pub shape: Option<ModelShape>,
    pub weights: Vec<WeightsPart>,
    #[serde(skip)]
    pub digest: Digest,
}

#[derive(Serialize)]
pub struct ModelShape {
    /// How well this architecture's memory is known.
    pub confidence: Confidence,
    pub width: u64,
    pub vocabulary: u64,
    pub trained_context: Option<u64>,
    pub layers: usize,
    pub nextn_layers: usize,
    pub attention: Vec<AttentionLayers>,
    pub recurrent_layers: usize,
    pub state_bytes_per_slot: u64,
    pub experts: u64,
    pub experts_used: u64,
    /// In f16, for each token beyond any window.
    pub kv_bytes_per_token: u64,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Heads {
    pub window: Option<u64>,
    pub shares_cache: bool,
    pub heads: u64,
    pub kv_heads: u64,
    pub head_k: u64,
    /// Latent attention caches no V.
    pub head_v: Option<u64>,
}

#[derive(Serialize)]
pub struct AttentionLayers {
    pub layers: usize,
    #[serde(flatten)]
    pub heads: Heads,
    pub kv_bytes_per_token: u64,
}

#[derive(Serialize)]
pub struct WeightsPart {
    pub part: String,
    pub parameters: u64,
    pub bytes: u64,
    pub bits_per_weight: f64,
    /// Each tensor type's share of the parameters, largest first.
    pub types: Vec<TypeShare>,
}

#[derive(Serialize)]
pub struct TypeShare {
    pub name: String,
    pub share: f64,
}

/// `model` is a file, a name on the Hub or a URL. Only its header is read.
pub fn inspect(model: &str, events: &dyn EventSink) -> Result<InspectReport> {
    let digest = match is_remote(model) {
        true => with_hub(events, |hub| read_header(hub, model, events))?,
        false => read_local(model)?,
    };
    let model = Model::new(&digest);
    if let (Err(error), "model") = (&model, digest.role()) {
        events.warning(error.to_string());
    }
    Ok(InspectReport {
        name: digest.name().map(str::to_owned),
        role: digest.role().into(),
        architecture: digest.architecture.clone(),
        file_type: digest.file_type(),
        identity: digest.identity.clone(),
        shape: model.ok().map(|model| shape(&digest, &model)),
        weights: Portion::ALL.into_iter().filter_map(|portion| weights(&digest, portion)).collect(),
        digest,
    })
}

fn shape(digest: &Digest, model: &Model) -> ModelShape {
    let trunk = &model.layers[..model.trunk_layers];
    let mut kinds: BTreeMap<Heads, usize> = BTreeMap::new();
    for attention in trunk.iter().filter_map(|layer| layer.attention) {
        let heads = Heads {
            window: attention.is_windowed.then_some(model.window),
            shares_cache: attention.shares.is_some(),
            heads: attention.heads,
            kv_heads: attention.kv_heads,
            head_k: attention.head_k,
            head_v: (!model.is_latent).then_some(attention.head_v),
        };
        *kinds.entry(heads).or_default() += 1;
    }
    let attention = Vec::from_iter(kinds.into_iter().map(|(heads, layers)| {
        let owners = if heads.shares_cache || !model.has_cache() { 0 } else { layers as u64 };
        let kv_bytes_per_token = 2 * owners * heads.kv_heads * (heads.head_k + heads.head_v.unwrap_or(0));
        AttentionLayers { layers, heads, kv_bytes_per_token }
    }));
    let unwindowed = attention.iter().filter(|kind| kind.heads.window.is_none());
    let recurrent_layers = trunk.iter().filter(|layer| layer.recurrence.is_some()).count();
    ModelShape {
        confidence: model.confidence(),
        width: model.width,
        vocabulary: model.vocabulary(),
        trained_context: digest.trained_context(),
        layers: trunk.len(),
        nextn_layers: model.layers.len() - trunk.len(),
        recurrent_layers,
        state_bytes_per_slot: model.state_bytes(),
        experts: model.size("expert_count"),
        experts_used: model.size("expert_used_count"),
        kv_bytes_per_token: unwindowed.map(|kind| kind.kv_bytes_per_token).sum(),
        attention,
    }
}

fn weights(digest: &Digest, portion: Portion) -> Option<WeightsPart> {
    let mut by_type: BTreeMap<String, u64> = BTreeMap::new();
    let mut bytes: u64 = 0;
    for tensor in digest.tensors.iter().filter(|tensor| portion.holds(tensor)) {
        *by_type.entry(tensor.kind.to_string()).or_default() += tensor.shape.elements() * tensor.count();
        bytes = bytes.saturating_add(tensor.bytes.saturating_mul(tensor.count()));
    }
    let parameters = Some(by_type.values().sum::<u64>()).filter(|&parameters| parameters > 0)?;
    let per_parameter = |amount: f64| (amount / parameters as f64 * 1e4).round() / 1e4;
    let mut types =
        Vec::from_iter(by_type.into_iter().map(|(name, held)| TypeShare { name, share: per_parameter(held as f64) }));
    types.sort_by(|left, right| right.share.total_cmp(&left.share));
    let bits_per_weight = per_parameter(8.0 * bytes as f64);
    Some(WeightsPart { part: portion.to_string(), parameters, bytes, bits_per_weight, types })
}
