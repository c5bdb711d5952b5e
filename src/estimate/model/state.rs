//! What layers keep in place of a cache, or beside it. See `n_embd_r` and `n_embd_s` in `src/llama-hparams.cpp`.

use super::{Layer, Model};
use crate::estimate::graph::F32;
use crate::estimate::product;
use crate::llama::ModelTrait;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recurrence {
    Mamba,
    GatedDeltaNet,
    KimiDelta,
    ShortConvolution,
    Rwkv,
    Lightning,
}

impl Model<'_> {
    pub(super) fn describe_recurrence(&mut self) {
        let has_lightning = self.architecture.has(ModelTrait::LightningAttention);
        for Layer { recurrence, weights, .. } in &mut self.layers {
            *recurrence = weights.0.iter().find_map(|weight| match weight.role {
                "ssm_conv1d_q" => Some(Recurrence::KimiDelta),
                "ssm_conv1d" if weights.has("ssm_d") => Some(Recurrence::Mamba),
                "ssm_conv1d" if weights.has("ssm_out") => Some(Recurrence::GatedDeltaNet),
                "shortconv.conv" => Some(Recurrence::ShortConvolution),
                "time_mix_output" => Some(Recurrence::Rwkv),
                "attn_gate" if has_lightning => Some(Recurrence::Lightning),
                _ => None,
            });
        }
        if let Some(recurrence) = self.layers.iter().find_map(|layer| layer.recurrence) {
            self.state_values = self.count_state_values(recurrence);
        }
    }

    pub(super) fn describe_state(&mut self) {
        for index in 0..self.layers.len() {
            let layer = &self.layers[index];
            let recurrent = layer.recurrence.map_or(0, |_| self.state_values.0 + self.state_values.1);
            self.layers[index].state_bytes = F32 * (recurrent + self.history_values(layer));
        }
    }

    fn count_state_values(&self, recurrence: Recurrence) -> (u64, u64) {
        let heads = self.size("attention.head_count");
        match recurrence {
            Recurrence::Mamba | Recurrence::GatedDeltaNet => {
                let (inner, state) = (self.size("ssm.inner_size"), self.size("ssm.state_size"));
                let channels = inner + 2 * self.size("ssm.group_count") * state;
                (product([self.history, channels]), product([state, inner]))
            }
            Recurrence::KimiDelta => {
                let head = self.size("kda.head_dim");
                (product([3, self.history, heads, head]), product([head, head, heads]))
            }
            Recurrence::ShortConvolution => (product([self.width, self.history]), 0),
            Recurrence::Rwkv => {
                let shifts = self.digest.count("token_shift_count").unwrap_or(2);
                (product([shifts, self.width]), product([self.width, self.size("wkv.head_size")]))
            }
            Recurrence::Lightning => {
                let head = self.digest.count("attention.key_length").or(self.width.checked_div(heads)).unwrap_or(0);
                (0, product([head, head, heads]))
            }
        }
    }

    /// The last few tokens, for convolutions that are not part of a recurrence.
    fn history_values(&self, layer: &Layer) -> u64 {
        let values = layer.weights.0.iter().map(|weight| {
            let (past, channels) = (weight.tensor.shape.columns().saturating_sub(1), weight.tensor.shape.rows());
            match weight.role {
                "attn_k_conv" | "attn_v_conv" | "attn_post_conv" | "ffn_post_conv" => product([past, channels]),
                "ple_conv1d" => product([past, channels, self.size("ple.ngram_size")]),
                // ZAYA convolves its queries and keys twice.
                "ssm_conv1d" if layer.recurrence.is_none() => product([2, past, channels]),
                _ => 0,
            }
        });
        values.sum()
    }
}
