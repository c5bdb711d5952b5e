use std::cmp::Ordering;

use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "batch-lowered",
    severity: Severity::Warning,
    summary: "llama-server will lower `ubatch_size` or `batch_size` to match the other.",
    why: "`ubatch_size` is never above `batch_size`, and for embeddings the two are equal. The larger value is \
          dropped.",
    bad: "ubatch_size: 4096",
    good: "ubatch_size: 4096\nbatch_size: 4096",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let Some((batch, ubatch @ 1..)) = settings.int(Key::BatchSize).zip(settings.int(Key::UbatchSize)) else {
        return Ok(());
    };
    let (lowered, limit) = match ubatch.cmp(&batch) {
        Ordering::Greater => (Key::UbatchSize, Key::BatchSize),
        Ordering::Less if settings.serves_embeddings() => (Key::BatchSize, Key::UbatchSize),
        _ => return Ok(()),
    };
    if server.sets(lowered) && server.profile.is_whole {
        let (low, high) = (batch.min(ubatch), batch.max(ubatch));
        let message = format!("`{}` will be {low}, the same as `{}`, and not {high}", lowered.name(), limit.name());
        sink.add(server.place(lowered), message, format!("write `{}: {high}` as well", limit.name()))
            .with_related(server.place(limit), "limited by this");
    }
    Ok(())
}
