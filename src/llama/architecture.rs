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
    /// Something has been held to no run at all. A note says what.
    Guessed,
    /// Held to runs, but not of a real model of this architecture, or not on this build or card.
    Modelled,
    /// Held to runs of a real model of this architecture, on this kind of build, with a measured card.
    Measured,
}

/// How an architecture differs from a plain transformer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModelTrait {
    /// The window's size when the header gives no `attention.sliding_window`.
    DefaultWindow(u64),
    /// The window's size, whatever the header gives other than 0.
    FixedWindow(u64),
    /// The window's size if the header gives any other than 0, and otherwise there is none.
    OverriddenWindow(u64),
    /// Only the model with this many layers has windows.
    WindowsAtDepth(u64),
    /// The layers from this one on read an earlier layer's cache.
    SharesCacheFrom(usize),
    /// Recurrent state is kept for each drafted token (`llm_arch_supports_rs_rollback`).
    RollsBack,
    /// Builds have been able to draft with its prediction layers since before they could skip them.
    EarlyMtp,
    /// An encoder or a diffusion model, which attends within one batch.
    NoCache,
    /// An encoder that is given a cache all the same.
    IgnoresCache,
    /// It loads a copy of its embeddings as a head, though it gives no logits.
    LoadsUnusedHead,
    /// Its head is its embeddings, where they lie.
    HasNoHeadOfItsOwn,
    /// A batch is all text or all images (`llm_arch_supports_mixed_batch`).
    NoMixedBatches,
    /// Layers with a gate on their attention are linear, and keep a state instead of a cache.
    LightningAttention,
    /// If its header does not say which layers have an indexer, a model trained on this much context has few.
    SharesIndexersFrom(u64),
    /// Positions are embedded, or left to recurrent layers.
    NoRope,
    NoFlashAttention,
    /// A bias for each pair of tokens is added to the scores.
    BucketedPositions,
    /// Tokens cannot be moved within its cache (`get_can_shift`).
    NoShift,
    /// See `llm_arch_supports_sm_tensor`.
    NoTensorSplit,
    /// This and the next also hold for any model with latent attention (`llama_init_from_model`).
    NoFp8Cache,
    OneCacheType,
    /// A draft that attends to its target's cache, and has none of its own.
    BorrowsCache,
    /// Even a build that computes logits beside pooled embeddings does not for this one.
    EmbedsWithoutLogits,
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
        ARCHITECTURES.iter().find(has_name).copied().unwrap_or(row(Guessed, "", &[]))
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

/// A test holds each confidence to the runs in `tests/data/runs`.
const ARCHITECTURES: &[Architecture] = &[
    // Dense transformers.
    row(Measured, "llama mistral3 phi3 qwen2 qwen3 qwen3vl seed_oss", &[]),
    row(Modelled, "apertus arcee baichuan chameleon chatglm codeshell command-r deci ernie4_5 exaone falcon", &[]),
    row(Modelled, "gemma glm4 gptneox granite hunyuan-dense hunyuan_vl internlm2 jais2 maincoder", &[]),
    row(Modelled, "minicpm nemotron olmo openelm orion paddleocr pangu-embedded phi2 plamo plm qwen qwen2vl", &[]),
    row(Modelled, "sensenova_u1 smollm3 stablelm starcoder2 talkie xverse", &[]),
    row(Modelled, "cogvlm graniteswitch", &[NoMixedBatches]),
    row(Modelled, "bitnet", &[HasNoHeadOfItsOwn, NoTensorSplit]),
    row(Modelled, "minicpm3", &[NoTensorSplit]),
    row(Modelled, "bloom gpt2 jais refact starcoder", &[NoRope]),
    row(Modelled, "mpt", &[NoRope, NoTensorSplit]),
    // Mixtures of experts.
    row(Measured, "glm4moe qwen3moe", &[]),
    row(Measured, "deepseek2 minimax-m2 mistral4", &[NoTensorSplit]),
    row(Modelled, "arctic bailingmoe bailingmoe2 dbrx deepseek deepseek2-ocr dots1 ernie4_5-moe granitemoe", &[]),
    row(Modelled, "grovemoe hunyuan-moe hy_v3 k2-horizon phimoe qwen2moe qwen3vlmoe", &[]),
    row(Modelled, "grok", &[NoFlashAttention, NoTensorSplit]),
    row(Modelled, "olmoe xing4_0 zaya1", &[NoTensorSplit]),
    // Recurrent and hybrid.
    row(Measured, "qwen3next", &[]),
    row(Measured, "falcon-h1 mamba2", &[NoTensorSplit]),
    row(Measured, "qwen35 qwen35moe", &[RollsBack, EarlyMtp]),
    row(Measured, "kimi-k3 nemotron_h_moe", &[RollsBack, NoRope, NoTensorSplit]),
    row(Measured, "granitehybrid kimi-linear", &[NoRope, NoTensorSplit]),
    row(Measured, "lfm2 lfm2moe", &[RollsBack, EmbedsWithoutLogits]).windows(All),
    row(Modelled, "lfm3", &[RollsBack]).windows(Listed),
    row(Modelled, "arwkv7 rwkv6 rwkv6qwen2 rwkv7", &[]),
    row(Modelled, "mamba plamo2", &[NoTensorSplit]),
    row(Modelled, "jamba", &[NoRope, NoTensorSplit]),
    row(Modelled, "bailingmoe3 clover_moe", &[RollsBack, NoTensorSplit]),
    row(Modelled, "nemotron_h", &[RollsBack, NoRope, NoTensorSplit]),
    row(Modelled, "minimax-01", &[LightningAttention, NoTensorSplit]),
    // Sliding windows.
    row(Measured, "gemma2", &[DefaultWindow(4096)]).windows(ButLastOf(2)),
    row(Measured, "gemma3", &[]).windows(ButLastOf(6)),
    row(Measured, "gemma3n", &[SharesCacheFrom(20), NoTensorSplit]).windows(ButLastOf(5)),
    row(Measured, "gemma4", &[]).windows(Listed),
    row(Measured, "gpt-oss", &[]).windows(ButLastOf(2)),
    row(Measured, "cohere2", &[]).windows(ButLastOf(4)),
    row(Measured, "olmo2", &[NoTensorSplit]).windows(ButLastOf(4)),
    row(Modelled, "afmoe exaone-moe muse-glimmer", &[]).windows(ButLastOf(4)),
    row(Modelled, "exaone4", &[WindowsAtDepth(64), DefaultWindow(4096)]).windows(ButLastOf(4)),
    row(Modelled, "mellum", &[NoTensorSplit]).windows(ButLastOf(4)),
    row(Modelled, "limite", &[NoMixedBatches, NoTensorSplit]).windows(ButLastOf(4)),
    row(Modelled, "ricursive", &[]).windows(ButLastOf(5)),
    row(Modelled, "plamo3", &[]).windows(ButLastOf(8)),
    row(Modelled, "llama4", &[FixedWindow(8192)]).windows(ButLastOf(4)),
    row(Modelled, "cohere2moe", &[EarlyMtp]).windows(ButFirstOf(4)),
    row(Modelled, "laguna", &[NoTensorSplit]).windows(ButFirstOf(4)),
    row(Modelled, "smallthinker", &[OverriddenWindow(4096)]).windows(ButFirstOf(4)),
    row(Modelled, "beam domynedge granite_swa kolibri1 maion-coder maple mimo2", &[]).windows(Listed),
    row(Modelled, "muse-spark spark2_5", &[]).windows(Listed),
    row(Modelled, "flint", &[NoTensorSplit]).windows(Listed),
    row(Modelled, "step35", &[EarlyMtp, NoShift]).windows(Listed),
    row(Modelled, "inkling2 inkling2_loop", &[RollsBack, NoMixedBatches, NoRope, NoTensorSplit]).windows(Listed),
    // Indexed, compressed or looped caches.
    row(Measured, "minimax-m3", &[NoFp8Cache, NoTensorSplit]),
    row(Measured, "glm-dsa", &[SharesIndexersFrom(1 << 20), NoFp8Cache, NoTensorSplit]),
    row(Measured, "glm5-next", &[RollsBack, NoRope, NoFp8Cache]),
    row(Measured, "deepseek4", &[RollsBack, NoMixedBatches, OneCacheType]).windows(All),
    row(Modelled, "deepseek41", &[RollsBack, NoMixedBatches, OneCacheType]).windows(All),
    row(Modelled, "deepseek32 hy_v4 mistral-large4", &[NoFp8Cache, NoTensorSplit]),
    row(Modelled, "dots3note", &[NoFp8Cache, NoTensorSplit]).windows(Listed),
    row(Modelled, "kimi-k31", &[RollsBack, NoRope, NoTensorSplit]),
    row(Modelled, "qwen4exp", &[RollsBack, NoFp8Cache]),
    row(Modelled, "hrm_text nanbeige", &[]),
    row(Modelled, "metis16", &[NoRope]),
    // Encoders and diffusion.
    row(Measured, "bert", &[NoCache, NoRope]),
    row(Measured, "nomic-bert", &[NoCache]),
    row(Measured, "gemma-embedding", &[NoCache, LoadsUnusedHead]).windows(ButLastOf(6)),
    row(Modelled, "gemma-embedding2", &[NoCache]).windows(ButLastOf(6)),
    row(Modelled, "modern-bert", &[NoCache]).windows(ButFirstOf(3)),
    row(Modelled, "dream eurobert jina-bert-v2 jina-bert-v3 llada llada-moe neo-bert nomic-bert-moe rnd1", &[NoCache]),
    row(Modelled, "llama-embed", &[IgnoresCache]),
    row(Modelled, "t5encoder", &[IgnoresCache, NoRope, NoFlashAttention, BucketedPositions]),
    // Drafts.
    row(Measured, "eagle3", &[DraftOnly, EagleDraft]),
    row(Measured, "dflash", &[NoFp8Cache, DraftOnly, BlockDraft]).windows(Listed),
    row(Modelled, "gemma4-assistant", &[DraftOnly, BorrowsCache]).windows(Listed),
    // llama-server does not serve these.
    row(Guessed, "qwen3tts t5", &[NoTensorSplit]),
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
