use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "flash-attn-auto",
    severity: Severity::Warning,
    summary: "A quantized V cache needs flash attention, and `auto` may turn that off.",
    why: "Builds up to autumn 2026 try flash attention at start, and turn it off if any layer's would run on another \
          device than the layer. They then cannot create the cache, and exit. Later builds keep it on.",
    bad: "runtime: older\ncache_type_k: q8_0\ncache_type_v: q8_0\nflash_attn: auto",
    good: "runtime: older\ncache_type_k: q8_0\ncache_type_v: q8_0\nflash_attn: on",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let is_quantized = |cache: &Cache| server.cache_type(cache.v).is_some_and(|kind| kind.is_quantized());
    if server.has_cards()
        && server.settings().flash_attn() == FlashAttn::Auto
        && let Some(cache) = server.caches().find(is_quantized)
        && !server.known_build()?.has_trait(ReleaseTrait::ForcesFlashAttention)
    {
        let message = format!("runtime `{}` may turn flash attention off, and then exits", server.profile.runtime.name);
        sink.add(server.place(Key::FlashAttn), message, "write `flash_attn: on`")
            .with_related(server.place(cache.v), "this cache needs it");
    }
    Ok(())
}
