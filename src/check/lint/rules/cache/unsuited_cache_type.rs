use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unsuited-cache-type",
    severity: Severity::Error,
    summary: "The model cannot have a cache of this type.",
    why: "Latent attention keeps K and V in one cache, so they need one type, and it cannot be f8_e4m3. A \
          quantized type's block must divide the model's head size. llama-server refuses each of these, and some \
          builds crash instead.",
    bad: "model: glm47-flash-q4_k_m.gguf\ncache_type_k: q8_0",
    good: "model: glm47-flash-q4_k_m.gguf\ncache_type_k: q8_0\ncache_type_v: q8_0",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for cache in server.caches().filter(|cache| server.sets(cache.k) || server.sets(cache.v)) {
        let Some((k, v)) = server.cache_type(cache.k).zip(server.cache_type(cache.v)) else { continue };
        let file = server.file_of(cache)?;
        let architecture = file.architecture.as_str();
        if file.needs_one_cache_type() && k.name != v.name {
            let (set, other, name) =
                if server.sets(cache.k) { (cache.k, cache.v, &k.name) } else { (cache.v, cache.k, &v.name) };
            let message =
                format!("`{architecture}` keeps K and V together, and cannot have {} with {}", k.name, v.name);
            sink.add(server.place(set), message, format!("write `{}: {name}` as well", other.name()))
                .with_related(server.place(other), "differs here");
        }
        let Ok(model) = Model::new(file) else { continue };
        for (key, kind) in [(cache.k, k), (cache.v, v)] {
            let layers = model.layers.iter().filter_map(|layer| layer.attention);
            let mut heads = layers.map(|layer| if key == cache.k { layer.head_k } else { layer.head_v });
            if kind.name == "f8_e4m3" && (file.needs_one_cache_type() || file.has_trait(ModelTrait::NoFp8Cache)) {
                sink.add(server.place(key), format!("`{architecture}` cannot have a cache of f8_e4m3"), "use q8_0");
            } else if let Some(head) = heads.find(|head| !head.is_multiple_of(kind.block_size))
                && kind.head_dim.is_none()
            {
                let message =
                    format!("{} has blocks of {}, which do not divide a head of {head}", kind.name, kind.block_size);
                sink.add(server.place(key), message, "use f16, which suits every head size");
            }
        }
    }
    Ok(())
}
