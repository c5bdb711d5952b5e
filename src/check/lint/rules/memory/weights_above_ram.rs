use std::collections::HashMap;

use crate::base::units::show_size;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "weights-above-ram",
    severity: Severity::Warning,
    summary: "The weights that are mapped on a host are more than its RAM can hold.",
    why: "It works, but the kernel reads them from disk again and again, so the disk sets the speed.",
    bad: "model: glm45-air-q4_k_m.gguf\ngpus: []\ncache_ram: 0",
    good: "model: glm45-air-q4_k_m.gguf\nn_cpu_moe: 36\nload_mode: mmap",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    for host in &survey.fleet.hosts {
        let account = &survey.fullest(host).ram;
        let Some(left) = account.total.and_then(|total| total.checked_sub(account.sum().required())) else { continue };
        let mapping = account.charges.iter().filter(|(_, share)| share.mapped > 0);
        let users: Vec<_> = mapping.filter_map(|(name, share)| Some((survey.server(name)?, share.mapped))).collect();
        // Servers that map one file share its pages.
        let mut by_file: HashMap<Option<&str>, u64> = HashMap::new();
        for (server, mapped) in &users {
            let most = by_file.entry(server.settings().text(Key::Model)).or_default();
            *most = (*most).max(*mapped);
        }
        let mapped = by_file.into_values().fold(0, u64::saturating_add);
        if let Some((largest, _)) = users.iter().max_by_key(|(_, mapped)| *mapped).filter(|_| mapped > left) {
            let message = format!(
                "{} of weights are mapped on {}, and {} of RAM is left for them",
                show_size(mapped),
                host.name,
                show_size(left)
            );
            sink.add(
                largest.place(Key::Model),
                message,
                "move more to the cards, or use a smaller file; allow this if the disk is fast enough",
            )
            .about(users.iter().map(|(server, _)| server.name()));
        }
    }
}
