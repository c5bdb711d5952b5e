use crate::check::lint::prelude::*;
use crate::config::{Source, Span};

pub static RULE: Rule = Rule {
    id: "stray-profile",
    severity: Severity::Warning,
    summary: "A subfolder of `profiles/` holds YAML, which is neither checked nor deployed.",
    why: "Only the files directly in `profiles/` are profiles. A subfolder whose name starts with `_` or `.` is taken \
          to be put aside on purpose.",
    bad: "port: 8080\n# archive/old.yaml\nport: 8081",
    good: "port: 8080\n# _archive/old.yaml\nport: 8081",
    can_be_allowed: false,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    for file in &survey.fleet.strays {
        let message = format!("{file} is in a subfolder, so it and any YAML beside it are not profiles");
        let help = "move it up into `profiles/`, or start the subfolder's name with `_` to keep it aside";
        sink.add(&Span::start_of(&Source::new(file, "")), message, help);
    }
}
