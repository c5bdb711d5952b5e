//! A model for a terminal.

use anstyle::Style;

use crate::base::text::count;
use crate::base::units::{show_size, to_mib};
use crate::cli::output::{BOLD, DIM, paint, table};
use crate::llama::gguf::Digest;
use crate::ops::inspect::{AttentionLayers, InspectReport, ModelShape};

pub fn describe(summary: &InspectReport) -> String {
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
        let types = Vec::from_iter(main_types.map(|kind| format!("{} {:.0}%", kind.name, 100.0 * kind.share)));
        let (parameters, bits) = (weights.parameters as f64 / 1e9, weights.bits_per_weight);
        vec![
            weights.part.clone(),
            format!("{parameters:.2} B"),
            show_size(weights.bytes),
            format!("{bits:.2}"),
            types.join(", "),
        ]
    });
    let title = paint(BOLD, summary.name.as_ref().unwrap_or(&summary.architecture));
    let weights = table(&Vec::from_iter(std::iter::once(heading).chain(rows)), &[1, 2, 3]);
    format!("{title}\n{}\n{weights}", table(&Vec::from_iter(facts), &[]))
}

fn shape_facts(architecture: &str, shape: &ModelShape) -> Vec<(&'static str, String)> {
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

pub fn contents(digest: &Digest) -> String {
    let plain = |text: &str| paint(Style::new(), text);
    let metadata = digest
        .metadata
        .iter()
        .map(|(key, value)| vec![plain(key), plain(&serde_json::to_string(value).unwrap_or_default())]);
    let tensors = digest.tensors.iter().map(|tensor| {
        vec![plain(&tensor.name), tensor.kind.to_string(), tensor.shape.to_string(), tensor.layers.to_string()]
    });
    format!("\n{}\n{}", table(&Vec::from_iter(metadata), &[]), table(&Vec::from_iter(tensors), &[]))
}
