//! What an estimate is made from, and why one may be impossible.

use super::Card;
use crate::llama::{Backend, Build, CacheType, Digest, Key, Release, ReleaseTrait, Settings};

pub(super) type Result<T, E = EstimateError> = std::result::Result<T, E>;

/// One llama-server process.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    /// What is not set takes the build's default.
    pub settings: &'a Settings,
    /// With none, the newest build is assumed.
    pub build: Option<&'a Build>,
    pub backend: Backend,
    /// A fork's own cache types.
    pub cache_types: &'a [CacheType],
    pub model: &'a Digest,
    pub draft: Option<&'a Digest>,
    pub projector: Option<&'a Digest>,
    pub loras: &'a [&'a Digest],
    /// Further files of the model's tensors.
    pub shards: &'a [&'a Digest],
    /// The cards that the process sees, in its order.
    pub cards: &'a [&'a Card],
    /// Bytes that a fork's own flags take, for each of `cards`.
    pub extra_gpu: &'a [u64],
    pub extra_ram: u64,
}

impl<'a> Workload<'a> {
    /// A model alone, on the newest stock CUDA build.
    pub fn new(settings: &'a Settings, model: &'a Digest, cards: &'a [&'a Card]) -> Self {
        Self {
            settings,
            build: None,
            backend: Backend::Cuda,
            cache_types: &[],
            model,
            draft: None,
            projector: None,
            loras: &[],
            shards: &[],
            cards,
            extra_gpu: &[],
            extra_ram: 0,
        }
    }

    /// A setting, unless it is absent or negative.
    pub(super) fn count(&self, key: Key) -> Option<u64> {
        self.settings.int(key)?.try_into().ok()
    }

    /// A setting, else the build's default for it, else the newest build's, which is given.
    pub(super) fn count_or(&self, key: Key, newest_default: u64) -> u64 {
        let default = || self.build?.default_of(key)?.as_int()?.try_into().ok();
        self.count(key).or_else(default).unwrap_or(newest_default)
    }

    /// Whether a windowed layer's cache holds only its window.
    pub(super) fn has_short_windows(&self) -> bool {
        match self.has_trait(ReleaseTrait::KeepsWholeWindows) {
            true => self.settings.is_on(Key::SwaCompress),
            false => !self.settings.is_on(Key::SwaFull),
        }
    }

    pub(super) fn has_trait(&self, wanted: ReleaseTrait) -> bool {
        Release::of(self.build).has(wanted)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EstimateError {
    #[error("this file is not a model but of type `{role}`; name it under `mmproj`, `lora` or `shards`")]
    NotAModel { role: String },
    #[error("the model's header lacks `{architecture}.{key}`; convert the model again")]
    MissingMetadata { architecture: String, key: &'static str },
    #[error("the model has {0} layers, and llama.cpp takes 1 to 512; download or convert it again")]
    LayerCount(u64),
    #[error("`{name}` is not a cache type; use one of {known}, or declare it under the runtime's `cache_types`")]
    UnknownCacheType { key: Key, name: String, known: String },
    #[error("the override `{rule}` {cause}")]
    BadOverride { key: Key, rule: String, cause: String },
    #[error("`{}` names the device `{name}`, and this server sees {visible}", key.name())]
    UnknownDevice { key: Key, name: String, visible: String },
    #[error("this server sees {0} cards, and llama.cpp can use 15; give it fewer with `gpus`")]
    TooManyCards(usize),
}

impl EstimateError {
    /// The setting at fault, unless it is one of the model files.
    pub fn key(&self) -> Option<Key> {
        match self {
            Self::UnknownCacheType { key, .. } | Self::BadOverride { key, .. } | Self::UnknownDevice { key, .. } => {
                Some(*key)
            }
            _ => None,
        }
    }
}
