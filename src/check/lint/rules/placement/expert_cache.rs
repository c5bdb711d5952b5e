use std::collections::BTreeMap;

use crate::base::MIB;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "expert-cache",
    severity: Severity::Error,
    summary: "The cache of experts cannot work here.",
    why: "It needs a card, a model with experts, a split by layer, and room for the experts of one token. With no \
          experts in RAM it is turned off, which is a warning.",
    bad: "moe_cache_mib: 1024",
    good: "model: qwen3-30b-a3b-q4_k_m.gguf\ncpu_moe: true\nload_mode: none\nmoe_cache_mib: 1024",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let Some(size @ 1..) = settings.int(Key::MoeCacheMib) else { return Ok(()) };
    let span = server.place(Key::MoeCacheMib);
    if !server.has_cards() || settings.split_mode() == SplitMode::Tensor {
        sink.add(span, "a cache of experts needs a card, and a split by layer", "remove `moe_cache_mib`");
        return Ok(());
    }
    let model = server.model()?;
    let has_some_in_ram = settings.is_on(Key::CpuMoe)
        || settings.int(Key::NCpuMoe) > Some(0)
        || settings.has(Key::OverrideTensor)
        || settings.int(Key::NGpuLayers).is_some_and(|layers| Some(layers as u64) <= model.count("block_count"));
    match bytes_for_one_token(model).map(|bytes| bytes.div_ceil(MIB)) {
        None => sink.add(span, "this model has no experts to cache", "remove `moe_cache_mib`"),
        Some(_) if !has_some_in_ram => sink
            .add(span, "no experts are in RAM, so none are cached", "remove it, or add `cpu_moe: true`")
            .with_severity(Severity::Warning),
        Some(least) if least > size as u64 => {
            sink.add(span, format!("the experts of one token take {least} MiB"), "raise it well above that")
        }
        Some(_) => return Ok(()),
    };
    Ok(())
}

/// In the layer where they are smallest. Layers share the cache's slots (`src/llama-moe-cache.cpp`).
fn bytes_for_one_token(model: &Digest) -> Option<u64> {
    let mut by_layer: BTreeMap<usize, u64> = BTreeMap::new();
    for group in model.tensors.iter().filter(|group| group.is_expert()) {
        for layer in group.layers.iter().take(MAX_LAYERS) {
            let sum = by_layer.entry(layer).or_default();
            *sum = sum.saturating_add(group.bytes);
        }
    }
    let one_expert = by_layer.into_values().min()?.checked_div(model.count("expert_count")?)?;
    Some(one_expert.saturating_mul(model.count("expert_used_count")?))
}

const MAX_LAYERS: usize = 512;
