use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "shared-pool",
    severity: Severity::Warning,
    summary: "The slots draw on one pool of context, and together may ask for more than it holds.",
    why: "When the pool fills, every running request fails, not only the longest.",
    bad: "parallel: 4\nkv_unified: true",
    good: "parallel: 4\nkv_unified: true\nkv_unified_per_slot: 2k",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    if !settings.is_on(Key::KvUnified) || settings.int(Key::Parallel) == Some(1) {
        return Ok(());
    }
    let estimate = server.known_estimate()?;
    let pool = (settings.int(Key::CtxSize).unwrap_or_default() as u64).next_multiple_of(256);
    let (slots, each) = (estimate.slots, estimate.ctx_per_slot);
    if slots * each > pool && !estimate.caches.is_empty() {
        let help = match server.known_build() {
            Ok(build) if !build.supports(Key::KvUnifiedPerSlot) => {
                "remove `kv_unified`, so that each slot has its own".into()
            }
            _ => format!("remove `kv_unified`, or write `kv_unified_per_slot: {}`", pool / slots),
        };
        let message = format!("{slots} slots may each take {each} tokens from one pool of {pool}");
        sink.add(server.place(Key::KvUnified), message, help).with_related(server.place(Key::CtxSize), "the pool");
    }
    Ok(())
}
