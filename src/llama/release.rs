//! How builds of llama.cpp differ, beyond the flags that they take.
//!
//! None of these traits has a flag of its own, so each is told by something in `--help` that arrived at about the
//! same time. A release is a set of them and not a date, since a fork takes some changes and not others.

use self::ReleaseTrait::*;
use super::{Build, Key, SpecType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseTrait {
    /// Otherwise the output layer is the last to leave the CPU.
    OffloadsOutputFirst,
    /// No slot exceeds the trained context.
    CapsSlotContext,
    YarnLiftsTheCap,
    /// A server given no `--parallel` opens four slots on one pool, instead of one slot.
    PicksSlots,
    /// Otherwise logits are reserved for every token of a batch.
    LimitsOutputs,
    /// Otherwise flash attention takes its f16 copies of the cache from the scratch pool.
    ReservesFlashAttention,
    RotatesQuantizedCaches,
    /// A pair of cache types that has no kernel is converted for every token, instead of moving to the CPU.
    ConvertsCacheOnGpu,
    /// Rotation matrices, and the hidden states that drafts read, have buffers on the GPU instead of being inputs.
    KeepsInputsOnDevice,
    /// A graph has a second input path, for batches of text and images together.
    MixesBatches,
    /// The inputs of a fused kernel stay allocated until its last operation.
    HoldsFusedInputs,
    /// Otherwise an embedding server also keeps logits for a whole batch, which can be gigabytes of RAM.
    PoolsWithoutLogits,
    PadsEncoderBatches,
    /// Flash attention on one stream also takes a list of each slot's cells.
    ListsCells,
    /// Otherwise they are views, which cannot be overwritten, and the residual sum overwrites its other source.
    OverwritesRecurrentResults,
    GivesBlasAWorkspace,
    /// Otherwise an architecture that can draft with its prediction layers loads them whether it does or not.
    SkipsUnusedPredictionLayers,
    /// Layers that only read another's cache skip the tokens that need no output.
    PrunesSharedLayers,
    /// Gemma 4's input for each layer is a strided view, whose copy is as large as those of all layers.
    StridesLayerInputs,
    AbortsOnBatchBelowSlots,
    /// `--help` still lists `row`, but no back end has it.
    DropsRowSplit,
    AllowsSplitNoneWithoutCards,
    SamplesDraftsOnDevice,
    /// Otherwise a draft's tokens are translated.
    NeedsDraftVocabulary,
    /// Otherwise any draft is taken for an ordinary one.
    NeedsDraftType,
    /// Some kinds of draft are told from their first shard.
    InfersDraftType,
    /// A draft and a projector follow `--device`.
    PartsFollowDevice,
    ServesMetricsAsleep,
    /// `--host` takes a list.
    BindsSeveral,
    /// Otherwise `split_mode: tensor` refuses every quantized cache.
    SplitsQuantizedCaches,
    /// Otherwise `flash_attn: auto` may come to off under a quantized V cache, which stops the server.
    ForcesFlashAttention,
    /// An image that must be computed at once is scaled down to `ubatch_size`. Otherwise it aborts the server.
    CapsImages,
    /// Cards get layers by their size, and experts leave for RAM from the last layers of each card.
    SplitsByBytes,
    /// A windowed layer has a cache for the whole context.
    KeepsWholeWindows,
    NeverPipelines,
    /// Experts in RAM are copied to a card only for a batch that gives each of them 32 tokens.
    OffloadsBusyExperts,
    /// Gate, up and activation are one operation, with one result.
    FusesGateAndUp,
    /// Otherwise flash attention converts an f32 mask.
    MakesNarrowMasks,
}

type Marker = fn(&Build) -> bool;

/// What shows in `--help`, and the traits that came with it.
#[rustfmt::skip]
const CHANGES: &[(Marker, &[ReleaseTrait])] = &[
    (|build| build.flag_for(Key::Parallel).is_some_and(|flag| flag.default.as_deref() == Some("-1")), &[PicksSlots]),
    (|build| build.words(Key::SpecType).iter().any(|word| word == SpecType::Simple.name()), &[NeedsDraftVocabulary]),
    // By b7880.
    (|build| build.supports(Key::Fit), &[OffloadsOutputFirst, CapsSlotContext]),
    // By July 2026.
    (|build| build.supports(Key::CheckpointMinStep), &[
        LimitsOutputs, ReservesFlashAttention, RotatesQuantizedCaches, SamplesDraftsOnDevice, NeedsDraftType,
        AbortsOnBatchBelowSlots, MakesNarrowMasks, SplitsQuantizedCaches,
    ]),
    // By December 2026.
    (|build| build.supports(Key::LoadMode), &[
        YarnLiftsTheCap, KeepsInputsOnDevice, MixesBatches, HoldsFusedInputs, PoolsWithoutLogits, PadsEncoderBatches,
        ListsCells, OverwritesRecurrentResults, GivesBlasAWorkspace, SkipsUnusedPredictionLayers, PrunesSharedLayers,
        StridesLayerInputs, DropsRowSplit,
    ]),
    // Each of these lifts a warning, so one of the newest flags is asked for, and doubt counts as "older".
    (|build| build.supports(Key::MoeCacheMib), &[
        ConvertsCacheOnGpu, AllowsSplitNoneWithoutCards, InfersDraftType, PartsFollowDevice, ServesMetricsAsleep, BindsSeveral,
        ForcesFlashAttention, CapsImages,
    ]),
];

/// A set of traits, with a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release(u64);

impl Release {
    /// With no build, the newest is assumed.
    pub fn of(build: Option<&Build>) -> Self {
        let taken = CHANGES.iter().filter(|(marker, _)| build.is_none_or(marker)).flat_map(|(_, traits)| *traits);
        let (own, lacked) = build.and_then(Build::dialect).map_or((&[][..], &[][..]), |fork| (fork.traits, fork.lacks));
        Self(taken.chain(own).filter(|one| !lacked.contains(one)).fold(0, |bits, &one| bits | 1 << one as u32))
    }

    pub fn has(self, wanted: ReleaseTrait) -> bool {
        self.0 & 1 << wanted as u32 != 0
    }

    /// Whether it has what every build in `tests/data/runs` has.
    pub fn is_measured(self) -> bool {
        self.has(OffloadsOutputFirst) && self.has(LimitsOutputs)
    }
}

impl Build {
    pub fn has_trait(&self, wanted: ReleaseTrait) -> bool {
        Release::of(Some(self)).has(wanted)
    }
}
