use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "never-fits",
    severity: Severity::Warning,
    summary: "A stopped profile would not fit on its host even alone.",
    why: "A stopped profile is kept to be started some day, and no other server's leaving would make room for this one.",
    bad: "state: stopped\ngpus: [0]\nctx_per_slot: 128k\nparallel: 2",
    good: "state: stopped\ngpus: [0]\nctx_per_slot: 64k\nparallel: 2",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    // One that overrules the estimate would be started in spite of it.
    let stopped = survey
        .servers
        .iter()
        .filter(|server| server.profile.is_stopped() && !super::allows_overfilling(server.profile));
    for (server, demand) in stopped.filter_map(|server| Some((server, server.demand()?))) {
        let (name, host) = (server.name(), &server.profile.host.name);
        if let Some(shortfall) = survey.facts.empty_ledger(host).shortfalls_with(&demand).first() {
            let message = format!("`{name}` would not fit on {host} even alone: {shortfall}");
            sink.add(server.place(Key::CtxSize), message, format!("`fleet fit {name}` shows what would fit"))
                .about([name]);
        }
    }
}
