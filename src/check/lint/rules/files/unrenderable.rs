use crate::check::lint::prelude::*;
use crate::render::refusals;

pub static RULE: Rule = Rule {
    id: "unrenderable",
    severity: Severity::Error,
    summary: "A value cannot reach the server as it is written.",
    why: "Text reaches the process byte for byte, or is refused here. A unit's directives are one line each, a file \
          to ship must exist, and a host that is reached over SSH has no use for a path relative to this checkout.",
    bad: "service: {unit: {ExecStart: /bin/true}}",
    good: "service: {unit: {Nice: 5}}",
    can_be_allowed: false,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for blocker in refusals(server) {
        sink.add(&blocker.span, blocker.message, blocker.cure);
    }
    Ok(())
}
