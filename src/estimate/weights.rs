//! A model's tensors by layer and by role.

use super::Place;
use crate::llama::{Digest, TensorGroup};

#[derive(Clone, Copy)]
pub struct Weight<'a> {
    /// The name without the layer and without `.weight`, such as `attn_q` or `attn_q.bias`.
    pub role: &'a str,
    pub tensor: &'a TensorGroup,
    pub bias: Option<&'a TensorGroup>,
    pub place: Place,
    /// Whether an override chose that place, so that the weight does not move with its layer.
    pub is_overridden: bool,
    /// The summed ranks of the LoRA adapters that change it.
    pub adapter_rank: u64,
}

#[derive(Clone, Default)]
pub struct Weights<'a>(pub Vec<Weight<'a>>);

impl<'a> Weights<'a> {
    pub fn add(&mut self, name: &'a str, tensor: &'a TensorGroup) {
        let role = name.strip_suffix(".weight").unwrap_or(name);
        // Tensors come in order of name, which puts a bias just before its weight.
        let bias =
            self.0.last().filter(|before| before.role.strip_suffix(".bias") == Some(role)).map(|bias| bias.tensor);
        self.0.push(Weight { role, tensor, bias, place: Place::Host, is_overridden: false, adapter_rank: 0 });
    }

    #[inline]
    pub fn get(&self, role: &str) -> Option<&Weight<'a>> {
        self.0.iter().find(|weight| weight.role == role)
    }

    /// The first of these roles that it has.
    pub fn any<const N: usize>(&self, roles: [&str; N]) -> Option<&Weight<'a>> {
        roles.into_iter().find_map(|role| self.get(role))
    }

    pub fn has(&self, role: &str) -> bool {
        self.get(role).is_some()
    }
}

/// The tensors outside any layer, and those of each layer whose names start with `prefix`.
pub fn sort_weights<'a>(digest: &'a Digest, prefix: &str, count: usize) -> (Weights<'a>, Vec<Weights<'a>>) {
    let mut globals = Weights::default();
    let mut layers: Vec<_> = (0..count).map(|_| Weights(Vec::with_capacity(digest.tensors.len().min(32)))).collect();
    for group in &digest.tensors {
        if group.layers.is_empty() {
            globals.add(&group.name, group);
        }
        // An encoder-decoder model has `enc.blk` and `dec.blk`, which share their layers' devices.
        let name = group.name.strip_prefix("enc.").or(group.name.strip_prefix("dec.")).unwrap_or(&group.name);
        let Some(role) = name.strip_prefix(prefix) else { continue };
        for layer in group.layers.iter().take_while(|&layer| layer < count) {
            layers[layer].add(role, group);
        }
    }
    (globals, layers)
}
