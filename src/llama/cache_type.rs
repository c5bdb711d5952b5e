//! KV cache types: llama.cpp's own, and those that a fork declares.

use super::Backend;

#[derive(Clone, Debug, PartialEq)]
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

/// Name, elements in a block, bytes in a block.
const STOCK: &[(&str, u64, u64)] = &[
    ("f32", 1, 4),
    ("f16", 1, 2),
    ("bf16", 1, 2),
    ("f8_e4m3", 1, 1),
    ("q8_0", 32, 34),
    ("q5_1", 32, 24),
    ("q5_0", 32, 22),
    ("q4_1", 32, 20),
    ("q4_0", 32, 18),
    ("iq4_nl", 32, 18),
];

impl CacheType {
    pub const DEFAULT: &str = "f16";
    /// `ggml/src/ggml-cuda/fattn.cu` has no kernel for this one, however it is compiled.
    pub const WITHOUT_KERNEL: &str = "iq4_nl";

    pub fn stock_names() -> impl Iterator<Item = &'static str> {
        STOCK.iter().map(|(name, ..)| *name)
    }

    /// Finds a type by its name or an alias, among a fork's types first.
    pub fn find(name: &str, fork: &[CacheType]) -> Option<CacheType> {
        let declared = fork.iter().find(|kind| kind.name == name || kind.aliases.iter().any(|alias| alias == name));
        declared.cloned().or_else(|| {
            let &(name, block_size, block_bytes) = STOCK.iter().find(|(stock, ..)| *stock == name)?;
            let (aliases, backends) = (Vec::new(), Vec::new());
            Some(CacheType {
                name: name.into(),
                aliases,
                block_size,
                block_bytes,
                head_dim: None,
                fallback: None,
                backends,
            })
        })
    }

    pub fn is_quantized(&self) -> bool {
        self.block_size > 1
    }

    pub fn row_bytes(&self, elements: u64) -> u64 {
        elements.div_ceil(self.block_size) * self.block_bytes
    }
}

/// The pairs of K and V types that a build has a flash-attention kernel for on the GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum FlashAttnPairs {
    #[default]
    Stock,
    All,
    /// These, each written `K-V`, besides the stock ones.
    Listed(Vec<String>),
}

impl FlashAttnPairs {
    pub fn covers(&self, k: &str, v: &str) -> bool {
        let is_stock = k == v && ["f32", "f16", "bf16", "q8_0", "q4_0", "f8_e4m3"].contains(&k);
        match self {
            FlashAttnPairs::Stock => is_stock,
            FlashAttnPairs::All => ![k, v].contains(&CacheType::WITHOUT_KERNEL),
            FlashAttnPairs::Listed(pairs) => is_stock || pairs.contains(&format!("{k}-{v}")),
        }
    }
}
