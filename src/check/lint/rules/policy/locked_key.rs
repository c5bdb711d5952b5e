use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "locked-key",
    severity: Severity::Error,
    summary: "A key is changed although a layer under it has locked it.",
    why: "`locked` marks the values that someone depends on. It binds child profiles, `extra_args` and `LLAMA_ARG_*` \
          variables alike.",
    bad: "cache_type_k: f16\nlocked: [cache_type_k]\nextra_args: [-ctk, q8_0, -ctv, q8_0]",
    good: "cache_type_k: f16\nlocked: [cache_type_k]",
    can_be_allowed: false,
    check: Check::Server(check),
};

const HELP: &str = "leave it as it is, or take it out of `locked` where that is set";

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let profile = server.profile;
    for lock in &profile.locks {
        if let Some(span) = &lock.broken_at {
            sink.add(span, format!("`{}` is locked", lock.key), HELP).with_related(&lock.span, "locked here");
        }
    }
    for (&key, origin) in &server.resolved.origins {
        let written = profile.settings.get(key).map(|value| profile.normalised_value(key, value.clone()));
        if let Some(lock) = profile.lock_on(key.name())
            && *origin != Origin::Key
            && written.as_ref() != server.settings().get(key)
        {
            sink.add(server.place(key), format!("`{}` is locked", key.name()), HELP)
                .with_related(&lock.span, "locked here");
        }
    }
    Ok(())
}
