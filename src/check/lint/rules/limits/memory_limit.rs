use crate::base::units::show_size;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "memory-limit",
    severity: Severity::Error,
    summary: "A server needs more RAM than its unit allows.",
    why: "Past `MemoryMax` the kernel kills the server, and past `MemoryHigh` it all but stops it. The prompt cache and \
          checkpoints count too, since they fill over hours.",
    bad: "service: {unit: {MemoryMax: 6G}}",
    good: "service: {unit: {MemoryMax: 6G}}\ncache_ram: 2GiB",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let host_ram = server.facts.host(&server.profile.host).ram;
    let (Some((limit, directive)), Ok(estimate)) = (server.profile.service.memory_limit(host_ram), &server.estimate)
    else {
        return Ok(());
    };
    let (required, grown) = (estimate.ram.required(), estimate.ram.required() + estimate.ram.growth);
    let allowed = format!("`{}` allows {}", directive.name, show_size(limit));
    if required > limit {
        let message = format!("it needs {} of RAM, and {allowed}", show_size(required));
        sink.add(&directive.span, message, "raise the limit, or keep less in RAM");
    } else if grown > limit {
        let message = format!("it can grow to {} of RAM, and {allowed}", show_size(grown));
        sink.add(&directive.span, message, "raise the limit, or lower `cache_ram` or `ctx_checkpoints`");
    }
    Ok(())
}
