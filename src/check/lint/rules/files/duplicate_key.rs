use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "duplicate-key",
    severity: Severity::Error,
    summary: "One thing is set twice in a file, or by two files.",
    why: "Most YAML readers let the last one win in silence. A short form and its long form are the same key, and \
          `ctx_size` and `ctx_per_slot` both set the context.",
    bad: "ctx: 8k\nctx_size: 16k",
    good: "ctx_size: 16k",
    can_be_allowed: false,
    check: Check::Files(Fault::DuplicateKey),
};
