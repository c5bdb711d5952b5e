//! What a model's header does not say about it, by architecture. See each one's file in llama.cpp's `src/models/`.
//!
//! The kind of each layer is told from its tensors, so most architectures need nothing but their name here.

use self::Confidence::{Guessed, Measured, Modelled};
use self::ModelTrait::*;
use self::Windows::{All, ButFirstOf, ButLastOf, Listed};

#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    /// Separated by spaces.
    names: &'static str,
    pub confidence: Confidence,
    pub windows: Windows,
    pub traits: &'static [ModelTrait],
}

/// How far an estimate can be trusted, which decides its margin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display, serde::Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// Something is known only in outline. A note says what.
    Guessed,
    /// From llama.cpp's source, but this architecture, build or card has not been measured.
    Modelled,
    /// Checked against real runs of this architecture, on this kind of build, with a measured card.
    Measured,
}

/// How an architecture differs from a plain transformer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModelTrait {
    /// Its graph has not been read at all.
    Unknown,
    /// The window's size when the header gives no `attention.sliding_window`.
    DefaultWindow(u64),
    /// The window's size, whatever the header gives other than 0.
    FixedWindow(u64),
    /// The layers from this one on read an earlier layer's cache.
    SharesCacheFrom(usize),
    /// Recurrent state is kept for each drafted token (`llm_arch_supports_rs_rollback`).
    RollsBack,
    /// Builds have been able to draft with its prediction layers since before they could skip them.
    EarlyMtp,
    /// An encoder or a diffusion model, which attends within one batch.
    NoCache,
    /// Positions are embedded, or left to recurrent layers.
    NoRope,
    NoFlashAttention,
    /// Tokens cannot be moved within its cache (`get_can_shift`).
    NoShift,
    /// See `llm_arch_supports_sm_tensor`.
    NoTensorSplit,
    /// This and the next also hold for any model with latent attention (`llama_init_from_model`).
    NoFp8Cache,
    OneCacheType,
    /// It cannot be served alone.
    DraftOnly,
    EagleDraft,
    /// The DFlash family, which drafts a block of tokens at once.
    BlockDraft,
}

/// Which layers attend to a sliding window. The window's key alone means nothing: many architectures ignore it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Windows {
    None,
    /// All but the last of each group of this many, unless `attention.sliding_window_pattern` says otherwise.
    ButLastOf(u64),
    ButFirstOf(u64),
    /// Those that `attention.sliding_window_pattern` lists.
    Listed,
    All,
}

impl Architecture {
    pub fn named(name: &str) -> Self {
        let has_name = |entry: &&Self| entry.names.contains(name) && entry.names.split(' ').any(|known| known == name);
        ARCHITECTURES.iter().find(has_name).copied().unwrap_or(row(Guessed, "", &[Unknown]))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        ARCHITECTURES.iter().flat_map(|entry| entry.names.split(' '))
    }

    pub fn has(&self, wanted: ModelTrait) -> bool {
        self.traits.contains(&wanted)
    }

    const fn windows(self, windows: Windows) -> Self {
        Self { windows, ..self }
    }
}

const fn row(confidence: Confidence, names: &'static str, traits: &'static [ModelTrait]) -> Architecture {
    Architecture { names, confidence, windows: Windows::None, traits }
}

/// `Measured` needs runs in `tests/data/runs`. `Guessed` marks caches or graphs with parts that are not modelled.
const ARCHITECTURES: &[Architecture] = &[
    row(Measured, "glm4moe llama phi3 qwen2 qwen3 qwen3moe qwen3next qwen3vl", &[]),
    row(Measured, "deepseek2 falcon-h1 mamba2", &[NoTensorSplit]),
    row(Measured, "eagle3", &[DraftOnly, EagleDraft]),
    row(Measured, "qwen35 qwen35moe", &[RollsBack, EarlyMtp]),
    row(Measured, "kimi-k3 nemotron_h_moe", &[RollsBack, NoRope, NoTensorSplit]),
    row(Measured, "granitehybrid", &[NoRope, NoTensorSplit]),
    row(Measured, "lfm2", &[RollsBack]).windows(All),
    row(Measured, "gemma2", &[DefaultWindow(4096)]).windows(ButLastOf(2)),
    row(Measured, "gemma3", &[]).windows(ButLastOf(6)),
    row(Measured, "gpt-oss", &[]).windows(ButLastOf(2)),
    row(Measured, "cohere2", &[]).windows(ButLastOf(4)),
    row(Measured, "olmo2", &[NoTensorSplit]).windows(ButLastOf(4)),
    row(Measured, "gemma4", &[]).windows(Listed),
    row(Measured, "dflash", &[NoFp8Cache, DraftOnly, BlockDraft]).windows(Listed),
    row(Measured, "bert", &[NoCache, NoRope]),
    row(Measured, "nomic-bert", &[NoCache]),
    // Dense transformers.
    row(Modelled, "apertus arcee baichuan chameleon chatglm codeshell command-r deci ernie4_5 exaone falcon", &[]),
    row(Modelled, "gemma glm4 gptneox granite hunyuan-dense hunyuan_vl internlm2 jais2 maincoder minicpm", &[]),
    row(Modelled, "mistral3 nemotron olmo openelm orion paddleocr pangu-embedded phi2 plamo plm qwen qwen2vl", &[]),
    row(Modelled, "seed_oss smollm3 stablelm starcoder2 xverse", &[]),
    row(Modelled, "bitnet minicpm3", &[NoTensorSplit]),
    row(Modelled, "bloom gpt2 jais refact starcoder", &[NoRope]),
    row(Modelled, "mpt", &[NoRope, NoTensorSplit]),
    // Mixtures of experts.
    row(Modelled, "arctic bailingmoe bailingmoe2 dbrx deepseek dots1 ernie4_5-moe granitemoe hunyuan-moe hy_v3", &[]),
    row(Modelled, "phimoe qwen2moe qwen3vlmoe", &[]),
    row(Modelled, "grok", &[NoFlashAttention, NoTensorSplit]),
    row(Modelled, "minimax-m2 mistral4 olmoe", &[NoTensorSplit]),
    // Recurrent and hybrid.
    row(Modelled, "mamba plamo2", &[NoTensorSplit]),
    row(Modelled, "jamba kimi-linear", &[NoRope, NoTensorSplit]),
    row(Modelled, "bailingmoe3", &[RollsBack, NoTensorSplit]),
    row(Modelled, "nemotron_h", &[RollsBack, NoRope, NoTensorSplit]),
    row(Modelled, "lfm2moe", &[RollsBack]).windows(All),
    // Sliding windows.
    row(Modelled, "afmoe exaone-moe exaone4 muse-glimmer", &[]).windows(ButLastOf(4)),
    row(Modelled, "mellum", &[NoTensorSplit]).windows(ButLastOf(4)),
    row(Modelled, "plamo3", &[]).windows(ButLastOf(8)),
    row(Modelled, "llama4", &[FixedWindow(8192)]).windows(ButLastOf(4)),
    row(Modelled, "cohere2moe", &[EarlyMtp]).windows(ButFirstOf(4)),
    row(Modelled, "laguna", &[NoTensorSplit]).windows(ButFirstOf(4)),
    row(Modelled, "smallthinker", &[]).windows(ButFirstOf(4)),
    row(Modelled, "granite_swa maion-coder maple mimo2 spark2_5", &[]).windows(Listed),
    row(Modelled, "step35", &[EarlyMtp, NoShift]).windows(Listed),
    // Encoders and diffusion.
    row(Modelled, "dream eurobert gemma-embedding jina-bert-v2 jina-bert-v3 llada llada-moe llama-embed", &[NoCache]),
    row(Modelled, "modern-bert neo-bert nomic-bert-moe rnd1", &[NoCache]),
    // Graphs with parts of their own.
    row(Guessed, "arwkv7 rwkv6 rwkv6qwen2 rwkv7", &[]),
    row(Guessed, "minimax-01", &[NoTensorSplit]),
    row(Guessed, "gemma3n", &[SharesCacheFrom(20), NoTensorSplit]).windows(ButLastOf(5)),
    row(Guessed, "gemma4-assistant", &[NoCache, DraftOnly]),
    row(Guessed, "ricursive", &[]).windows(ButLastOf(5)),
    row(Guessed, "limite", &[NoTensorSplit]).windows(ButLastOf(4)),
    row(Guessed, "beam domynedge kolibri1 muse-spark", &[]).windows(Listed),
    row(Guessed, "flint", &[NoTensorSplit]).windows(Listed),
    row(Guessed, "lfm3", &[RollsBack]).windows(Listed),
    // Indexed, compressed or looped caches.
    row(Guessed, "deepseek32 glm-dsa hy_v4 minimax-m3 mistral-large4", &[NoFp8Cache, NoTensorSplit]),
    row(Guessed, "deepseek4 deepseek41", &[OneCacheType]),
    row(Guessed, "nanbeige", &[]),
    row(Guessed, "zaya1", &[NoTensorSplit]),
    row(Guessed, "clover_moe kimi-k31", &[RollsBack, NoTensorSplit]),
    row(Guessed, "glm5-next qwen4exp", &[RollsBack, NoFp8Cache]),
    row(Guessed, "dots3note", &[NoFp8Cache, NoTensorSplit]).windows(Listed),
    row(Guessed, "inkling2 inkling2_loop", &[NoTensorSplit]).windows(Listed),
    row(Guessed, "qwen3tts t5 xing4_0", &[Unknown, NoTensorSplit]),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_architecture_has_two_entries() {
        let mut seen = std::collections::HashSet::new();
        for name in Architecture::names() {
            assert!(seen.insert(name), "{name}");
        }
    }
}
