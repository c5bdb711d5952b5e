//! Which device holds each layer and each weight. See `load_tensors` in llama.cpp's `src/llama-model.cpp`.

use fancy_regex::Regex;

use super::{EstimateError, MAX_GPUS, Model, Note, Place, Result, Weight, Workload, balance};
use crate::llama::{Backend, Key, ModelTrait, ReleaseTrait, SplitMode, TensorGroup, Value};

/// The settings that place a model. A draft has its own.
pub struct Keys {
    layers: Key,
    devices: Key,
    overrides: Key,
    all_experts: Key,
    expert_layers: Key,
    dense_layers: Option<Key>,
}

pub const TARGET: Keys = Keys {
    layers: Key::NGpuLayers,
    devices: Key::Device,
    overrides: Key::OverrideTensor,
    all_experts: Key::CpuMoe,
    expert_layers: Key::NCpuMoe,
    dense_layers: Some(Key::NCpuFfn),
};

pub const DRAFT: Keys = Keys {
    layers: Key::DraftNGpuLayers,
    devices: Key::DraftDevice,
    overrides: Key::DraftOverrideTensor,
    all_experts: Key::DraftCpuMoe,
    expert_layers: Key::DraftNCpuMoe,
    dense_layers: None,
};

#[derive(Clone)]
pub struct Placement {
    /// In the order of `--tensor-split`.
    pub devices: Vec<Place>,
    pub shares: Vec<f32>,
    /// With `split_mode: tensor`, the cards that each hold a slice of what `devices`' only entry is given.
    pub sliced_among: Vec<Place>,
    pub output: Place,
    /// Whether every layer has a GPU, whatever overrides do to its weights.
    pub is_complete: bool,
    pub has_overrides: bool,
}

impl Placement {
    pub fn is_sliced(&self) -> bool {
        !self.sliced_among.is_empty()
    }
}

/// Places the model's layers and weights, and gives a tied model its second copy of the embeddings.
pub fn place(model: &mut Model, workload: &Workload, keys: &Keys, notes: &mut Vec<Note>) -> Result<Placement> {
    let mut devices = devices(workload, keys)?;
    let is_sliced = workload.settings.split_mode() == SplitMode::Tensor && devices.len() > 1;
    let shares = shares(workload, &devices, is_sliced);
    let sliced_among = if is_sliced { devices.clone() } else { Vec::new() };
    devices.truncate(if is_sliced { 1 } else { devices.len() });
    let count = model.layers.len();
    let on_gpus = workload.count(keys.layers).map_or(count + 1, |layers| layers.min(count as u64 + 1) as usize);
    let end = if workload.has_trait(ReleaseTrait::OffloadsOutputFirst) { count + 1 } else { count };
    let first = end.saturating_sub(on_gpus);
    let by_count = |layer: usize| match layer.checked_sub(first) {
        Some(position) if position < on_gpus => {
            device_at(position as f32 / on_gpus as f32, &devices, &shares[..devices.len()])
        }
        _ => Place::Host,
    };
    let host_experts = if workload.settings.is_on(keys.all_experts) {
        count
    } else {
        workload.count(keys.expert_layers).unwrap_or(0) as usize
    };
    let (places, host_experts) = if workload.has_trait(ReleaseTrait::SplitsByBytes) {
        let places = balance::places(workload, model, first..first + on_gpus, &devices, &shares)?;
        let host_experts = balance::host_experts(model, &places, &devices, host_experts);
        (places, host_experts)
    } else {
        ((0..=count).map(by_count).collect(), (0..count).map(|layer| layer < host_experts).collect())
    };
    let place_of = |layer: usize| places[layer.min(count)];
    let output = place_of(count);

    let mut overrides = Overrides::new(workload, keys, host_experts)?;
    for (index, layer) in model.layers.iter_mut().enumerate() {
        layer.place = place_of(index);
        for weight in &mut layer.weights.0 {
            overrides.settle(weight, Some(layer.block), place_of(layer.block));
        }
    }
    tie_output(model);
    let has_embedding_norm = model.globals.has("output_norm") || !model.has_cache();
    let is_head_in_place = model.architecture.has(ModelTrait::HasNoHeadOfItsOwn);
    for weight in &mut model.globals.0 {
        let usual = match weight.role.split('.').next().unwrap_or_default() {
            "token_embd" | "position_embd" | "token_types" | "per_layer_token_embd" | "value_embd" => Place::Host,
            "output" if is_head_in_place => Place::Host,
            // LFM2's output norm goes by this name too.
            "token_embd_norm" if has_embedding_norm => place_of(0),
            "per_layer_model_proj" | "per_layer_proj_norm" => place_of(0),
            _ if weight.role == "nextn.pre_projection" => place_of(0),
            _ => output,
        };
        overrides.settle(weight, None, usual);
    }
    let has_overrides = overrides.are_any();
    notes.extend(overrides.unmatched());
    Ok(Placement { devices, shares, sliced_among, output, is_complete: on_gpus > count, has_overrides })
}

fn tie_output(model: &mut Model) {
    let borrows_head = model.digest.metadata.contains_key("target_layers");
    let gives_logits = model.has_cache() && !borrows_head;
    if (gives_logits || model.architecture.has(ModelTrait::LoadsUnusedHead))
        && !model.globals.has("output")
        && let Some(&embedding) = model.globals.get("token_embd")
    {
        model.globals.0.push(Weight { role: "output", ..embedding });
    }
}

fn visible(workload: &Workload) -> Result<impl Iterator<Item = Place>> {
    match workload.cards.len() {
        _ if workload.backend == Backend::Cpu => Ok((0..0).map(Place::Gpu)),
        count @ ..=MAX_GPUS => Ok((0..count as u8).map(Place::Gpu)),
        count => Err(EstimateError::TooManyCards(count)),
    }
}

/// The place that a setting calls `CUDA1`, `CPU` or the like.
pub fn named_device(workload: &Workload, key: Key, name: &str) -> Result<Place> {
    let name_of = |place: Place| workload.backend.device_name(place.gpu().unwrap_or(0));
    if matches!(name, "CPU" | "none") || name.ends_with("_Host") {
        return Ok(Place::Host);
    }
    visible(workload)?.find(|&place| name_of(place) == name).ok_or_else(|| {
        let names: Vec<String> = visible(workload).into_iter().flatten().map(name_of).collect();
        let visible = if names.is_empty() { "no card".into() } else { names.join(", ") };
        EstimateError::UnknownDevice { key, name: name.into(), visible }
    })
}

/// See `llama_prepare_model_devices` in `src/llama.cpp`.
fn devices(workload: &Workload, keys: &Keys) -> Result<Vec<Place>> {
    let settings = workload.settings;
    let mut devices: Vec<Place> = match [keys.devices, Key::Device].into_iter().find(|&key| settings.has(key)) {
        Some(key) => settings.texts(key).map(|name| named_device(workload, key, name)).collect::<Result<_, _>>()?,
        None => visible(workload)?.collect(),
    };
    devices.retain(|place| place.is_gpu());
    let is_a_drafts_own = keys.devices != Key::Device && settings.has(keys.devices) && devices.len() == 1;
    if settings.split_mode() == SplitMode::None && !devices.is_empty() && !is_a_drafts_own {
        let main = workload.count(Key::MainGpu).unwrap_or(0) as usize;
        let beyond = || {
            let visible = crate::base::text::count(devices.len(), "card");
            EstimateError::UnknownDevice { key: Key::MainGpu, name: main.to_string(), visible }
        };
        return Ok(vec![*devices.get(main).ok_or_else(beyond)?]);
    }
    Ok(devices)
}

/// With no `--tensor-split` llama.cpp goes by free memory, for which the cards' sizes stand in. Slices are equal.
fn shares(workload: &Workload, devices: &[Place], is_sliced: bool) -> Vec<f32> {
    let given = workload.settings.items(Key::TensorSplit).iter().filter_map(Value::as_float).map(|share| share as f32);
    let given: Vec<f32> = given.chain(std::iter::repeat(0.0)).take(devices.len()).collect();
    if given.iter().any(|&share| share > 0.0) {
        return given;
    }
    let share = |gpu: usize| if is_sliced { 1.0 } else { workload.cards[gpu].usable.max(1) as f32 };
    devices.iter().filter_map(|place| place.gpu()).map(share).collect()
}

/// The sums are in f32, as llama.cpp's are: a layer on a boundary goes where their rounding sends it.
fn device_at(fraction: f32, devices: &[Place], shares: &[f32]) -> Place {
    let total: f32 = shares.iter().sum();
    let mut sum = 0.0;
    let position = shares.iter().position(|share| {
        sum += share;
        sum / total > fraction
    });
    position.map_or(devices.last(), |position| devices.get(position)).copied().unwrap_or(Place::Host)
}

struct Rule<'a> {
    text: &'a str,
    pattern: Regex,
    place: Place,
    has_matched: bool,
}

/// `--override-tensor` and its shorthands, of which the first that matches wins.
struct Overrides<'a> {
    key: Key,
    rules: Vec<Rule<'a>>,
    /// For each layer, whether its experts stay in RAM.
    host_experts: Vec<bool>,
    host_dense_layers: usize,
}

impl<'a> Overrides<'a> {
    fn new(workload: &Workload<'a>, keys: &Keys, host_experts: Vec<bool>) -> Result<Self> {
        let key = keys.overrides;
        let rule = |text: &'a str| {
            let bad = |cause: String| EstimateError::BadOverride { key, rule: text.into(), cause };
            let no_buffer = || bad("has no `=BUFFER`; a comma ends a rule, even inside `{1,2}`".into());
            let (pattern, buffer) = text.split_once('=').ok_or_else(no_buffer)?;
            let pattern = Regex::new(pattern).map_err(|error| bad(format!("is not a regular expression: {error}")))?;
            Ok(Rule { text, pattern, place: named_device(workload, key, buffer)?, has_matched: false })
        };
        let layers = |key| workload.count(key).unwrap_or(0) as usize;
        Ok(Self {
            key,
            rules: workload.settings.texts(key).map(rule).collect::<Result<_, _>>()?,
            host_experts,
            host_dense_layers: keys.dense_layers.map_or(0, layers),
        })
    }

    fn are_any(&self) -> bool {
        !self.rules.is_empty() || self.host_experts.contains(&true) || self.host_dense_layers > 0
    }

    fn settle(&mut self, weight: &mut Weight, layer: Option<usize>, usual: Place) {
        let chosen = self.place(weight, layer);
        (weight.place, weight.is_overridden) = (chosen.unwrap_or(usual), chosen.is_some());
    }

    fn place(&mut self, weight: &Weight, layer: Option<usize>) -> Option<Place> {
        if !self.rules.is_empty() {
            let name = layer.map_or_else(|| weight.tensor.name.clone(), |layer| weight.tensor.name_in(layer));
            if let Some(rule) = self.rules.iter_mut().find(|rule| rule.pattern.is_match(&name).unwrap_or(false)) {
                rule.has_matched = true;
                return Some(rule.place);
            }
        }
        let layer = layer?;
        let stays = (self.host_experts.get(layer) == Some(&true) && is_expert(weight.role))
            || (layer < self.host_dense_layers && is_dense_feed_forward(weight.role));
        stays.then_some(Place::Host)
    }

    fn unmatched(self) -> impl Iterator<Item = Note> {
        let unmatched = self.rules.into_iter().filter(|rule| !rule.has_matched);
        unmatched.map(move |rule| Note::OverrideMatchesNothing { key: self.key, rule: rule.text.into() })
    }
}

fn is_expert(role: &str) -> bool {
    let Some(rest) = role.strip_prefix("ffn_") else { return false };
    let after_matrix = ["up_", "down_", "gate_up_", "gate_"].iter().find_map(|matrix| rest.strip_prefix(matrix));
    after_matrix.is_some_and(|rest| rest.starts_with("exps") || rest.starts_with("chexps"))
}

fn is_dense_feed_forward(role: &str) -> bool {
    matches!(role.split('.').next(), Some("ffn_up" | "ffn_down" | "ffn_gate"))
}

/// A tensor's size in a buffer. CUDA pads the end of a quantized one, as if its last row filled blocks of 512
/// (`ggml_backend_cuda_buffer_type_get_alloc_size`).
pub fn allocated_bytes(tensor: &TensorGroup, place: Place, is_cuda_like: bool) -> u64 {
    let missing = tensor.shape.columns().wrapping_neg() % 512;
    let padding = match (missing > 0 && place.is_gpu() && is_cuda_like).then(|| tensor.kind.block()) {
        Some(Some((elements @ 2.., bytes))) => missing / elements * bytes,
        _ => 0,
    };
    (super::product([tensor.bytes]) + padding).next_multiple_of(if place.is_gpu() { 128 } else { 32 })
}
