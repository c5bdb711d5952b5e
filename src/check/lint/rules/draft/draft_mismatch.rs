use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "draft-mismatch",
    severity: Severity::Error,
    summary: "The draft is made for another model.",
    why: "An ordinary draft needs the model's vocabulary, or the server serves without it. The oldest builds \
          translate each token instead, which is a warning. A draft head must read hidden states of the model's \
          width.",
    bad: "speculative: {model: qwen3-0.6b-q8_0.gguf, type: draft-simple}",
    good: "speculative: {model: eagle3-llama31-8b-f16.gguf, type: draft-eagle3}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let Some(draft) = server.digest(Key::DraftModel)? else { return Ok(()) };
    let model = server.model()?;
    let (cause, is_mild) = match Drafter::of(draft) {
        Drafter::Eagle | Drafter::Block(_) => (width_mismatch(model, draft), false),
        Drafter::Simple | Drafter::Mtp => {
            let mismatch = model.vocabulary.as_ref().zip(draft.vocabulary.as_ref()).and_then(|(a, b)| a.mismatch(b));
            let translates =
                server.known_build().is_ok_and(|build| !build.has_trait(ReleaseTrait::NeedsDraftVocabulary));
            (mismatch.map(|cause| format!("the draft has another vocabulary: {cause}")), translates)
        }
    };
    if let Some(cause) = cause {
        let help = "use a draft from the model's own family, or `type: ngram-mod`, which needs none";
        sink.add(server.place(Key::DraftModel), cause, help)
            .warning_if(is_mild)
            .with_related(server.place(Key::Model), "the model");
    }
    Ok(())
}

/// A head's first matrix takes the states of some of the model's layers, side by side.
fn width_mismatch(model: &Digest, draft: &Digest) -> Option<String> {
    let read = draft.tensor("fc.weight")?.shape.columns().checked_div(draft.target_layers().len() as u64)?;
    let width = model.count("embedding_length")?;
    // A model with several residual streams hands over all of them.
    (!read.is_multiple_of(width)).then(|| format!("the draft reads a model of width {read}, and this one has {width}"))
}
