use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "split-mode",
    severity: Severity::Error,
    summary: "The model cannot be split in this way.",
    why: "`row` is still listed by builds that have dropped it for CUDA, ROCm and Vulkan. `tensor` needs a GPU, \
          flash attention and an architecture that it was written for. On all but the newest builds, `none` \
          needs a card too.",
    bad: "gpus: [0]\nsplit_mode: row",
    good: "gpus: [0]\nsplit_mode: layer",
    can_be_allowed: true,
    check: Check::Server(check),
};

/// See `llm_arch_supports_sm_tensor` in `src/llama-arch.cpp`.
const WITHOUT_TENSOR_SPLIT: &str = "\
    bailingmoe3 bitnet clover_moe deepseek2 deepseek32 dots3note falcon-h1 flint gemma3n glm-dsa granitehybrid grok \
    hy_v4 inkling2 inkling2_loop jamba kimi-k3 kimi-k31 kimi-linear laguna limite mamba mamba2 mellum minicpm3 \
    minimax-01 minimax-m2 minimax-m3 mistral-large4 mistral4 mpt nemotron_h nemotron_h_moe olmo2 olmoe plamo2 \
    qwen3tts t5 xing4_0 zaya1";

fn check(server: &Server, sink: &mut Sink) -> Result<(), Gap> {
    if let Some(cause) = obstacle(server)? {
        sink.add(server.place(Key::SplitMode), cause, "remove `split_mode`; the default splits by layer");
    }
    Ok(())
}

fn obstacle(server: &Server) -> Result<Option<String>, Gap> {
    let settings = server.settings();
    Ok(match settings.text(Key::SplitMode) {
        Some("row") if server.has_cards() && server.known_build()?.supports(Key::LoadMode) => {
            let runtime = &server.profile.runtime;
            Some(format!("runtime `{}` cannot split by row on {}", runtime.name, runtime.backend.name()))
        }
        Some("none") if !server.has_cards() && !server.known_build()?.is_from_late_2026() => {
            Some("`split_mode: none` chooses one card, and this server has none".into())
        }
        Some("tensor") if !server.has_cards() => Some("splitting by tensor needs a card".into()),
        Some("tensor") if settings.text(Key::FlashAttn) == Some("off") => {
            Some("splitting by tensor needs flash attention".into())
        }
        Some("tensor") => {
            let architecture = &server.model()?.architecture;
            let is_excluded = WITHOUT_TENSOR_SPLIT.split(' ').any(|name| name == architecture);
            is_excluded.then(|| format!("`{architecture}` cannot be split by tensor"))
        }
        _ => None,
    })
}
