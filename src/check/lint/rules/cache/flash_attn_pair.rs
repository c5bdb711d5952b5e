use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "flash-attn-pair",
    severity: Severity::Error,
    summary: "The runtime has no GPU kernel for this pair of K and V types.",
    why: "A stock CUDA or ROCm build has kernels for f16, bf16, q8_0 and q4_0, each paired with itself. For any \
          other pair, builds up to autumn 2026 move attention to the CPU without a word, and prefill is reported \
          to be 8 to 45 times slower. Later builds stay on the GPU but convert the cache for every token, which is \
          a warning. `fleet lock` reads the kernels from the build. With only a `help_file`, declare them in \
          `flash_attn_pairs`.",
    bad: "runtime: older\ncache_type_k: q8_0",
    good: "runtime: older\ncache_type_k: q8_0\ncache_type_v: q8_0",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let runtime = &server.profile.runtime;
    let is_locked = server.build.as_deref().is_ok_and(|build| build.features.flash_attn_pairs.is_some());
    for cache in server.caches().filter(|cache| server.uses_cuda_attention(*cache)) {
        let [k, v] = [cache.k, cache.v].map(|key| server.settings().text(key).unwrap_or(CacheType::DEFAULT));
        // A fork's own types are `fork-cache-type`'s to judge.
        let are_stock = [k, v].iter().all(|name| CacheType::find(name, &[]).is_some());
        if !are_stock
            || server.has_kernel_for(k, v)
            || (k != v && server.file_of(cache).is_ok_and(Digest::needs_one_cache_type))
        {
            continue;
        }
        let blames_k = v == CacheType::DEFAULT || k == CacheType::WITHOUT_KERNEL;
        let (blamed, other) = if blames_k { (cache.k, cache.v) } else { (cache.v, cache.k) };
        let converts = server.known_build().ok().map(|build| build.has_trait(ReleaseTrait::ConvertsCacheOnGpu));
        let is_hopeless = [k, v].contains(&CacheType::WITHOUT_KERNEL);
        let is_mild = converts != Some(false) && !is_hopeless;
        let effect = match converts {
            Some(true) if is_mild => "decoding slows as the context fills",
            None if is_mild => "attention is slow, and on builds up to autumn 2026 it runs on the CPU",
            _ if server.settings().flash_attn() == FlashAttn::Auto => "flash attention cannot stay on the GPU",
            _ => "attention moves to the CPU, and prefill is many times slower",
        };
        let message = format!("runtime `{}` has no GPU kernel for K {k} with V {v}: {effect}", runtime.name);
        let help = if is_hopeless {
            "no build has one for iq4_nl; q4_0 is the same size".into()
        } else {
            cure(k, v, converts, is_locked)
        };
        sink.add(server.place(blamed), message, help)
            .warning_if(is_mild)
            .with_related(server.place(other), "the other half of the pair");
        if is_mild {
            server.known_build()?;
        }
    }
    Ok(())
}

fn cure(k: &str, v: &str, converts: Option<bool>, is_locked: bool) -> String {
    let (option, pairs) = match converts {
        Some(true) => (format!("`-DGGML_CUDA_FA_QUANTS` listing `{k}-{v}`"), format!("[{k}-{v}]")),
        Some(false) => ("`-DGGML_CUDA_FA_ALL_QUANTS=ON`".into(), "all".into()),
        None => ("`-DGGML_CUDA_FA_ALL_QUANTS=ON` (later, `-DGGML_CUDA_FA_QUANTS=all`)".into(), "all".into()),
    };
    let then =
        if is_locked { "run `fleet lock`".into() } else { format!("give the runtime `flash_attn_pairs: {pairs}`") };
    format!("use f16, q8_0 or q4_0 for both; or build with {option} and {then}")
}
