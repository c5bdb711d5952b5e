use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unknown-name",
    severity: Severity::Error,
    summary: "A host, runtime or base profile is named, but not defined.",
    why: "`host` is the machine that runs the server. The address to listen on is `bind`.",
    bad: "host: 127.0.0.1",
    good: "bind: 127.0.0.1",
    can_be_allowed: false,
    check: Check::Files(Fault::UnknownName),
};
