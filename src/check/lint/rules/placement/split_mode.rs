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

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    if let Some(cause) = obstacle(server)? {
        sink.add(server.place(Key::SplitMode), cause, "remove `split_mode`; the default splits by layer");
    }
    Ok(())
}

fn obstacle(server: &Server) -> Result<Option<String>, Blocker> {
    let settings = server.settings();
    Ok(match settings.split_mode() {
        SplitMode::Row if server.has_cards() && server.known_build()?.has_trait(ReleaseTrait::DropsRowSplit) => {
            let runtime = &server.profile.runtime;
            Some(format!("runtime `{}` cannot split by row on {}", runtime.name, runtime.backend.name()))
        }
        SplitMode::None
            if !server.has_cards() && !server.known_build()?.has_trait(ReleaseTrait::AllowsSplitNoneWithoutCards) =>
        {
            Some("`split_mode: none` chooses one card, and this server has none".into())
        }
        SplitMode::Tensor if !server.has_cards() => Some("splitting by tensor needs a card".into()),
        SplitMode::Tensor if settings.flash_attn() == FlashAttn::Off => {
            Some("splitting by tensor needs flash attention".into())
        }
        SplitMode::Tensor if server.model()?.has_trait(ModelTrait::NoTensorSplit) => {
            Some(format!("`{}` cannot be split by tensor", server.model()?.architecture))
        }
        _ => None,
    })
}
