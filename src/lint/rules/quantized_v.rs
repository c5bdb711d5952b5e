use super::prelude::*;
use crate::llama::CacheType;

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

fn check(server: &Server, sink: &mut Sink) -> Result<(), Gap> {
    let settings = server.settings();
    if settings.text(Key::FlashAttn) != Some("off") {
        return Ok(());
    }
    let has_draft = settings.has(Key::DraftModel) || settings.texts(Key::SpecType).any(|kind| kind == "draft-mtp");
    for key in [Key::CacheTypeV].into_iter().chain(has_draft.then_some(Key::DraftCacheTypeV)) {
        let cache_type = settings.text(key).and_then(|name| CacheType::find(name, &server.profile.runtime.cache_types));
        if let Some(CacheType { name, .. }) = cache_type.filter(CacheType::is_quantized) {
            let help = format!("write `flash_attn: on`, or `{}: f16`", key.name());
            sink.add(server.place(key), format!("a V cache of {name} needs flash attention"), help)
                .with_related(server.place(Key::FlashAttn), "turned off here");
        }
    }
    Ok(())
}
