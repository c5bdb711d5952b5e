//! What kind of draft a file is.

use crate::llama::gguf::Digest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drafter {
    /// An ordinary model.
    Simple,
    /// One with layers for multi-token prediction.
    Mtp,
    Eagle,
    /// The DFlash family, with the `speculative.type` of its own variant.
    Block(&'static str),
}

pub const BLOCK_TYPES: [&str; 4] = ["draft-dflash", "draft-dflash2", "draft-dspark", "draft-lilicorr"];

impl Drafter {
    /// See `src/models/dflash.cpp` for the variants.
    pub fn of(draft: &Digest) -> Drafter {
        let has_tensor = |part: &str| draft.tensors.iter().any(|group| group.name.starts_with(part));
        match draft.architecture.as_str() {
            "eagle3" => Drafter::Eagle,
            "dflash" if has_tensor("markov_w1") => Drafter::Block("draft-dspark"),
            "dflash" if has_tensor("selector") => Drafter::Block("draft-dflash2"),
            "dflash" if has_tensor("lilicorr") => Drafter::Block("draft-lilicorr"),
            "dflash" => Drafter::Block("draft-dflash"),
            _ if draft.nextn_layers() > 0 => Drafter::Mtp,
            _ => Drafter::Simple,
        }
    }

    pub fn own_type(self) -> &'static str {
        match self {
            Drafter::Simple => "draft-simple",
            Drafter::Mtp => "draft-mtp",
            Drafter::Eagle => "draft-eagle3",
            Drafter::Block(variant) => variant,
        }
    }

    pub fn runs_as(self, kind: &str) -> bool {
        kind == self.own_type()
            || matches!((self, kind), (Drafter::Mtp, "draft-simple") | (Drafter::Block(_), "draft-dflash"))
    }
}
