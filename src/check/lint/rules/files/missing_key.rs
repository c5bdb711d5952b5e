use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "missing-key",
    severity: Severity::Error,
    summary: "A key that has no default is not set.",
    why: "With no model, llama-server starts as a router and looks healthy. With no context size, it takes one that \
          depends on the memory that is free.",
    bad: "ctx_size: null",
    good: "ctx_per_slot: 8k",
    can_be_allowed: false,
    check: Check::Files(Fault::MissingKey),
};
