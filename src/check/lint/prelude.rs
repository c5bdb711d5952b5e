//! What most rules need, and the questions that several of them ask of a server.

pub(super) use super::report::Sink;
pub(super) use super::rule::Check;
pub(super) use super::{Rule, Severity};
pub(super) use crate::base::text::closest;
pub(super) use crate::config::facts::Blocker;
pub(super) use crate::config::survey::{Server, Survey};
pub(super) use crate::config::{Allowance, EnvValue, Fault, Origin, Span};
pub(super) use crate::estimate::{Estimate, Model, Note};
pub(super) use crate::llama::argv::Meaning;
pub(super) use crate::llama::gguf::{Digest, TensorGroup};
use crate::llama::parse_bool;
pub(super) use crate::llama::{
    Backend, Build, CacheType, Drafter, FlashAttn, Key, ModelTrait, ReleaseTrait, SpecType, SplitMode, Value,
};

/// One KV cache of a server: the model's, or its draft's.
#[derive(Clone, Copy)]
pub(super) struct Cache {
    pub k: Key,
    pub v: Key,
    /// The setting that names the file whose layers it serves.
    pub file: Key,
    pub layers: Key,
}

impl Server<'_> {
    pub(super) fn known_build(&self) -> Result<&Build, Blocker> {
        self.build.as_deref().map_err(Blocker::clone)
    }

    pub(super) fn known_estimate(&self) -> Result<&Estimate, Blocker> {
        self.estimate.as_ref().map_err(Blocker::clone)
    }

    pub(super) fn card_count(&self) -> Result<usize, Blocker> {
        self.gpus.as_ref().map(Vec::len).map_err(Blocker::clone)
    }

    /// Whether it was given any card. The cards themselves need not be known.
    pub(super) fn has_cards(&self) -> bool {
        self.profile.runtime.backend != Backend::Cpu && self.profile.gpus.as_ref().is_none_or(|gpus| !gpus.is_empty())
    }

    /// Whether the profile sets this, rather than leaving it to a default.
    pub(super) fn sets(&self, key: Key) -> bool {
        self.resolved.origins.contains_key(&key)
    }

    /// Where a flag that has no key is given: in `extra_args` by any of these spellings, or by the first one's variable.
    pub(super) fn passes(&self, spellings: &[&str]) -> Option<&Span> {
        let argument = self.resolved.arguments.iter().find(|argument| spellings.contains(&argument.flag.as_str()));
        let variable = format!("LLAMA_ARG_{}", spellings[0].trim_start_matches('-').to_uppercase().replace('-', "_"));
        let is_on = |value: &EnvValue| !matches!(value, EnvValue::Text(text) if text.is_empty() || parse_bool(text) == Some(false));
        (argument.map(|argument| self.profile.place_of_item("extra_args", argument.words.start))).or(self
            .profile
            .env
            .get(&variable)
            .is_some_and(is_on)
            .then(|| self.profile.place_of_variable(&variable)))
    }

    /// Whether the runtime has a GPU kernel for flash attention over this pair of types.
    pub(super) fn has_kernel_for(&self, k: &str, v: &str) -> bool {
        let locked = self.build.as_deref().ok().and_then(|build| build.features.flash_attn_pairs.as_ref());
        locked.unwrap_or(&self.profile.runtime.flash_attn_pairs).covers(k, v)
    }

    pub(super) fn caches(&self) -> impl Iterator<Item = Cache> + use<> {
        let model = Cache { k: Key::CacheTypeK, v: Key::CacheTypeV, file: Key::Model, layers: Key::NGpuLayers };
        let draft = Cache { k: Key::DraftCacheTypeK, v: Key::DraftCacheTypeV, ..model };
        let draft = match self.settings().has(Key::DraftModel) {
            true => Some(Cache { file: Key::DraftModel, layers: Key::DraftNGpuLayers, ..draft }),
            false => self.settings().drafts_with(SpecType::Mtp).then_some(draft),
        };
        std::iter::once(model).chain(draft)
    }

    pub(super) fn file_of(&self, cache: Cache) -> Result<&Digest, Blocker> {
        self.digest(cache.file)?.map_or_else(|| self.model(), Ok)
    }

    /// `None` for a name that is neither llama.cpp's nor declared on the runtime.
    pub(super) fn cache_type(&self, key: Key) -> Option<CacheType> {
        CacheType::find(self.settings().text(key).unwrap_or(CacheType::DEFAULT), &self.profile.runtime.cache_types)
    }

    pub(super) fn is_on_cards(&self, cache: Cache) -> bool {
        self.has_cards() && self.settings().int(cache.layers) != Some(0) && !self.settings().is_off(Key::KvOffload)
    }

    /// Whether flash attention over this cache is asked of ggml's CUDA kernels.
    pub(super) fn uses_cuda_attention(&self, cache: Cache) -> bool {
        self.profile.runtime.backend.is_cuda_like()
            && self.is_on_cards(cache)
            && self.settings().flash_attn() != FlashAttn::Off
    }
}
