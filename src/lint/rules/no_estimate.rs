use super::prelude::*;
use crate::facts::GapKind;

pub static RULE: Rule = Rule {
    id: "no-estimate",
    severity: Severity::Error,
    summary: "A server's memory cannot be estimated.",
    why: "Unknown is not a pass: with one server's memory unknown, nothing on its cards is known to fit. For a \
          stopped profile whose model is not in the lock, the check is only skipped.",
    bad: "model: not-locked.gguf",
    good: "model: llama31-8b-q4_k_m.gguf",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Gap> {
    // A saved `--help` that cannot be read is a fault too, although the estimate can do without it.
    let broken_help = server.build.as_ref().err().filter(|gap| gap.kind == GapKind::Fault);
    for gap in broken_help.into_iter().chain(server.estimate.as_ref().err()) {
        match gap.kind {
            GapKind::Reported => {}
            GapKind::Unknown if !server.profile.is_running => return Err(gap.clone()),
            GapKind::Unknown | GapKind::Fault => {
                sink.add(&gap.span, &gap.message, &gap.cure);
            }
        }
    }
    Ok(())
}
