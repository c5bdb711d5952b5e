use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "context-above-trained",
    severity: Severity::Warning,
    summary: "A slot's context is longer than the model was trained for.",
    why: "llama-server cuts the slot to the trained length, but takes memory for all that was asked. YaRN lifts \
          that limit only on builds from late 2026. The oldest builds cut nothing, and answers degrade instead.",
    bad: "model: qwen3-0.6b-q8_0.gguf\nctx_size: 64k",
    good: "model: qwen3-0.6b-q8_0.gguf\nctx_size: 64k\nparallel: 2",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (estimate, settings) = (server.known_estimate()?, server.settings());
    let Some(trained) = server.model()?.trained_context() else { return Ok(()) };
    let asked = (settings.int(Key::CtxSize).unwrap_or_default() as u64) / estimate.slots;
    let is_scaled = [Key::RopeScale, Key::RopeFreqScale, Key::RopeFreqBase].into_iter().any(|key| settings.has(key));
    let served = estimate.ctx_per_slot;
    let is_cut = estimate.notes.iter().any(|note| matches!(note, Note::ContextCapped { .. }));
    let message = if is_cut && asked > served {
        format!("each slot is cut to the trained context of {served} tokens, but takes memory for {asked}")
    } else if !is_cut
        && asked.min(served) > trained.next_multiple_of(256)
        && !is_scaled
        && !settings.has(Key::OverrideKv)
    {
        format!("each slot has {asked} tokens, and the model was trained for {trained}")
    } else {
        return Ok(());
    };
    let help = format!("write `ctx_per_slot: {}`", if is_cut { served } else { trained });
    sink.add(server.place(Key::CtxSize), message, help)
        .with_related(server.place(Key::RopeScaling), "this does not lift the limit enough on this build");
    Ok(())
}
