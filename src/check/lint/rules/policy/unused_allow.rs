use crate::check::lint::allow::Used;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unused-allow",
    severity: Severity::Warning,
    summary: "An `allow` silences nothing.",
    why: "Left in place, it would hide the next real finding. One in `defaults` or a base is in use if any profile \
          needs it.",
    bad: "allow: {public-without-key: a closed network}",
    good: "bind: 0.0.0.0\nallow: {public-without-key: a closed network}",
    can_be_allowed: false,
    check: Check::Allowances(check),
};

fn check(survey: &Survey, used: &Used, sink: &mut Sink) {
    // A profile that was not checked in full may well need what it allows.
    if !survey.fleet.unresolved.is_empty() {
        return;
    }
    let is_in_doubt =
        |server: &&Server| server.profile.is_stopped() || server.estimate.is_err() || server.build.is_err();
    let in_doubt = survey.servers.iter().filter(is_in_doubt).flat_map(|server| &server.profile.allow);
    let in_doubt: Used = in_doubt.map(|allowed| &allowed.span).collect();
    for server in &survey.servers {
        for Allowance { rule, span } in &server.profile.allow {
            let is_lints = Rule::find(rule).is_some_and(|rule| rule.can_be_allowed && !rule.needs_host());
            if is_lints && !used.contains(span) && !in_doubt.contains(span) {
                sink.add(span, format!("`{rule}` is allowed, and finds nothing"), "remove it").about([server.name()]);
            }
        }
    }
}
