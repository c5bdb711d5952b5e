//! `fleet inspect`: what a GGUF file holds.

use anstyle::Style;
use anyhow::Result;
use itertools::Itertools;

use super::hf_flags::HfFlags;
use super::{BOLD, DIM, Format, Globals, Terminal, paint, table};
use crate::base::{count, show_size, to_mib};
use crate::llama::Digest;
use crate::ops::Answer;
use crate::ops::inspect::{AttentionLayers, InspectReport, ModelShape, inspect};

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

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let report = inspect(&args.on_hub.name().or(args.model).unwrap_or_default(), &Terminal::default())?;
    let details = if globals.verbose > 0 { contents(&report.digest) } else { String::new() };
    args.format.print(&report, |report| describe(report) + &details)?;
    Ok(Answer::Yes)
}

fn describe(summary: &InspectReport) -> String {
    let shards =
        if summary.identity.shards > 1 { format!(" in {} shards", summary.identity.shards) } else { String::new() };
    let file_type = summary.file_type.map(|name| format!("{name}, ")).unwrap_or_default();
    let mut facts =
        vec![("file", format!("{}, {file_type}{}{shards}", summary.role, show_size(summary.identity.bytes)))];
    match &summary.shape {
        Some(shape) => facts.extend(shape_facts(&summary.architecture, shape)),
        None => facts.push(("architecture", summary.architecture.clone())),
    }
    let facts = facts.into_iter().map(|(label, text)| vec![paint(DIM, label), paint(Style::new(), text)]);

    let heading = ["weights", "parameters", "size", "bits each", "types"].map(|title| paint(DIM, title)).to_vec();
    let rows = summary.weights.iter().map(|weights| {
        let main_types = weights.types.iter().filter(|kind| kind.share >= 0.005);
        let types = main_types.map(|kind| format!("{} {:.0}%", kind.name, 100.0 * kind.share)).join(", ");
        let parameters = format!("{:.2} B", weights.parameters as f64 / 1e9);
        let bits = format!("{:.2}", weights.bits_per_weight);
        vec![weights.part.clone(), parameters, show_size(weights.bytes), bits, types]
    });
    let title = paint(BOLD, summary.name.as_ref().unwrap_or(&summary.architecture));
    let weights = table(&Vec::from_iter(std::iter::once(heading).chain(rows)), &[1, 2, 3]);
    format!("{title}\n{}\n{weights}", table(&Vec::from_iter(facts), &[]))
}

fn shape_facts(architecture: &str, shape: &ModelShape) -> Vec<(&'static str, String)> {
    let nextn = (shape.nextn_layers > 0).then(|| format!(", and {} for multi-token prediction", shape.nextn_layers));
    let mut facts = vec![
        ("architecture", format!("{architecture} (memory: {})", shape.confidence)),
        ("layers", format!("{} of width {}{}", shape.layers, shape.width, nextn.unwrap_or_default())),
        ("vocabulary", format!("{} tokens", shape.vocabulary)),
    ];
    facts.extend(shape.trained_context.map(|tokens| ("context", format!("{tokens} tokens"))));
    facts.extend(
        (shape.experts > 0).then(|| ("experts", format!("{} of {} for each token", shape.experts_used, shape.experts))),
    );
    for AttentionLayers { layers, heads, .. } in &shape.attention {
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
    let json = |value| plain(&serde_json::to_string(value).unwrap_or_default());
    let metadata = digest.metadata.iter().map(|(key, value)| vec![plain(key), json(value)]);
    let tensors = digest.tensors.iter().map(|tensor| {
        vec![plain(&tensor.name), tensor.kind.to_string(), tensor.shape.to_string(), tensor.layers.to_string()]
    });
    format!("\n{}\n{}", table(&Vec::from_iter(metadata), &[]), table(&Vec::from_iter(tensors), &[]))
}
