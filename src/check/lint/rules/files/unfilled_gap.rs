use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unfilled-gap",
    severity: Severity::Error,
    summary: "A value is still `TODO`.",
    why: "`fleet import` writes `TODO` for a value that it cannot know, with a comment that says what belongs there. \
          Replace it. In quotes, the word is ordinary text.",
    bad: "ctx_size: TODO  # write the tokens of context",
    good: "ctx_size: 8k",
    can_be_allowed: false,
    check: Check::Files(Fault::Todo),
};
