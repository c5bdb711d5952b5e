use std::collections::BTreeSet;

use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "fork-cache-type",
    severity: Severity::Error,
    summary: "A fork's cache type cannot run on this back end, or suits no layer of the model.",
    why: "A type that suits one head size falls back in the other layers. That is fine while some layer gets it; \
          when none does, the whole cache is the fallback, at the fallback's size.",
    bad: "runtime: turbo\ncache_type_k: tq3\ncache_type_v: tq3",
    good: "runtime: turbo\nmodel: gemma4-e4b-q4_k_m.gguf\ncache_type_k: tq3\ncache_type_v: tq3",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for (cache, key) in server.caches().flat_map(|cache| [(cache, cache.k), (cache, cache.v)]) {
        let Some(kind) = server.cache_type(key) else { continue };
        let name = &kind.name;
        let backend = if server.is_on_cards(cache) { server.profile.runtime.backend } else { Backend::Cpu };
        if !kind.backends.is_empty() && !kind.backends.contains(&backend) {
            let able: Vec<&str> = kind.backends.iter().map(|backend| backend.name()).collect();
            let message = format!("{name} runs on {}, and this cache is on {}", able.join(" and "), backend.name());
            let help = "choose another type or runtime; `gpus: []` serves from the CPU";
            sink.add(server.place(key), message, help);
        }
        let Some(suited) = kind.head_dim else { continue };
        let Ok(model) = Model::new(server.file_of(cache)?) else { continue };
        let layers = model.layers.iter().filter_map(|layer| layer.attention);
        let heads: BTreeSet<u64> =
            layers.map(|layer| if key == cache.k { layer.head_k } else { layer.head_v }).collect();
        let Some(other) = heads.iter().find(|&&head| head != suited) else { continue };
        let (effect, help) = match &kind.fallback {
            Some(_) if heads.contains(&suited) => continue,
            Some(fallback) => (
                format!("every layer falls back to {fallback}"),
                format!("write `{}: {fallback}`, which is what would run", key.name()),
            ),
            None => ("it has no fallback".into(), "choose another type, or declare its `fallback`".into()),
        };
        let message = format!("{name} suits heads of {suited}, and this model has heads of {other}: {effect}");
        sink.add(server.place(key), message, help);
    }
    Ok(())
}
