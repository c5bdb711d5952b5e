use crate::base::units::show_size;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "no-room-on-demand",
    severity: Severity::Error,
    summary: "An on-demand server does not fit beside the running ones.",
    why: "Running servers are never unloaded, so each on-demand one must fit beside all of them, on every card and \
          in RAM. On-demand servers need not fit beside each other. If a measurement proves the estimate wrong, \
          `allow` overrules it, and the server is then loaded alone.",
    bad: "state: on-demand\ngpus: [0]\nctx_size: 100k\n# other.yaml\nport: 8081\ngpus: [0]\n# fleet.yaml\nhosts: {den: {gateway: {}}}",
    good: "state: on-demand\ngpus: [0]\nctx_size: 100k\n# other.yaml\nstate: on-demand\nport: 8081\ngpus: [0]\n# fleet.yaml\n\
           hosts: {den: {gateway: {}}}",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

/// `solve` puts settings that fit in its place, if it finds any.
const HELP: &str =
    "make it smaller, or give a running server `state: on-demand` too; `fleet fit` shows what takes the memory";
const NEIGHBOURS_NAMED: usize = 8;

fn check(survey: &Survey, sink: &mut Sink) {
    for server in survey.servers.iter().filter(|server| server.profile.is_on_demand()) {
        let (Some(demand), host) = (server.demand(), &server.profile.host) else { continue };
        let ledger = survey.ledger(host);
        for shortfall in ledger.shortfalls_with(&demand) {
            let mut running: Vec<(&str, u64)> = match shortfall.card.and_then(|card| ledger.gpus.get(card)) {
                Some(account) => account.charges.iter().map(|(name, share)| (name.as_str(), share.budget())).collect(),
                None => ledger.ram.charges.iter().map(|(name, share)| (name.as_str(), share.required())).collect(),
            };
            running.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
            let company = if running.is_empty() { "even alone" } else { "beside the running servers" };
            let message = format!("`{}` does not fit on {} {company}: {shortfall}", server.name(), host.name);
            let finding = sink.add(server.place(Key::CtxSize), message, HELP);
            finding.shortfall = Some(shortfall);
            if let Some((largest, bytes)) =
                running.first().and_then(|(name, bytes)| Some((survey.server(name)?, *bytes)))
            {
                finding.with_related(
                    largest.place(Key::CtxSize),
                    format!("`{}` takes {}", largest.name(), show_size(bytes)),
                );
            }
            finding.about([server.name()]).about(running.iter().take(NEIGHBOURS_NAMED).map(|(name, _)| *name));
        }
    }
}
