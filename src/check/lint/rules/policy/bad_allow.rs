use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "bad-allow",
    severity: Severity::Error,
    summary: "`allow` names a rule that does not exist, or that cannot be allowed.",
    why: "It would silence nothing. A rule cannot be allowed when nothing could be deployed with its finding in \
          place.",
    bad: "bind: 0.0.0.0\napi_key_file: /etc/llama/key\nallow: {public-without-kee: a closed network}",
    good: "bind: 0.0.0.0\nallow: {public-without-key: a closed network}",
    can_be_allowed: false,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for Allowance { rule, span } in &server.profile.allow {
        match Rule::find(rule) {
            Some(found) if found.can_be_allowed => continue,
            Some(_) => {
                sink.add(span, format!("`{rule}` cannot be allowed"), "remove this, and correct what the rule finds")
            }
            None => {
                let near = closest(rule, Rule::all().map(|rule| rule.id));
                let help =
                    near.map_or("`fleet explain` lists the rules".into(), |near| format!("did you mean `{near}`?"));
                sink.add(span, format!("there is no rule `{rule}`"), help)
            }
        };
    }
    Ok(())
}
