use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "overridden-key",
    severity: Severity::Warning,
    summary: "`extra_args` overrules a key in the same file.",
    why: "The later flag wins, so the key that a reader sees is not what runs.",
    bad: "parallel: 2\nextra_args: [-np, 4]",
    good: "parallel: 4",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let profile = server.profile;
    for (&key, origin) in &server.resolved.origins {
        let Some((written, place)) = profile.settings.get(key).zip(profile.place(key.name())) else { continue };
        let written = profile.normalised_value(key, written.clone());
        if matches!(origin, Origin::Argument(_))
            && !key.adds_up()
            && profile.lock_on(key.name()).is_none()
            && place.source.name == server.place(key).source.name
            && server.settings().get(key) != Some(&written)
        {
            sink.add(server.place(key), format!("this overrules `{}: {written}`", key.name()), "keep one of the two")
                .with_related(place, "never takes effect");
        }
    }
    Ok(())
}
