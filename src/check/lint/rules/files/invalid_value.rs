use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "invalid-value",
    severity: Severity::Error,
    summary: "A value has the wrong type, or is out of range.",
    why: "llama-server would refuse it, or read it as something else.",
    bad: "sampling: {top_p: 95}",
    good: "sampling: {top_p: 0.95}",
    can_be_allowed: false,
    check: Check::Files(Fault::InvalidValue),
};
