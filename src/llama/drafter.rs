//! What kind of draft a file is.

use super::{Digest, ModelTrait, SpecType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drafter {
    /// An ordinary model.
    Simple,
    /// Layers for multi-token prediction, in the target's file or in one of their own.
    Mtp,
    Eagle,
    /// The DFlash family, with its own variant.
    Block(SpecType),
}

/// How a tensor's name starts in each variant but the first (`src/models/dflash.cpp`).
const BLOCK_VARIANTS: [(&str, SpecType); 3] =
    [("markov_w1", SpecType::Dspark), ("selector", SpecType::Dflash2), ("lilicorr", SpecType::Lilicorr)];

impl Drafter {
    pub fn of(draft: &Digest) -> Drafter {
        if draft.has_trait(ModelTrait::EagleDraft) {
            Drafter::Eagle
        } else if draft.has_trait(ModelTrait::BlockDraft) {
            let has_tensor = |start: &str| draft.tensors.iter().any(|group| group.name.starts_with(start));
            let variant = BLOCK_VARIANTS.into_iter().find(|(start, _)| has_tensor(start));
            Drafter::Block(variant.map_or(SpecType::Dflash, |(_, variant)| variant))
        } else if draft.nextn_layers() > 0 {
            Drafter::Mtp
        } else {
            Drafter::Simple
        }
    }

    pub fn own_type(self) -> SpecType {
        match self {
            Drafter::Simple => SpecType::Simple,
            Drafter::Mtp => SpecType::Mtp,
            Drafter::Eagle => SpecType::Eagle3,
            Drafter::Block(variant) => variant,
        }
    }

    pub fn runs_as(self, kind: SpecType) -> bool {
        kind == self.own_type()
            || matches!((self, kind), (Drafter::Mtp, SpecType::Simple) | (Drafter::Block(_), SpecType::Dflash))
    }
}
