use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "no-classifier",
    severity: Severity::Error,
    summary: "A model reranks, and has no classifier head.",
    why: "llama-server starts and answers, but its scores say nothing of the documents. The file is an embedding \
          model, or a reranker that was converted without its head.",
    bad: "model: bge-m3-f16.gguf\nreranking: true\nctx_size: 512",
    good: "model: reranker.gguf\nreranking: true\nctx_size: 512",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let pools_by_rank = settings.serves_embeddings() && settings.text(Key::Pooling) == Some("rank");
    if (settings.is_on(Key::Reranking) || pools_by_rank) && !server.model()?.has_classifier() {
        let help = "use a reranker's GGUF that has the tensor `cls.weight` or `cls.output.weight`";
        sink.add(server.place(Key::Model), "this model has no classifier head, so it cannot score documents", help)
            .with_related(server.place(if pools_by_rank { Key::Pooling } else { Key::Reranking }), "asked for here");
    }
    Ok(())
}
