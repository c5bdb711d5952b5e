use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "cache-not-kept",
    severity: Severity::Error,
    summary: "A setting stands in the way of `keep_cache`.",
    why: "fleet chooses the folder that slots are saved in, and a server that caches no prompt would reuse none of them.",
    bad: "service: {keep_cache: true}\ncache_prompt: false\n# fleet.yaml\nhosts: {den: {gateway: {}}}",
    good: "service: {keep_cache: true}\n# fleet.yaml\nhosts: {den: {gateway: {}}}",
    can_be_allowed: false,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let obstacles = [
        (Key::SlotSavePath, settings.has(Key::SlotSavePath), "`keep_cache` has a private folder of its own"),
        (Key::CachePrompt, settings.is_off(Key::CachePrompt), "nothing that `keep_cache` restores would be reused"),
    ];
    for (key, _, message) in
        obstacles.into_iter().filter(|(_, is_set, _)| *is_set && server.profile.service.keep_cache.is_some())
    {
        sink.add(server.place(key), message, format!("remove `{}`, or `keep_cache`", key.name()));
    }
    Ok(())
}
