//! What an estimate found on its way that an operator should know.

use crate::base::show_size;
use crate::llama::{Key, SplitMode};

const GUESS: &str = "so the estimate is a guess with a wide margin";

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Note {
    #[display("the architecture `{name}` is unknown, {GUESS}")]
    UnknownArchitecture { name: String },
    #[display("the largest input of a `{kind}` projector is not known, {GUESS}")]
    OutlinedProjector { kind: String },
    #[display("{name} has its own ways with latent and sparse attention, {GUESS}")]
    OutlinedFork { name: &'static str },
    /// `row`, or one of a fork's own.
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
    /// The server reserves less than a full context needs.
    #[display("as a slot fills, the compute buffer grows to {} beyond the budget", show_size(*bytes))]
    Outgrows { gpu: usize, bytes: u64 },
    #[display("the cards work as a pipeline, with four copies of each mask and transfer")]
    Pipelined,
    #[display("the prompt cache has no limit; it is counted as one whole context")]
    UnlimitedPromptCache,
    #[display("this configuration was measured on its host, by `fleet lock --measure`")]
    Measured,
    #[display("its buffers are as its build sized them, on its host")]
    Probed,
    #[display("its buffers are corrected by what its build said of other settings")]
    Corrected,
}

/// Where an estimate's figures come from, the best last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    Replay,
    CorrectedReplay,
    Probe,
    Measurement,
}

impl Note {
    /// Whether this makes the estimate a guess.
    pub fn is_doubt(&self) -> bool {
        use Note::*;
        matches!(
            self,
            UnknownArchitecture { .. } | OutlinedProjector { .. } | OutlinedFork { .. } | OutlinedSplitMode { .. }
        )
    }

    /// Whether it is a doubt about buffers that a build can size without loading.
    pub fn is_settled_by_probe(&self) -> bool {
        matches!(self, Self::UnknownArchitecture { .. } | Self::OutlinedFork { .. })
    }

    pub fn source(&self) -> Option<Provenance> {
        match self {
            Self::Corrected => Some(Provenance::CorrectedReplay),
            Self::Probed => Some(Provenance::Probe),
            Self::Measured => Some(Provenance::Measurement),
            _ => None,
        }
    }

    /// Whether this is probably not what was meant, rather than an explanation.
    pub fn is_warning(&self) -> bool {
        self.source().is_none() && !matches!(self, Self::StagesWeights { .. } | Self::Pipelined)
    }
}
