use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "yaml-syntax",
    severity: Severity::Error,
    summary: "A file is not YAML, or is past a limit.",
    why: "Nothing in the file can be checked until it parses. A file may be 1 MiB, nest 64 deep, and expand through \
          aliases to 200,000 values or 16 MiB.",
    bad: "sampling: {top_k: 20",
    good: "sampling: {top_k: 20}",
    can_be_allowed: false,
    check: Check::Files(Fault::Syntax),
};
