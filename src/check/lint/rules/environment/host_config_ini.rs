use crate::check::lint::prelude::*;
use crate::render::CONFIG_INI;

pub static RULE: Rule = Rule {
    id: CONFIG_INI,
    severity: Severity::Error,
    summary: "The host has an `/etc/llama.cpp/config.ini`.",
    why: "Newer builds read settings from that file, and no flag stops them, so what runs would not be what was \
          checked. Lint cannot see the host: `plan` and `apply` check this. Remove the file, or allow it.",
    bad: "",
    good: "allow: {host-config-ini: it only sets the log format}",
    can_be_allowed: true,
    check: Check::Plan,
};
