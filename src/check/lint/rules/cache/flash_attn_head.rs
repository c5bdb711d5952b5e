use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "flash-attn-head",
    severity: Severity::Error,
    summary: "CUDA's flash attention has no kernel for this model's head size.",
    why: "With `flash_attn: on`, attention then runs on the CPU. With `auto` it is turned off at start, and takes \
          more memory than was estimated, which is a warning.",
    bad: "model: odd-heads.gguf",
    good: "model: odd-heads.gguf\nflash_attn: off",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for cache in server.caches().filter(|cache| server.uses_cuda_attention(*cache)) {
        // A header that cannot be read as a network is `no-estimate`'s to report.
        let Ok(model) = Model::new(server.file_of(cache)?) else { continue };
        let mut layers = model.layers.iter().filter_map(|layer| layer.attention);
        let unserved = layers.find(|layer| !layer.has_kernel(server.profile.runtime.backend));
        if let Some(layer) = unserved.filter(|_| model.doubt().is_none()) {
            let is_quantized = server.cache_type(cache.v).is_some_and(|kind| kind.is_quantized());
            let is_turned_off = server.settings().flash_attn() == FlashAttn::Auto && !is_quantized;
            let effect = if is_turned_off { "it is turned off" } else { "it runs on the CPU" };
            let (k, v) = (layer.head_k, layer.head_v);
            let message = format!("flash attention has no GPU kernel for heads of {k} (K) and {v} (V), so {effect}");
            sink.add(server.place(cache.file), message, "write `flash_attn: off`, with a V cache of f16")
                .warning_if(is_turned_off)
                .with_related(server.place(Key::FlashAttn), "asked for here");
        }
    }
    Ok(())
}
