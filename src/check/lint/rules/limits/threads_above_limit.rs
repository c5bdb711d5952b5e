use crate::base::count;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "threads-above-limit",
    severity: Severity::Warning,
    summary: "A server has more threads than its unit or its container has CPUs.",
    why: "Its threads spin while they wait for each other, and use up the quota doing so, which makes it many times \
          slower. Unless `threads` is set, llama-server takes one for each core of the whole machine.",
    bad: "threads: 48\nservice: {unit: {CPUQuota: 200%}}",
    good: "threads: 2\nservice: {unit: {CPUQuota: 200%}}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, settings) = (server.profile, server.settings());
    let of_unit = profile.service.cpu_limit().map(|(cpus, directive)| (cpus, format!("`{}`", directive.name)));
    let of_host = server.facts.host(&profile.host).cpu_limit().map(|cpus| (cpus, profile.host.name.clone()));
    let Some((cpus, whose)) = of_unit.into_iter().chain(of_host).min() else { return Ok(()) };
    let (allowed, cure) =
        (format!("{whose} allows {}", count(cpus as usize, "CPU")), |key| format!("write `{key}: {cpus}`"));
    for key in [Key::Threads, Key::ThreadsBatch, Key::DraftThreads] {
        if let Some(threads) = settings.int(key).filter(|threads| *threads > i64::from(cpus)) {
            sink.add(server.place(key), format!("it has {threads} threads, and {allowed}"), cure(key.name()));
        }
    }
    let has_work = server.gpus.as_ref().is_ok_and(Vec::is_empty)
        || [Key::CpuMoe, Key::NCpuMoe, Key::OverrideTensor].iter().any(|key| settings.has(*key))
        || server.estimate.as_ref().is_ok_and(|estimate| estimate.ram.kv > 0);
    if has_work && settings.int(Key::Threads).is_none_or(|threads| threads < 1) {
        let message = format!("it takes a thread for each core of the machine, and {allowed}");
        sink.add(server.place(Key::Threads), message, cure(Key::Threads.name()));
    }
    Ok(())
}
