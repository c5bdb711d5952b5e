use crate::check::lint::prelude::*;
use crate::estimate::Model;
use crate::llama::gguf::Digest;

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

/// Besides those with latent attention. See `llama_init_from_model` in `src/llama-context.cpp`.
const WITH_ONE_TYPE: [&str; 2] = ["deepseek4", "deepseek41"];
const WITHOUT_FP8: [&str; 9] =
    ["deepseek32", "glm-dsa", "glm5-next", "dots3note", "mistral-large4", "hy_v4", "minimax-m3", "qwen4exp", "dflash"];

pub(super) fn needs_equal_types(model: &Digest) -> bool {
    model.count("attention.key_length_mla").is_some_and(|length| length > 0)
        || WITH_ONE_TYPE.contains(&model.architecture.as_str())
}

fn check(server: &Server, sink: &mut Sink) -> Result<(), Gap> {
    for cache in server.caches().filter(|cache| server.sets(cache.k) || server.sets(cache.v)) {
        let Some((k, v)) = server.cache_type(cache.k).zip(server.cache_type(cache.v)) else { continue };
        let file = server.file_of(cache)?;
        let architecture = file.architecture.as_str();
        if needs_equal_types(file) && k.name != v.name {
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
            if kind.name == "f8_e4m3" && (needs_equal_types(file) || WITHOUT_FP8.contains(&architecture)) {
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
