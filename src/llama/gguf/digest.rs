//! All that is kept of a model. This is a stored format: it is the model's entry in the lock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::header::Header;
use super::quantization::{file_type_name, nominal_bits};
use super::vocabulary::Vocabulary;
use super::{HeaderProblem, Metadata, Result, TensorGroup, tensor};
use crate::llama::{Architecture, ModelTrait};

/// The architecture that every projector gives.
const PROJECTOR: &str = "clip";
/// Stands for the architecture of a file that has tensors and names none.
const SHARD: &str = "shard";

/// Tells one file from another without reading the weights, and is the same on every machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Hash)]
pub struct Identity {
    /// Of all shards together.
    pub bytes: u64,
    pub shards: usize,
    /// XXH3 over every shard's header. It tells of a change and guards against nothing, since the weights are not hashed.
    pub header_hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub identity: Identity,
    pub architecture: String,
    /// A few `general.*` keys, without that prefix.
    pub general: BTreeMap<String, Metadata>,
    /// Every `<architecture>.*` key but long lists and texts, without that prefix.
    pub metadata: BTreeMap<String, Metadata>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vocabulary>,
    pub tensors: Vec<TensorGroup>,
}

const GENERAL_KEYS: [&str; 4] = ["file_type", "name", "size_label", "type"];

impl Digest {
    pub(super) fn new(header: Header, shards: usize) -> Result<Self> {
        let found = header.tensors.len();
        if let Some(promised) = header.integer("split.tensors.count")
            && shards > 1
            && usize::try_from(promised) != Ok(found)
        {
            return Err(HeaderProblem::Damaged(format!("it promises {promised} tensors, and its shards hold {found}")));
        }
        let Header { size, hash, metadata, vocabulary, tensors } = header;
        let architecture = metadata.get("general.architecture").and_then(Metadata::text);
        // Only a model's first file names it.
        let architecture = architecture.or((found > 0 && shards == 1).then_some(SHARD));
        let architecture =
            architecture.ok_or_else(|| HeaderProblem::Damaged("general.architecture is missing".into()))?;
        let under = |prefix: &str| -> BTreeMap<String, Metadata> {
            let strip = |key: &String| Some(key.strip_prefix(prefix)?.strip_prefix('.')?.to_owned());
            metadata.iter().filter_map(|(key, value)| Some((strip(key)?, value.clone()))).collect()
        };
        let mut general = under("general");
        general.retain(|key, _| GENERAL_KEYS.contains(&key.as_str()));
        Ok(Self {
            identity: Identity { bytes: size, shards, header_hash: format!("{:032x}", hash.finish_128()) },
            architecture: architecture.to_owned(),
            general,
            metadata: under(architecture),
            vocabulary: vocabulary.map(|vocabulary| vocabulary.with_settings(&metadata)),
            tensors: tensor::group(&tensors)?,
        })
    }

    /// The value of `<architecture>.<key>`, if it is a whole number that is not negative.
    pub fn count(&self, key: &str) -> Option<u64> {
        self.metadata.get(key)?.integer()?.try_into().ok()
    }

    /// The same for a key that may hold a list, with one value for each layer.
    pub fn count_in_layer(&self, key: &str, layer: usize) -> Option<u64> {
        self.metadata.get(key)?.in_layer(layer)
    }

    pub fn name(&self) -> Option<&str> {
        self.general.get("name")?.text()
    }

    /// What the file is: `model`, `mmproj`, `adapter` or `shard`.
    pub fn role(&self) -> &str {
        let default = match self.architecture.as_str() {
            PROJECTOR => "mmproj",
            SHARD => SHARD,
            _ => "model",
        };
        self.general.get("type").and_then(Metadata::text).unwrap_or(default)
    }

    pub fn has_trait(&self, wanted: ModelTrait) -> bool {
        Architecture::named(&self.architecture).has(wanted)
    }

    /// Multi-head latent attention, whose cache holds K alone.
    pub fn has_latent_attention(&self) -> bool {
        self.count("attention.key_length_mla").is_some_and(|length| length > 0)
    }

    pub fn needs_one_cache_type(&self) -> bool {
        self.has_latent_attention() || self.has_trait(ModelTrait::OneCacheType)
    }

    /// The layers of its target whose input a draft reads.
    pub fn target_layers(&self) -> &[i64] {
        if let Some(Metadata::List(layers)) = self.metadata.get("target_layers") { layers } else { &[] }
    }

    pub fn is_projector(&self) -> bool {
        self.role() == "mmproj" || self.architecture == PROJECTOR
    }

    pub fn projector_type(&self) -> Option<&str> {
        ["projector_type", "vision.projector_type"].iter().find_map(|key| self.metadata.get(*key)?.text())
    }

    pub fn trained_context(&self) -> Option<u64> {
        self.count("context_length").filter(|&tokens| tokens > 0)
    }

    /// The layers for multi-token prediction, which come last.
    pub fn nextn_layers(&self) -> u64 {
        self.count("nextn_predict_layers").unwrap_or(0)
    }

    /// A `llama_pooling_type`: 0 is none, then mean, cls, last and rank.
    pub fn pooling_type(&self) -> Option<u64> {
        self.count("pooling_type")
    }

    /// What turns a pooled text into a reranker's score.
    pub fn has_classifier(&self) -> bool {
        ["cls.weight", "cls.output.weight"].iter().any(|name| self.tensor(name).is_some())
    }

    pub fn mask_token(&self) -> Option<i64> {
        self.vocabulary.as_ref()?.mask_token
    }

    /// The name under which it was quantized, such as `Q4_K_M`. Its tensors may be of many types.
    pub fn file_type(&self) -> Option<&'static str> {
        file_type_name(self.general.get("file_type")?.integer()?)
    }

    /// The bits per weight in the name of the file's type or, if it has none, of its largest tensors' type.
    pub fn nominal_bits(&self) -> Option<u32> {
        if let Some(file_type) = self.file_type() {
            return nominal_bits(file_type);
        }
        let largest = self.tensors.iter().max_by_key(|group| group.shape.elements() * group.count())?;
        largest.kind.block().and(nominal_bits(&largest.kind.to_string()))
    }

    /// Over all of its tensors, whatever their types.
    pub fn bits_per_weight(&self) -> Option<f64> {
        let total = |of_one: fn(&TensorGroup) -> u64| -> f64 {
            self.tensors.iter().map(|group| of_one(group) as f64 * group.count() as f64).sum()
        };
        let weights = total(|group| group.shape.elements());
        (weights > 0.0).then(|| (800.0 * total(|group| group.bytes) / weights).round() / 100.0)
    }

    /// A tensor by its name, or by its name with `{}` for the layer.
    pub fn tensor(&self, name: &str) -> Option<&TensorGroup> {
        self.tensors.iter().find(|group| group.name == name)
    }
}
