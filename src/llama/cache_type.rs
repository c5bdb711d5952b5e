//! KV cache types: llama.cpp's own, and those that a fork declares.

use serde::{Deserialize, Serialize};

use super::{Backend, TensorType};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CacheType {
    pub name: String,
    pub aliases: Vec<String>,
    /// Elements in one block.
    pub block_size: u64,
    pub block_bytes: u64,
    /// The only head size that the type suits, if it has one.
    pub head_dim: Option<u64>,
    /// The type that other layers get instead.
    pub fallback: Option<String>,
    /// The back ends that can run it; empty for all.
    pub backends: Vec<Backend>,
}

const STOCK: [&str; 10] = ["f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"];

impl CacheType {
    pub const DEFAULT: &str = "f16";
    /// `ggml/src/ggml-cuda/fattn.cu` has no kernel for this one, however it is compiled.
    pub const WITHOUT_KERNEL: &str = "iq4_nl";

    pub fn stock_names() -> impl Iterator<Item = &'static str> {
        STOCK.into_iter()
    }

    /// Finds a type by its name or an alias, among a fork's types first.
    pub fn find(name: &str, fork: &[CacheType]) -> Option<CacheType> {
        if let Some(declared) =
            fork.iter().find(|kind| kind.name == name || kind.aliases.iter().any(|alias| alias == name))
        {
            return Some(declared.clone());
        }
        let (block_size, block_bytes) = TensorType::named(name).filter(|_| STOCK.contains(&name))?.block()?;
        Some(CacheType { name: name.into(), block_size, block_bytes, ..CacheType::default() })
    }

    pub fn is_quantized(&self) -> bool {
        self.block_size > 1
    }
}

/// The pairs of K and V types that a build has a flash-attention kernel for on the GPU. Part of the lock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FlashAttnPairs {
    #[default]
    Stock,
    All,
    /// These, each written `K-V`, besides the stock ones.
    Listed(Vec<String>),
    /// These, and f16 with itself, as which an f32 cache is read too.
    Only(Vec<String>),
}

impl FlashAttnPairs {
    pub fn covers(&self, k: &str, v: &str) -> bool {
        let is_stock = k == v && ["f32", "f16", "bf16", "q8_0", "q4_0", "f8_e4m3"].contains(&k);
        match self {
            FlashAttnPairs::Stock => is_stock,
            FlashAttnPairs::All => ![k, v].contains(&CacheType::WITHOUT_KERNEL),
            FlashAttnPairs::Listed(pairs) => is_stock || pairs.contains(&format!("{k}-{v}")),
            FlashAttnPairs::Only(pairs) => {
                (k == v && ["f32", "f16"].contains(&k)) || pairs.contains(&format!("{k}-{v}"))
            }
        }
    }
}
