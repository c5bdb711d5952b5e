use crate::base::units::show_size;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "ram-overfilled",
    severity: Severity::Error,
    summary: "The running servers on a host need more RAM than it has.",
    why: "This counts what the kernel cannot take back: weights that are copied instead of mapped, caches kept in \
          RAM, and buffers. Mapped weights may exceed RAM, at a cost in speed.",
    bad: "model: glm45-air-q4_k_m.gguf\ngpus: []\nload_mode: none",
    good: "model: qwen3-30b-a3b-q4_k_m.gguf\ncpu_moe: true\nload_mode: none",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    for host in &survey.fleet.hosts {
        let account = &survey.ledger(host).ram;
        let users =
            || account.charges.iter().filter_map(|(name, share)| Some((survey.server(name)?, share.required())));
        let Some(total) = account.total else {
            let cure = format!("run `fleet lock --host {}`, or declare its `ram`", host.name);
            let blocker =
                Blocker::unknown(host.place("ram"), format!("the RAM of {} is not in the lock", host.name), cure);
            let counted =
                survey.on_host(host).filter(|server| !server.profile.is_stopped() && server.demand().is_some());
            counted.for_each(|server| sink.skip(server.profile, &blocker));
            continue;
        };
        if let Some((largest, _)) = users().max_by_key(|(_, required)| *required)
            && let Some(shortfall) = survey.ledger(host).shortfalls().into_iter().find(|short| short.card.is_none())
        {
            let (total, required) = (show_size(total), show_size(account.sum().required()));
            let is_copied =
                largest.settings().text(Key::LoadMode).is_some_and(|mode| !["auto", "mmap"].contains(&mode));
            let (key, help) = match is_copied {
                true => {
                    (Key::LoadMode, "with `load_mode: mmap`, weights need not all be in RAM at once; or stop a server")
                }
                false => (Key::CtxSize, "shorten the context, move more to the cards, or stop a server"),
            };
            let short = show_size(shortfall.bytes);
            let message =
                format!("{} has {total} of RAM, and its servers need {required}: it is {short} short", host.name);
            let finding = sink.add(largest.place(key), message, help);
            finding.shortfall = Some(shortfall);
            finding
                .about([largest.name()])
                .about(users().map(|(server, _)| server.name()).filter(|name| *name != largest.name()));
        }
    }
}
