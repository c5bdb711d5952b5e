//! What an estimate found on its way that an operator should know.

use crate::base::show_size;
use crate::llama::{Backend, Key, SplitMode};

const GUESS: &str = "so the estimate is a guess with a wide margin";

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Note {
    #[display("the architecture `{name}` is unknown, {GUESS}")]
    UnknownArchitecture { name: String },
    /// The architecture is known to have caches or a graph that are modelled only in outline.
    #[display("parts of the architecture `{name}` are not modelled, {GUESS}")]
    OutlinedArchitecture { name: String },
    #[display("the largest input of a `{kind}` projector is not known, {GUESS}")]
    OutlinedProjector { kind: String },
    #[display("{} is estimated as if it were CUDA, {GUESS}", _0.name())]
    OutlinedBackend(Backend),
    /// `row` or `tensor`.
    #[display("`split_mode: {}` is estimated as if it were `layer`, {GUESS}", mode.name())]
    OutlinedSplitMode { mode: SplitMode },
    #[display("each slot is cut to the trained context of {limit} tokens, but takes memory for {asked}")]
    ContextCapped { asked: u64, limit: u64 },
    /// No tensor has such a name, or earlier rules take them all.
    #[display("the override `{rule}` moves no tensor")]
    OverrideMatchesNothing { key: Key, rule: String },
    /// `bytes` is the size of the largest weight.
    #[display(
        "prefill copies weights from RAM to the first card, whose compute buffer holds up to {} at a time",
        show_size(*bytes)
    )]
    StagesWeights { gpu: usize, bytes: u64 },
    #[display("the cards work as a pipeline, with four copies of each mask and transfer")]
    Pipelined,
    #[display("the prompt cache has no limit; it is counted as one whole context")]
    UnlimitedPromptCache,
    #[display("this configuration was measured on its host, by `fleet lock --measure`")]
    Measured,
}

impl Note {
    /// Whether this makes the estimate a guess.
    pub fn is_doubt(&self) -> bool {
        use Note::*;
        matches!(
            self,
            UnknownArchitecture { .. }
                | OutlinedArchitecture { .. }
                | OutlinedProjector { .. }
                | OutlinedBackend(_)
                | OutlinedSplitMode { .. }
        )
    }

    /// Whether this is probably not what was meant, rather than an explanation.
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::StagesWeights { .. } | Self::Pipelined | Self::Measured)
    }
}
