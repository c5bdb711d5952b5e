use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "quantized-v",
    severity: Severity::Error,
    summary: "A quantized V cache is used without flash attention.",
    why: "llama-server cannot create such a cache, and some builds crash instead of saying so. A quantized K alone \
          is fine.",
    bad: "cache_type_k: q8_0\ncache_type_v: q8_0\nflash_attn: off",
    good: "cache_type_k: q8_0\ncache_type_v: q8_0",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for cache in server.caches() {
        let Some(CacheType { name, .. }) = server.cache_type(cache.v).filter(CacheType::is_quantized) else { continue };
        let (span, unquantized) = (server.place(cache.v), format!("`{}: f16`", cache.v.name()));
        let message = format!("a V cache of {name} needs flash attention");
        if server.settings().flash_attn() == FlashAttn::Off {
            sink.add(span, message, format!("write `flash_attn: on`, or {unquantized}"))
                .with_related(server.place(Key::FlashAttn), "turned off here");
        } else if let file = server.file_of(cache)?
            && file.has_trait(ModelTrait::NoFlashAttention)
        {
            let message = format!("{message}, which `{}` cannot use", file.architecture);
            sink.add(span, message, format!("write {unquantized}"));
        }
    }
    Ok(())
}
