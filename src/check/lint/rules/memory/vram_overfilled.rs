use std::cmp::Reverse;

use crate::base::units::show_size;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "vram-overfilled",
    severity: Severity::Error,
    summary: "The running servers on a card need more than it has.",
    why: "Each server is budgeted at full load, with a margin for the estimate's own error, and the card's \
          `other_use` and `headroom` are kept back. `fleet fit` shows the parts. If a measurement proves the \
          estimate wrong, `allow` overrules it.",
    bad: "gpus: [0]\nctx_per_slot: 128k\nparallel: 2",
    good: "gpus: [0]\nctx_per_slot: 64k\nparallel: 2",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

const NEIGHBOURS_SHOWN: usize = 3;
/// `solve` puts settings that fit in its place, if it finds any.
const HELP: &str =
    "let servers take turns, stop one, or move one to another card; `fleet fit` shows what takes the memory";

fn check(survey: &Survey, sink: &mut Sink) {
    for server in survey.servers.iter().filter(|server| !server.profile.is_stopped()) {
        if let Err(blocker) = &server.estimate {
            sink.skip(server.profile, blocker);
        }
    }
    for host in &survey.fleet.hosts {
        let ledger = survey.ledger(host);
        for shortfall in ledger.shortfalls() {
            let Some(index) = shortfall.card else { continue };
            let account = &ledger.gpus[index];
            let mut users: Vec<_> = account
                .charges
                .iter()
                .filter_map(|(name, share)| Some((survey.server(name)?, share.budget())))
                .collect();
            users.sort_by_key(|(_, budget)| Reverse(*budget));
            let Some((largest, _)) = users.first() else { continue };
            let (card, short, budget) =
                (&account.capacity.card.name, show_size(shortfall.bytes), show_size(account.budget()));
            let who = if users.len() == 1 {
                format!("`{}` needs", largest.name())
            } else {
                format!("{} servers need", users.len())
            };
            let message = format!("card {index} of {} ({card}) is {short} short: {who} {budget}", host.name);
            let finding = sink.add(largest.place(Key::CtxSize), message, HELP);
            finding.shortfall = Some(shortfall);
            for (server, budget) in users.iter().skip(1).take(NEIGHBOURS_SHOWN) {
                finding.with_related(
                    server.place(Key::CtxSize),
                    format!("`{}` takes {}", server.name(), show_size(*budget)),
                );
            }
            finding.about(users.iter().map(|(server, _)| server.name()));
        }
    }
}
