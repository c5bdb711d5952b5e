//! `fleet inspect`: what a GGUF file holds.

use std::collections::BTreeMap;

use anstyle::Style;
use anyhow::{Result, bail};
use serde::Serialize;

use super::fetch::with_hub;
use super::hf_flags::HfFlags;
use super::output::{self, BOLD, DIM, Format, paint, table};
use super::{Answer, Globals};
use crate::gguf::{self, Digest, FileType, Identity};
use crate::hub::{Found, Hub};
use crate::llama::remote::{Remote, is_remote};
use crate::memory::{Model, Portion};
use crate::text::count;
use crate::units::{show_size, to_mib};

/// Show a model's shape, its cache per token, and the bits that its weights really take
///
/// Only the header is read. With -v, its metadata and tensors are listed too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet inspect /srv/models/llama31-8b-q4_k_m.gguf
  fleet inspect hf:ggml-org/gemma-3-12b-it-GGUF:Q4_K_M
  fleet inspect https://models.example.com/chat.gguf --format json")]
pub struct Args {
    #[command(flatten)]
    on_hub: HfFlags,
    /// A GGUF file (the first shard of a split model), `hf:OWNER/REPO[:QUANT]`, `hf:OWNER/REPO/PATH.gguf` or a URL
    #[arg(required_unless_present = "hf_repo", conflicts_with = "hf_repo")]
    model: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Summary<'a> {
    name: Option<&'a str>,
    role: &'a str,
    architecture: &'a str,
    file_type: Option<&'static str>,
    identity: &'a Identity,
    /// None for a projector or an adapter.
    shape: Option<Shape>,
    weights: Vec<Weights>,
}

#[derive(Serialize)]
struct Shape {
    /// How well this architecture's memory is known.
    confidence: &'static str,
    width: u64,
    vocabulary: u64,
    trained_context: Option<u64>,
    layers: usize,
    nextn_layers: usize,
    attention: Vec<Attention>,
    recurrent_layers: usize,
    state_bytes_per_slot: u64,
    experts: u64,
    experts_used: u64,
    /// In f16, for each token beyond any window.
    kv_bytes_per_token: u64,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Heads {
    window: Option<u64>,
    shares_cache: bool,
    heads: u64,
    kv_heads: u64,
    head_k: u64,
    /// Latent attention caches no V.
    head_v: Option<u64>,
}

#[derive(Serialize)]
struct Attention {
    layers: usize,
    #[serde(flatten)]
    heads: Heads,
    kv_bytes_per_token: u64,
}

#[derive(Serialize)]
struct Weights {
    part: &'static str,
    parameters: u64,
    bytes: u64,
    bits_per_weight: f64,
    /// Each tensor type's share of the parameters, largest first.
    types: Vec<TypeShare>,
}

#[derive(Serialize)]
struct TypeShare {
    name: String,
    share: f64,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let name = &args.on_hub.name().or(args.model).unwrap_or_default();
    let digest = if is_remote(name) { with_hub(|hub| read_header(hub, name))? } else { read_local(name)? };
    let model = Model::new(&digest);
    if let (Err(error), "model") = (&model, digest.role()) {
        output::warning(error);
    }
    let summary = Summary {
        name: digest.name(),
        role: digest.role(),
        architecture: &digest.architecture,
        file_type: digest.file_type().map(FileType::name),
        identity: &digest.identity,
        shape: model.ok().map(|model| shape(&digest, &model)),
        weights: Portion::ALL.into_iter().filter_map(|portion| weights(&digest, portion)).collect(),
    };
    match args.format {
        Format::Json => output::print_json(&summary)?,
        Format::Text if globals.verbose > 0 => output::print(describe(&summary) + &contents(&digest))?,
        Format::Text => output::print(describe(&summary))?,
    }
    Ok(Answer::Yes)
}

/// A model's header, wherever the model is.
pub fn read_header(hub: &Hub, name: &str) -> Result<Digest> {
    if is_remote(name) { read_found(hub, hub.find(name)?) } else { read_local(name) }
}

/// Says which file a name has led to.
pub fn read_found(hub: &Hub, mut files: Vec<Found>) -> Result<Digest> {
    let digest = hub.digest(&mut files)?;
    let (source, size) = (files.first().map_or("", Found::label), show_size(digest.identity.bytes));
    output::progress(paint(DIM, format_args!("read the header of {source} ({size} to download)")));
    Ok(digest)
}

pub fn read_local(path: &str) -> Result<Digest> {
    let on_hub = format!("hf:{path}");
    match gguf::read(path.as_ref()) {
        Err(gguf::Error { problem: gguf::Problem::NotFound, .. })
            if !path.ends_with(".gguf") && Remote::parse(&on_hub).is_ok() =>
        {
            bail!("there is no file {path}; for a repository on the Hub, write {on_hub}")
        }
        read => Ok(read?),
    }
}

fn shape(digest: &Digest, model: &Model) -> Shape {
    let trunk = &model.layers[..model.trunk_layers];
    let mut kinds: BTreeMap<Heads, usize> = BTreeMap::new();
    for attention in trunk.iter().filter_map(|layer| layer.attention) {
        let heads = Heads {
            window: attention.is_windowed.then_some(model.window),
            shares_cache: attention.shares.is_some(),
            heads: attention.heads,
            kv_heads: attention.kv_heads,
            head_k: attention.head_k,
            head_v: (!model.is_latent).then_some(attention.head_v),
        };
        *kinds.entry(heads).or_default() += 1;
    }
    let attention = Vec::from_iter(kinds.into_iter().map(|(heads, layers)| {
        let owners = if heads.shares_cache || !model.has_cache() { 0 } else { layers as u64 };
        let kv_bytes_per_token = 2 * owners * heads.kv_heads * (heads.head_k + heads.head_v.unwrap_or(0));
        Attention { layers, heads, kv_bytes_per_token }
    }));
    let recurrent_layers = trunk.iter().filter(|layer| layer.recurrence.is_some()).count();
    Shape {
        confidence: model.confidence().name(),
        width: model.width,
        vocabulary: model.vocabulary(),
        trained_context: digest.trained_context(),
        layers: trunk.len(),
        nextn_layers: model.layers.len() - trunk.len(),
        recurrent_layers,
        state_bytes_per_slot: model.state_bytes() * recurrent_layers as u64,
        experts: model.size("expert_count"),
        experts_used: model.size("expert_used_count"),
        kv_bytes_per_token: attention
            .iter()
            .filter(|kind| kind.heads.window.is_none())
            .map(|kind| kind.kv_bytes_per_token)
            .sum(),
        attention,
    }
}

fn weights(digest: &Digest, portion: Portion) -> Option<Weights> {
    let mut by_type: BTreeMap<String, u64> = BTreeMap::new();
    let mut bytes: u64 = 0;
    for tensor in digest.tensors.iter().filter(|tensor| portion.holds(tensor)) {
        *by_type.entry(tensor.kind.to_string()).or_default() += tensor.shape.elements() * tensor.count();
        bytes = bytes.saturating_add(tensor.bytes.saturating_mul(tensor.count()));
    }
    let parameters = Some(by_type.values().sum::<u64>()).filter(|&parameters| parameters > 0)?;
    let per_parameter = |amount: f64| (amount / parameters as f64 * 1e4).round() / 1e4;
    let mut types =
        Vec::from_iter(by_type.into_iter().map(|(name, held)| TypeShare { name, share: per_parameter(held as f64) }));
    types.sort_by(|left, right| right.share.total_cmp(&left.share));
    Some(Weights { part: portion.name(), parameters, bytes, bits_per_weight: per_parameter(8.0 * bytes as f64), types })
}

fn describe(summary: &Summary) -> String {
    let shards =
        if summary.identity.shards > 1 { format!(" in {} shards", summary.identity.shards) } else { String::new() };
    let file_type = summary.file_type.map(|name| format!("{name}, ")).unwrap_or_default();
    let mut facts =
        vec![("file", format!("{}, {file_type}{}{shards}", summary.role, show_size(summary.identity.bytes)))];
    match &summary.shape {
        Some(shape) => facts.extend(shape_facts(summary.architecture, shape)),
        None => facts.push(("architecture", summary.architecture.into())),
    }
    let facts = facts.into_iter().map(|(label, text)| vec![paint(DIM, label), paint(Style::new(), text)]);

    let heading = ["weights", "parameters", "size", "bits each", "types"].map(|title| paint(DIM, title)).to_vec();
    let rows = summary.weights.iter().map(|weights| {
        let main_types = weights.types.iter().filter(|kind| kind.share >= 0.005);
        let types = Vec::from_iter(main_types.map(|kind| format!("{} {:.0}%", kind.name, 100.0 * kind.share)));
        let (parameters, bits) = (weights.parameters as f64 / 1e9, weights.bits_per_weight);
        vec![
            weights.part.into(),
            format!("{parameters:.2} B"),
            show_size(weights.bytes),
            format!("{bits:.2}"),
            types.join(", "),
        ]
    });
    let title = paint(BOLD, summary.name.unwrap_or(summary.architecture));
    let weights = table(&Vec::from_iter(std::iter::once(heading).chain(rows)), &[1, 2, 3]);
    format!("{title}\n{}\n{weights}", table(&Vec::from_iter(facts), &[]))
}

fn shape_facts(architecture: &str, shape: &Shape) -> Vec<(&'static str, String)> {
    let nextn = if shape.nextn_layers > 0 {
        format!(", and {} for multi-token prediction", shape.nextn_layers)
    } else {
        String::new()
    };
    let mut facts = vec![
        ("architecture", format!("{architecture} (memory: {})", shape.confidence)),
        ("layers", format!("{} of width {}{nextn}", shape.layers, shape.width)),
        ("vocabulary", format!("{} tokens", shape.vocabulary)),
    ];
    facts.extend(shape.trained_context.map(|tokens| ("context", format!("{tokens} tokens"))));
    facts.extend(
        (shape.experts > 0).then(|| ("experts", format!("{} of {} for each token", shape.experts_used, shape.experts))),
    );
    for Attention { layers, heads, .. } in &shape.attention {
        let span = heads.window.map_or("full".into(), |window| format!("window of {window}"));
        let cache = match (heads.shares_cache, heads.head_v) {
            (true, _) => "reading an earlier layer's cache".into(),
            (false, None) => format!("a latent cache of {}", heads.head_k),
            (false, Some(_)) => format!("{} of {}", count(heads.kv_heads as usize, "KV head"), heads.head_k),
        };
        facts.push(("attention", format!("{}, {span}: {} heads, {cache}", count(*layers, "layer"), heads.heads)));
    }
    if shape.recurrent_layers > 0 {
        let (layers, state) = (count(shape.recurrent_layers, "layer"), to_mib(shape.state_bytes_per_slot));
        facts.push(("recurrent", format!("{layers}, with {state:.2} MiB of state for each slot")));
    }
    let all: u64 = shape.attention.iter().map(|kind| kind.kv_bytes_per_token).sum();
    let (beyond, within) = (shape.kv_bytes_per_token, all - shape.kv_bytes_per_token);
    let windows = if within > 0 { format!(", and {within} more within the window") } else { String::new() };
    facts.extend((all > 0).then(|| ("KV cache", format!("{beyond} bytes a token in f16{windows}"))));
    facts
}

fn contents(digest: &Digest) -> String {
    let plain = |text: &str| paint(Style::new(), text);
    let metadata =
        digest.metadata.iter().map(|(key, value)| vec![plain(key), plain(&serde_json::json!(value).to_string())]);
    let tensors = digest.tensors.iter().map(|tensor| {
        vec![plain(&tensor.name), tensor.kind.to_string(), tensor.shape.to_string(), tensor.layers.to_string()]
    });
    format!("\n{}\n{}", table(&Vec::from_iter(metadata), &[]), table(&Vec::from_iter(tensors), &[]))
}
