use crate::check::lint::prelude::*;
use crate::llama::projector::whole_image_tokens;

pub static RULE: Rule = Rule {
    id: "input-above-ubatch",
    severity: Severity::Warning,
    summary: "An input that must be computed at once may be longer than `ubatch_size`.",
    why: "An encoder refuses a longer text with HTTP 500, whatever its context. An image for a model that attends \
          to all of it at once is scaled down to fit by the newest builds, and aborts older ones.",
    bad: "model: bge-m3-f16.gguf\nembeddings: true",
    good: "model: bge-m3-f16.gguf\nembeddings: true\nbatch_size: 8k\nubatch_size: 8k",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let sizes = [Key::BatchSize, Key::UbatchSize].into_iter().filter_map(|key| settings.int(key));
    let ubatch = sizes.filter(|&tokens| tokens > 0).min().unwrap_or_default() as u64;
    if settings.serves_embeddings() {
        let estimate = server.known_estimate()?;
        let longest = estimate.ctx_per_slot.min(settings.int(Key::CtxSize).unwrap_or_default() as u64);
        if estimate.caches.is_empty() && longest > ubatch {
            let message = format!("a slot holds {longest} tokens, but a text of more than {ubatch} is refused");
            let help = format!("set `batch_size` and `ubatch_size` to {longest}, or lower this to {ubatch}");
            sink.add(server.place(Key::CtxSize), message, help);
        }
    }
    let asked = settings.int(Key::ImageMaxTokens).map(|tokens| tokens as u64);
    if let Some(kind) = server.digest(Key::Mmproj)?.and_then(|projector| projector.projector_type())
        && let Some(tokens) = whole_image_tokens(kind, server.model()?.count("embedding_length"), asked)
        && tokens > ubatch
    {
        let effect = match server.known_build()?.has_trait(ReleaseTrait::CapsImages) {
            true => format!("will be cut to {ubatch}"),
            false => format!("one of more than {ubatch} aborts the server"),
        };
        let span = server.place(if asked.is_some() { Key::ImageMaxTokens } else { Key::Mmproj });
        let help = format!("set `batch_size` and `ubatch_size` to {tokens}, or `image_max_tokens` to {ubatch}");
        sink.add(span, format!("images take up to {tokens} tokens, and {effect}"), help);
    }
    Ok(())
}
