use crate::base::units::show_size;
use crate::check::lint::prelude::*;
use crate::estimate::RamVerdict;

pub static RULE: Rule = Rule {
    id: "ram-outgrown",
    severity: Severity::Warning,
    summary: "Prompt caches and checkpoints can together outgrow the host's RAM.",
    why: "Each server keeps up to 8 GiB of idle prompts unless `cache_ram` says otherwise, and checkpoints for \
          every slot. They fill over hours, and then the kernel kills a server.",
    bad: "cache_ram: 40GiB\n# other.yaml\nport: 8081\ncache_ram: 40GiB",
    good: "cache_ram: 24GiB\n# other.yaml\nport: 8081\ncache_ram: 24GiB",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    for host in &survey.fleet.hosts {
        let account = &survey.fullest(host).ram;
        let growing = account.charges.iter().filter(|(_, share)| share.growth > 0);
        let users: Vec<_> = growing.filter_map(|(name, share)| Some((survey.server(name)?, share.growth))).collect();
        let has_no_limit = |server: &Server| server.settings().int(Key::CacheRam) == Some(-1);
        for (server, _) in users.iter().filter(|(server, _)| has_no_limit(server)) {
            sink.add(server.place(Key::CacheRam), "the prompt cache has no limit", "give `cache_ram` a size")
                .about([server.name()]);
        }
        if let Some(((largest, _), total)) = users.iter().max_by_key(|(_, growth)| *growth).zip(account.total)
            && account.verdict() == RamVerdict::GrowthExceeds
        {
            let sum = account.sum();
            let (growth, left) = (show_size(sum.growth), show_size(total - sum.required()));
            let message = format!(
                "prompt caches and checkpoints on {} can grow to {growth}, and {left} is left for them",
                host.name
            );
            let span = if largest.sets(Key::CacheRam) { largest.place(Key::CacheRam) } else { host.place("ram") };
            sink.add(
                span,
                message,
                "lower `cache_ram`, which is 8 GiB for each server unless set, or `ctx_checkpoints`",
            )
            .about(users.iter().map(|(server, _)| server.name()));
        }
    }
}
