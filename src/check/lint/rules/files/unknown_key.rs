use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unknown-key",
    severity: Severity::Error,
    summary: "A key is not one that fleet knows.",
    why: "A misspelt key would leave its setting at the default. A flag that has no key goes in `extra_args`.",
    bad: "ubatch_sise: 1024",
    good: "ubatch_size: 1024",
    can_be_allowed: false,
    check: Check::Files(Fault::UnknownKey),
};
