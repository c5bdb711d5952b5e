//! The settings whose words decide something, as enums.

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident $word:literal),+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub const NAMES: &[&str] = &[$($word),+];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            pub(super) fn named(word: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|choice| choice.name() == word)
            }
        }
    )+};
}

choices! {
    FlashAttn { On "on", Off "off", Auto "auto" }
    SplitMode { Layer "layer", None "none", Row "row", Tensor "tensor", Attn "attn", Graph "graph" }
    /// A way to draft tokens, as `speculative.type` names it.
    SpecType {
        None "none", Simple "draft-simple", Eagle3 "draft-eagle3", Mtp "draft-mtp",
        Dflash "draft-dflash", Dflash2 "draft-dflash2", Dspark "draft-dspark", Lilicorr "draft-lilicorr",
        NgramSimple "ngram-simple", NgramMapK "ngram-map-k", NgramMapK4v "ngram-map-k4v", NgramMod "ngram-mod",
        NgramCache "ngram-cache"
    }
}

impl SpecType {
    /// Whether it drafts with weights, and not from the text so far.
    pub fn needs_draft(self) -> bool {
        self.is_block() || matches!(self, Self::Simple | Self::Eagle3 | Self::Mtp)
    }

    /// Whether it is of the DFlash family.
    pub fn is_block(self) -> bool {
        matches!(self, Self::Dflash | Self::Dflash2 | Self::Dspark | Self::Lilicorr)
    }
}
