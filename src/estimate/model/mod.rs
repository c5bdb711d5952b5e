//! A digest read as a network: each layer's kind, its sizes and its weights. See `src/llama-hparams.cpp`.

mod index;
mod loops;
mod state;

pub(super) use index::{Indexer, Sparsity};
pub use state::Recurrence;

use super::{Confidence, EstimateError, Note, Place, Result, Weights, sort_weights};
use crate::llama::{Architecture, Backend, Digest, Metadata, ModelTrait, Windows};

const MAX_LAYERS: u64 = 512;
/// Far above any head count, width or window. Larger numbers in a header are read as this.
const MAX_SIZE: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub heads: u64,
    pub kv_heads: u64,
    pub head_k: u64,
    pub head_v: u64,
    pub is_windowed: bool,
    /// The layer whose cache this one reads, when it has none of its own.
    pub shares: Option<usize>,
}

impl Attention {
    pub fn has_kernel(&self, backend: Backend) -> bool {
        backend.has_attention_kernel(self.head_k, self.head_v, self.heads / self.kv_heads)
    }
}

#[derive(Clone)]
pub struct Layer<'a> {
    pub attention: Option<Attention>,
    pub recurrence: Option<Recurrence>,
    /// What it keeps for one sequence, whatever the context's length.
    pub state_bytes: u64,
    /// Whether it has an indexer, which chooses the cells that it and the layers after it attend to.
    pub(super) has_indexer: bool,
    /// How many tokens each cell of its second cache stands for, or 0 if it has none.
    pub(super) compression: u64,
    /// The number in its tensors' names, which in a looped model is not always its own.
    pub(super) block: usize,
    /// Whether an earlier layer has the same weights.
    pub(super) is_repeat: bool,
    pub(super) weights: Weights<'a>,
    pub(super) place: Place,
}

#[derive(Clone)]
pub struct Model<'a> {
    pub(super) digest: &'a Digest,
    pub(super) architecture: Architecture,
    /// The trunk, and then any layers for multi-token prediction.
    pub layers: Vec<Layer<'a>>,
    pub trunk_layers: usize,
    pub width: u64,
    pub window: u64,
    /// Whether its cache holds K alone, as that of multi-head latent attention does.
    pub is_latent: bool,
    pub(super) indexer: Option<Indexer>,
    /// The earlier tokens that a recurrent layer's convolution looks at.
    pub(super) history: u64,
    /// The f32 values that a recurrent layer keeps for one sequence: of its convolution, and of its state proper.
    pub(super) state_values: (u64, u64),
    /// The tensors outside any layer.
    pub(super) globals: Weights<'a>,
}

impl<'a> Model<'a> {
    pub fn new(digest: &'a Digest) -> Result<Self> {
        if digest.role() != "model" {
            return Err(EstimateError::NotAModel { role: digest.role().to_owned() });
        }
        let missing = |key| EstimateError::MissingMetadata { architecture: digest.architecture.clone(), key };
        let required = |key| digest.count(key).ok_or_else(|| missing(key));
        let layer_count = required("block_count")?;
        if !(1..=MAX_LAYERS).contains(&layer_count) {
            return Err(EstimateError::LayerCount(layer_count));
        }
        let architecture = Architecture::named(&digest.architecture);
        let (globals, blocks) = sort_weights(digest, "blk.{}.", layer_count as usize);
        let layers = loops::unroll(digest, blocks);
        let kernel = digest.count("ssm.conv_kernel").or(digest.count("shortconv.l_cache")).unwrap_or(4);
        let mut model = Self {
            digest,
            architecture,
            trunk_layers: match (layers.len() as u64).checked_sub(digest.nextn_layers()) {
                Some(trunk @ 1..) => trunk as usize,
                _ => layers.len(),
            },
            width: required("embedding_length")?.min(MAX_SIZE),
            window: window(digest, architecture, layer_count),
            is_latent: digest.has_latent_attention() || layers[0].weights.has("attn_output_a"),
            layers,
            indexer: None,
            history: kernel.clamp(1, MAX_SIZE) - 1,
            state_values: (0, 0),
            globals,
        };
        model.describe_recurrence();
        model.describe_attention();
        model.describe_state();
        model.describe_indexers();
        model.share_caches();
        Ok(model)
    }

    pub fn confidence(&self) -> Confidence {
        self.architecture.confidence
    }

    pub fn has_cache(&self) -> bool {
        !self.architecture.has(ModelTrait::NoCache)
    }

    /// Why an estimate for this model can only be a guess, if it can.
    pub fn doubt(&self) -> Option<Note> {
        (self.confidence() == Confidence::Guessed)
            .then(|| Note::UnknownArchitecture { name: self.digest.architecture.clone() })
    }

    /// A size from the header, or 0.
    pub fn size(&self, key: &str) -> u64 {
        self.digest.count_in_layer(key, 0).unwrap_or(0).min(MAX_SIZE)
    }

    pub fn vocabulary(&self) -> u64 {
        let listed = self.digest.vocabulary.as_ref().map(|vocabulary| vocabulary.size.min(MAX_SIZE));
        listed.unwrap_or_else(|| self.size("vocab_size"))
    }

    /// What the trunk keeps for one sequence, whatever the context's length.
    pub fn state_bytes(&self) -> u64 {
        self.layers[..self.trunk_layers].iter().map(|layer| layer.state_bytes).sum()
    }

    /// The width of an image's embeddings, which may bring a further part for each of the first few layers.
    pub(super) fn input_width(&self) -> u64 {
        self.width * (1 + self.size("n_deepstack_layers").min(MAX_LAYERS))
    }

    fn describe_attention(&mut self) {
        let digest = self.digest;
        let [heads, kv_heads, pattern] =
            ["attention.head_count", "attention.head_count_kv", "attention.sliding_window_pattern"]
                .map(|key| digest.metadata.get(key));
        let default_head = self.width.checked_div(self.size("attention.head_count")).unwrap_or(0);
        let head_sizes = |keys: [&str; 2], defaults: [u64; 2]| {
            [0, 1].map(|side| digest.count(keys[side]).unwrap_or(defaults[side]).min(MAX_SIZE))
        };
        let full = head_sizes(["attention.key_length", "attention.value_length"], [default_head; 2]);
        let windowed = head_sizes(["attention.key_length_swa", "attention.value_length_swa"], full);
        let listed_layers = self.size("block_count") as usize;

        for (index, layer) in self.layers.iter_mut().enumerate() {
            let listed = if layer.is_repeat && index >= listed_layers { layer.block } else { index };
            let in_layer = |value: Option<&Metadata>| Some(value?.in_layer(listed)?.min(MAX_SIZE));
            let is_router = layer.block >= listed_layers;
            let heads = if is_router { 1 } else { in_layer(heads).unwrap_or(0) };
            let kv_heads = in_layer(kv_heads).filter(|_| !is_router).unwrap_or(heads);
            let is_only_recurrent = layer.recurrence.is_some_and(|recurrence| {
                matches!(recurrence, Recurrence::KimiDelta | Recurrence::Lightning) || !layer.weights.has("attn_output")
            });
            if kv_heads == 0 || is_only_recurrent {
                continue;
            }
            let is_windowed = self.window > 0 && has_window(self.architecture.windows, pattern, listed);
            let [head_k, head_v] = if is_windowed { windowed } else { full };
            // Some headers give a length that latent attention does not use.
            let head_v = layer.weights.get("attn_v_b").map_or(head_v, |up| up.tensor.shape.columns().min(MAX_SIZE));
            layer.attention = Some(Attention { heads, kv_heads, head_k, head_v, is_windowed, shares: None });
        }
    }

    /// A layer with no cache of its own reads that of the last owner of its kind.
    fn share_caches(&mut self) {
        let mut first_shared = self.trunk_layers.saturating_sub(self.size("attention.shared_kv_layers") as usize);
        for model_trait in self.architecture.traits {
            if let ModelTrait::SharesCacheFrom(layer) = *model_trait {
                first_shared = layer;
            }
        }
        let sources = self.digest.metadata.get("attention.kv_source_map");
        let mut last_owners = [None; 2];
        for (index, layer) in self.layers[..self.trunk_layers].iter_mut().enumerate() {
            let Some(attention) = &mut layer.attention else { continue };
            let last_owner = &mut last_owners[usize::from(attention.is_windowed)];
            if let Some(source) = sources.and_then(|sources| sources.in_layer(index)) {
                attention.shares = Some(source as usize).filter(|&source| source < index);
            } else if index < first_shared {
                *last_owner = Some(index);
            } else {
                attention.shares = *last_owner;
            }
        }
    }
}

impl<'a> Layer<'a> {
    fn new(weights: Weights<'a>, block: usize, is_repeat: bool) -> Self {
        Self {
            attention: None,
            recurrence: None,
            state_bytes: 0,
            has_indexer: false,
            compression: 0,
            block,
            is_repeat,
            weights,
            place: Place::Host,
        }
    }
}

fn window(digest: &Digest, architecture: Architecture, layers: u64) -> u64 {
    let given = digest.count("attention.sliding_window");
    if architecture.windows == Windows::None || given == Some(0) {
        return 0;
    }
    let own = architecture.traits.iter().find_map(|model_trait| match *model_trait {
        ModelTrait::WindowsAtDepth(depth) if depth != layers => Some(0),
        ModelTrait::FixedWindow(size) => Some(size),
        ModelTrait::OverriddenWindow(size) if given.is_some() => Some(size),
        ModelTrait::DefaultWindow(size) if given.is_none() => Some(size),
        _ => None,
    });
    own.or(given).unwrap_or(0).min(MAX_SIZE)
}

/// See `load_swa_pattern` in `src/llama-model.cpp`.
fn has_window(windows: Windows, pattern: Option<&Metadata>, layer: usize) -> bool {
    let from_pattern = pattern.and_then(|pattern| pattern.in_layer(layer));
    let is_at =
        |period: u64, offset: usize| ((layer + offset) as u64).checked_rem(from_pattern.unwrap_or(period)) == Some(0);
    match (windows, pattern) {
        (Windows::None, _) => false,
        (Windows::All, _) => true,
        (Windows::Listed, _) | (_, Some(Metadata::List(_))) => from_pattern.is_some_and(|flag| flag != 0),
        (Windows::ButLastOf(period), _) => !is_at(period, 1),
        (Windows::ButFirstOf(period), _) => !is_at(period, 0),
    }
}
