//! What a model's header does not say about it, by architecture. See each one's file in llama.cpp's `src/models/`.
//!
//! The kind of each layer is told from its tensors, so most architectures need nothing but their name here.

use super::Confidence::{self, Guessed, Measured, Modelled};

#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    /// Separated by spaces.
    names: &'static str,
    pub confidence: Confidence,
    pub windows: Windows,
    /// Used when the header gives no `attention.sliding_window`.
    pub default_window: u64,
    /// The header's window only says whether there is one, and the size is always the default.
    pub has_fixed_window: bool,
    /// False for encoders and diffusion models, which attend within one batch.
    pub has_cache: bool,
    /// The layers from this one on read an earlier layer's cache.
    pub first_shared_layer: Option<usize>,
    /// Recurrent state is kept for each drafted token (`llm_arch_supports_rs_rollback`).
    pub rolls_back: bool,
    /// False where positions are embedded, or left to recurrent layers.
    pub has_rope: bool,
    /// Builds have been able to draft with its prediction layers since before they could skip them.
    pub has_early_mtp: bool,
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
    pub const UNKNOWN: Self = plain(Guessed, "");

    pub fn find(name: &str) -> Option<Self> {
        let has_name = |entry: &&Self| entry.names.contains(name) && entry.names.split(' ').any(|known| known == name);
        ARCHITECTURES.iter().find(has_name).copied()
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        ARCHITECTURES.iter().flat_map(|entry| entry.names.split(' '))
    }

    const fn windows(self, windows: Windows) -> Self {
        Self { windows, ..self }
    }

    const fn default_window(self, default_window: u64) -> Self {
        Self { default_window, ..self }
    }

    const fn fixed_window(self) -> Self {
        Self { has_fixed_window: true, ..self }
    }

    const fn no_cache(self) -> Self {
        Self { has_cache: false, ..self }
    }

    const fn shared_from(self, layer: usize) -> Self {
        Self { first_shared_layer: Some(layer), ..self }
    }

    const fn no_rope(self) -> Self {
        Self { has_rope: false, ..self }
    }

    const fn early_mtp(self) -> Self {
        Self { has_early_mtp: true, ..self }
    }

    const fn rolls_back(self) -> Self {
        Self { rolls_back: true, ..self }
    }
}

const fn plain(confidence: Confidence, names: &'static str) -> Architecture {
    Architecture {
        names,
        confidence,
        windows: Windows::None,
        default_window: 0,
        has_fixed_window: false,
        has_cache: true,
        first_shared_layer: None,
        rolls_back: false,
        has_rope: true,
        has_early_mtp: false,
    }
}

/// `Measured` needs runs in `tests/data/runs`. `Guessed` marks caches or graphs with parts that are not modelled.
const ARCHITECTURES: &[Architecture] = &[
    plain(Measured, "llama qwen2 qwen3 qwen3moe qwen3next qwen3vl deepseek2 glm4moe phi3 falcon-h1 mamba2 eagle3"),
    plain(Measured, "qwen35 qwen35moe").rolls_back().early_mtp(),
    plain(Measured, "kimi-k3 nemotron_h_moe").rolls_back().no_rope(),
    plain(Measured, "granitehybrid").no_rope(),
    plain(Measured, "lfm2").windows(Windows::All).rolls_back(),
    plain(Measured, "gemma2").windows(Windows::ButLastOf(2)).default_window(4096),
    plain(Measured, "gemma3").windows(Windows::ButLastOf(6)),
    plain(Measured, "gpt-oss").windows(Windows::ButLastOf(2)),
    plain(Measured, "cohere2 olmo2").windows(Windows::ButLastOf(4)),
    plain(Measured, "gemma4 dflash").windows(Windows::Listed),
    plain(Measured, "bert").no_cache().no_rope(),
    plain(Measured, "nomic-bert").no_cache(),
    // Dense transformers.
    plain(Modelled, "apertus arcee baichuan bitnet chameleon chatglm codeshell command-r deci ernie4_5 exaone falcon"),
    plain(Modelled, "gemma glm4 gptneox granite hunyuan-dense hunyuan_vl internlm2 jais2 maincoder minicpm minicpm3"),
    plain(Modelled, "mistral3 nemotron olmo openelm orion paddleocr pangu-embedded phi2 plamo plm qwen qwen2vl"),
    plain(Modelled, "seed_oss smollm3 stablelm starcoder2 xverse"),
    plain(Modelled, "bloom gpt2 jais mpt refact starcoder").no_rope(),
    // Mixtures of experts.
    plain(Modelled, "arctic bailingmoe bailingmoe2 dbrx deepseek dots1 ernie4_5-moe granitemoe grok hunyuan-moe hy_v3"),
    plain(Modelled, "minimax-m2 mistral4 olmoe phimoe qwen2moe qwen3vlmoe"),
    // Recurrent and hybrid.
    plain(Modelled, "mamba plamo2"),
    plain(Modelled, "jamba kimi-linear").no_rope(),
    plain(Modelled, "bailingmoe3").rolls_back(),
    plain(Modelled, "nemotron_h").rolls_back().no_rope(),
    plain(Modelled, "lfm2moe").windows(Windows::All).rolls_back(),
    // Sliding windows.
    plain(Modelled, "afmoe exaone-moe exaone4 mellum muse-glimmer").windows(Windows::ButLastOf(4)),
    plain(Modelled, "plamo3").windows(Windows::ButLastOf(8)),
    plain(Modelled, "llama4").windows(Windows::ButLastOf(4)).default_window(8192).fixed_window(),
    plain(Modelled, "cohere2moe").windows(Windows::ButFirstOf(4)).early_mtp(),
    plain(Modelled, "laguna smallthinker").windows(Windows::ButFirstOf(4)),
    plain(Modelled, "granite_swa maion-coder maple mimo2 spark2_5").windows(Windows::Listed),
    plain(Modelled, "step35").windows(Windows::Listed).early_mtp(),
    // Encoders and diffusion.
    plain(Modelled, "eurobert jina-bert-v2 jina-bert-v3 llama-embed neo-bert nomic-bert-moe").no_cache(),
    plain(Modelled, "dream gemma-embedding llada llada-moe modern-bert rnd1").no_cache(),
    // Graphs with parts of their own.
    plain(Guessed, "arwkv7 rwkv6 rwkv6qwen2 rwkv7 minimax-01"),
    plain(Guessed, "gemma3n").windows(Windows::ButLastOf(5)).shared_from(20),
    plain(Guessed, "gemma4-assistant").no_cache(),
    plain(Guessed, "ricursive").windows(Windows::ButLastOf(5)),
    plain(Guessed, "limite").windows(Windows::ButLastOf(4)),
    plain(Guessed, "beam domynedge flint kolibri1 muse-spark").windows(Windows::Listed),
    plain(Guessed, "lfm3").windows(Windows::Listed).rolls_back(),
    // Indexed, compressed or looped caches.
    plain(Guessed, "deepseek32 deepseek4 deepseek41 glm-dsa hy_v4 minimax-m3 mistral-large4 nanbeige zaya1"),
    plain(Guessed, "clover_moe glm5-next kimi-k31 qwen4exp").rolls_back(),
    plain(Guessed, "dots3note inkling2 inkling2_loop").windows(Windows::Listed),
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
