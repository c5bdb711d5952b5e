use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "split-mode",
    severity: Severity::Error,
    summary: "The model cannot be split in this way.",
    why: "`row` is still listed by builds that have dropped it for CUDA, ROCm and Vulkan. `tensor` needs a GPU, \
          flash attention, an architecture that it was written for, and cache types that the cards have a kernel for; \
          before June 2026 it took no quantized cache. On all but the newest builds, `none` needs a card too.",
    bad: "gpus: [0]\nsplit_mode: row",
    good: "gpus: [0]\nsplit_mode: layer",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    if let Some(cause) = obstacle(server)? {
        sink.add(server.place(Key::SplitMode), cause, "remove `split_mode`; the default splits by layer");
    }
    Ok(())
}

fn obstacle(server: &Server) -> Result<Option<String>, Blocker> {
    let settings = server.settings();
    Ok(match settings.split_mode() {
        SplitMode::Row if server.has_cards() && server.known_build()?.has_trait(ReleaseTrait::DropsRowSplit) => {
            let runtime = &server.profile.runtime;
            Some(format!("runtime `{}` cannot split by row on {}", runtime.name, runtime.backend.name()))
        }
        SplitMode::None
            if !server.has_cards() && !server.known_build()?.has_trait(ReleaseTrait::AllowsSplitNoneWithoutCards) =>
        {
            Some("`split_mode: none` chooses one card, and this server has none".into())
        }
        SplitMode::Tensor if !server.has_cards() => Some("splitting by tensor needs a card".into()),
        SplitMode::Tensor if settings.flash_attn() == FlashAttn::Off => {
            Some("splitting by tensor needs flash attention".into())
        }
        SplitMode::Tensor if server.model()?.has_trait(ModelTrait::NoTensorSplit) => {
            Some(format!("`{}` cannot be split by tensor", server.model()?.architecture))
        }
        SplitMode::Tensor => unsplit_cache(server)?,
        _ => None,
    })
}

/// Attention that falls back to the CPU cannot be split, and aborts the server.
fn unsplit_cache(server: &Server) -> Result<Option<String>, Blocker> {
    let [Some(k), Some(v)] = [Key::CacheTypeK, Key::CacheTypeV].map(|key| server.cache_type(key)) else {
        return Ok(None);
    };
    if !k.is_quantized() && !v.is_quantized() {
        return Ok(None);
    }
    let (build, runtime, k, v) = (server.known_build()?, &server.profile.runtime, k.name.as_str(), v.name.as_str());
    let is_converted =
        build.has_trait(ReleaseTrait::ConvertsCacheOnGpu) && ![k, v].contains(&CacheType::WITHOUT_KERNEL);
    let are_stock = [k, v].iter().all(|name| CacheType::find(name, &[]).is_some());
    let lacks_kernel = runtime.backend.is_cuda_like() && are_stock && !server.has_kernel_for(k, v) && !is_converted;
    Ok((lacks_kernel || !build.has_trait(ReleaseTrait::SplitsQuantizedCaches))
        .then(|| format!("runtime `{}` cannot split a cache of K {k} and V {v} by tensor", runtime.name)))
}
