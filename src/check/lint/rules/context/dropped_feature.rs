use crate::check::lint::prelude::*;
use crate::llama::{Architecture, Confidence};

pub static RULE: Rule = Rule {
    id: "dropped-feature",
    severity: Severity::Warning,
    summary: "llama-server will turn this feature off for this model.",
    why: "`context_shift` and `cache_reuse` move tokens within the cache, which a projector, a sliding window or \
          multi-axis positions rule out. `swa_full` needs a sliding window. The server logs one line, and carries \
          on without.",
    bad: "model: qwen35-9b-q6_k.gguf\ncache_reuse: 256",
    good: "cache_reuse: 256",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let shifting = [
        (Key::ContextShift, settings.is_on(Key::ContextShift)),
        (Key::CacheReuse, settings.int(Key::CacheReuse) > Some(0)),
    ];
    for (key, _) in shifting.into_iter().filter(|(_, is_on)| *is_on) {
        if let Some((cause, help)) = obstacle_to_shifting(server)? {
            sink.add(server.place(key), format!("`{}` is dropped {cause}", key.name()), help);
        }
    }
    if settings.is_on(Key::SwaFull) && !has_window(server)? {
        sink.add(server.place(Key::SwaFull), "`swa_full` is dropped for a model with no sliding window", "remove it");
    }
    Ok(())
}

/// See `get_can_shift` in `src/llama-kv-cache.cpp` and `src/llama-kv-cache-iswa.cpp`.
fn obstacle_to_shifting(server: &Server) -> Result<Option<(&'static str, &'static str)>, Blocker> {
    if server.settings().has(Key::Mmproj) {
        return Ok(Some(("beside a projector", "remove it, or `mmproj`")));
    }
    let model = server.model()?;
    if model.metadata.contains_key("rope.dimension_sections") || model.has_trait(ModelTrait::NoShift) {
        return Ok(Some(("for a model whose positions cannot be shifted", "remove it")));
    }
    let caches = &server.known_estimate()?.caches;
    let has_short_cache = caches.iter().any(|cache| Some(cache.cells) != caches.first().map(|first| first.cells));
    let help = "remove it, or add `swa_full: true`, which takes more memory";
    Ok(has_short_cache.then_some(("for a model with a sliding window", help)))
}

fn has_window(server: &Server) -> Result<bool, Blocker> {
    let estimate = server.known_estimate()?;
    let is_unknown = Architecture::named(&server.model()?.architecture).confidence == Confidence::Guessed;
    Ok(is_unknown || estimate.caches.iter().any(|cache| cache.is_windowed))
}
