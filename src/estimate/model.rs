//! A digest read as a network: each layer's kind, its sizes and its weights. See `src/llama-hparams.cpp`.

use super::{Confidence, EstimateError, Note, Place, Result, Weights, product, sort_weights};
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recurrence {
    Mamba,
    GatedDeltaNet,
    KimiDelta,
    ShortConvolution,
    Rwkv,
}

#[derive(Clone)]
pub struct Layer<'a> {
    pub attention: Option<Attention>,
    pub recurrence: Option<Recurrence>,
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
    /// Multi-head latent attention, whose cache holds K alone.
    pub is_latent: bool,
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
        let (globals, layers) = sort_weights(digest, "blk.{}.", layer_count as usize);
        let kernel = digest.count("ssm.conv_kernel").or(digest.count("shortconv.l_cache")).unwrap_or(4);
        let mut model = Self {
            digest,
            architecture,
            layers: layers.into_iter().map(Layer::new).collect(),
            trunk_layers: match layer_count.checked_sub(digest.nextn_layers()) {
                Some(trunk @ 1..) => trunk as usize,
                _ => layer_count as usize,
            },
            width: required("embedding_length")?.min(MAX_SIZE),
            window: window(digest, architecture),
            is_latent: digest.has_latent_attention(),
            history: kernel.clamp(1, MAX_SIZE) - 1,
            state_values: (0, 0),
            globals,
        };
        if let Some(recurrence) = model.layers.iter().find_map(|layer| layer.recurrence) {
            model.state_values = model.count_state_values(recurrence);
        }
        model.describe_attention();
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
        let name = || self.digest.architecture.clone();
        match self.architecture.confidence {
            _ if self.architecture.has(ModelTrait::Unknown) => Some(Note::UnknownArchitecture { name: name() }),
            Confidence::Guessed => Some(Note::OutlinedArchitecture { name: name() }),
            _ => None,
        }
    }

    /// A size from the header, or 0.
    pub fn size(&self, key: &str) -> u64 {
        self.digest.count_in_layer(key, 0).unwrap_or(0).min(MAX_SIZE)
    }

    pub fn vocabulary(&self) -> u64 {
        let listed = self.digest.vocabulary.as_ref().map(|vocabulary| vocabulary.size.min(MAX_SIZE));
        listed.unwrap_or_else(|| self.size("vocab_size"))
    }

    /// The bytes that one recurrent layer keeps for one sequence.
    pub fn state_bytes(&self) -> u64 {
        4 * (self.state_values.0 + self.state_values.1)
    }

    /// The width of an image's embeddings, which may bring a further part for each of the first few layers.
    pub(super) fn input_width(&self) -> u64 {
        self.width * (1 + self.size("n_deepstack_layers").min(MAX_LAYERS))
    }

    fn count_state_values(&self, recurrence: Recurrence) -> (u64, u64) {
        match recurrence {
            Recurrence::Mamba | Recurrence::GatedDeltaNet => {
                let (inner, state) = (self.size("ssm.inner_size"), self.size("ssm.state_size"));
                let channels = inner + 2 * self.size("ssm.group_count") * state;
                (product([self.history, channels]), product([state, inner]))
            }
            Recurrence::KimiDelta => {
                let (heads, head) = (self.size("attention.head_count"), self.size("kda.head_dim"));
                (product([3, self.history, heads, head]), product([head, head, heads]))
            }
            Recurrence::ShortConvolution => (product([self.width, self.history]), 0),
            Recurrence::Rwkv => {
                let shifts = self.digest.count("token_shift_count").unwrap_or(2);
                (product([shifts, self.width]), product([self.width, self.size("wkv.head_size")]))
            }
        }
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

        for (index, layer) in self.layers.iter_mut().enumerate() {
            let in_layer = |value: Option<&Metadata>| Some(value?.in_layer(index)?.min(MAX_SIZE));
            let heads = in_layer(heads).unwrap_or(0);
            let kv_heads = in_layer(kv_heads).unwrap_or(heads);
            let is_only_recurrent = layer
                .recurrence
                .is_some_and(|recurrence| recurrence == Recurrence::KimiDelta || !layer.weights.has("attn_output"));
            if kv_heads == 0 || is_only_recurrent {
                continue;
            }
            let is_windowed = self.window > 0 && has_window(self.architecture.windows, pattern, index);
            let [head_k, head_v] = if is_windowed { windowed } else { full };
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
        let mut last_owners = [None; 2];
        for (index, layer) in self.layers[..self.trunk_layers].iter_mut().enumerate() {
            let Some(attention) = &mut layer.attention else { continue };
            let last_owner = &mut last_owners[usize::from(attention.is_windowed)];
            if index < first_shared {
                *last_owner = Some(index);
            } else {
                attention.shares = *last_owner;
            }
        }
    }
}

impl<'a> Layer<'a> {
    fn new(weights: Weights<'a>) -> Self {
        let recurrence = weights.0.iter().find_map(|weight| match weight.role {
            "ssm_conv1d_q" => Some(Recurrence::KimiDelta),
            "ssm_conv1d" if weights.has("ssm_d") => Some(Recurrence::Mamba),
            "ssm_conv1d" => Some(Recurrence::GatedDeltaNet),
            "shortconv.conv" => Some(Recurrence::ShortConvolution),
            "time_mix_output" => Some(Recurrence::Rwkv),
            _ => None,
        });
        Self { attention: None, recurrence, weights, place: Place::Host }
    }
}

fn window(digest: &Digest, architecture: Architecture) -> u64 {
    let given = digest.count("attention.sliding_window");
    if architecture.windows == Windows::None || given == Some(0) {
        return 0;
    }
    let own = architecture.traits.iter().find_map(|model_trait| match *model_trait {
        ModelTrait::FixedWindow(size) => Some(size),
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
