use crate::check::lint::prelude::*;
use crate::llama::projector::needs_whole_image;

pub static RULE: Rule = Rule {
    id: "input-above-ubatch",
    severity: Severity::Warning,
    summary: "An input that must be computed at once may be longer than `ubatch_size`.",
    why: "An encoder refuses a longer text with HTTP 500, whatever its context. An image for a model that attends \
          to all of it at once is scaled down to fit.",
    bad: "model: bge-m3-f16.gguf\nembeddings: true",
    good: "model: bge-m3-f16.gguf\nembeddings: true\nbatch_size: 8k\nubatch_size: 8k",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let sizes = [Key::BatchSize, Key::UbatchSize].into_iter().filter_map(|key| settings.int(key));
    let ubatch = sizes.filter(|&tokens| tokens > 0).min().unwrap_or_default() as u64;
    let help = |tokens: u64| format!("set `batch_size` and `ubatch_size` to {tokens}, or lower this to {ubatch}");
    if settings.serves_embeddings() {
        let estimate = server.known_estimate()?;
        let longest = estimate.ctx_per_slot.min(settings.int(Key::CtxSize).unwrap_or_default() as u64);
        if estimate.caches.is_empty() && longest > ubatch {
            let message = format!("a slot holds {longest} tokens, but a text of more than {ubatch} is refused");
            sink.add(server.place(Key::CtxSize), message, help(longest));
        }
    }
    if let Some(tokens) =
        settings.int(Key::ImageMaxTokens).map(|tokens| tokens as u64).filter(|&tokens| tokens > ubatch)
        && let Some(kind) = server.digest(Key::Mmproj)?.and_then(|projector| projector.projector_type())
        && needs_whole_image(kind, server.model()?.count("embedding_length"))
    {
        sink.add(server.place(Key::ImageMaxTokens), format!("images will be cut to {ubatch} tokens"), help(tokens));
    }
    Ok(())
}
