use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "batch-below-slots",
    severity: Severity::Error,
    summary: "A batch has room for fewer tokens than there are slots.",
    why: "Each busy slot needs a token in every batch. Builds from mid-2026 abort at start; older ones start, \
          which is a warning.",
    bad: "parallel: 16\nbatch_size: 8",
    good: "parallel: 16\nbatch_size: 512",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let limits =
        [Key::BatchSize, Key::CtxSize].into_iter().chain(settings.serves_embeddings().then_some(Key::UbatchSize));
    let tightest = limits.filter_map(|key| Some((settings.int(key).filter(|&tokens| tokens > 0)?, key))).min();
    if let Some(((batch, key), slots)) = tightest.zip(settings.int(Key::Parallel))
        && batch < slots
    {
        let is_mild = !server.known_build()?.has_trait(ReleaseTrait::AbortsOnBatchBelowSlots);
        let message = format!("a batch of {batch} tokens cannot serve {slots} slots");
        sink.add(server.place(key), message, format!("raise `{}` to {slots} or more", key.name()))
            .warning_if(is_mild)
            .with_related(server.place(Key::Parallel), "the slots");
    }
    Ok(())
}
