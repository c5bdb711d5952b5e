//! What an estimate found on its way that an operator should know.

use std::fmt;

use crate::base::units::show_size;
use crate::llama::{Backend, Key, SplitMode};

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    UnknownArchitecture {
        name: String,
    },
    /// The architecture is known to have caches or a graph that are modelled only in outline.
    OutlinedArchitecture {
        name: String,
    },
    OutlinedProjector {
        kind: String,
    },
    OutlinedBackend(Backend),
    /// `row` or `tensor`, which is estimated as if it were `layer`.
    OutlinedSplitMode {
        mode: SplitMode,
    },
    /// Slots are cut to `limit` tokens, and the cache keeps its full size.
    ContextCapped {
        asked: u64,
        limit: u64,
    },
    /// No tensor is left for this rule, because none has such a name or earlier rules take them all.
    OverrideMatchesNothing {
        key: Key,
        rule: String,
    },
    /// Prefill copies weights from RAM to this card, the largest being of this size.
    StagesWeights {
        gpu: usize,
        bytes: u64,
    },
    /// Inputs and transfers between cards have four buffers each.
    Pipelined,
    /// The prompt cache is limited only by the context.
    UnlimitedPromptCache,
    /// The figures are those that `lock --measure` read from this very configuration.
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

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownArchitecture { name } => write!(f, "the architecture `{name}` is unknown"),
            Self::OutlinedArchitecture { name } => write!(f, "parts of the architecture `{name}` are not modelled"),
            Self::OutlinedProjector { kind } => write!(f, "the largest input of a `{kind}` projector is not known"),
            Self::OutlinedBackend(backend) => write!(f, "{} is estimated as if it were CUDA", backend.name()),
            Self::OutlinedSplitMode { mode } => {
                write!(f, "`split_mode: {}` is estimated as if it were `layer`", mode.name())
            }
            Self::ContextCapped { asked, limit } => {
                write!(f, "each slot is cut to the trained context of {limit} tokens, but takes memory for {asked}")
            }
            Self::OverrideMatchesNothing { rule, .. } => write!(f, "the override `{rule}` moves no tensor"),
            Self::StagesWeights { bytes, .. } => {
                let size = show_size(*bytes);
                write!(
                    f,
                    "prefill copies weights from RAM to the first card, whose compute buffer holds up to {size} at a time"
                )
            }
            Self::Measured => write!(f, "this configuration was measured on its host, by `fleet lock --measure`"),
            Self::Pipelined => write!(f, "the cards work as a pipeline, with four copies of each mask and transfer"),
            Self::UnlimitedPromptCache => {
                write!(f, "the prompt cache has no limit; it is counted as one whole context")
            }
        }?;
        if self.is_doubt() { write!(f, ", so the estimate is a guess with a wide margin") } else { Ok(()) }
    }
}
