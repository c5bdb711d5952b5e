use crate::check::lint::prelude::*;
use crate::config::Manager;

pub static RULE: Rule = Rule {
    id: "needs-privilege",
    severity: Severity::Warning,
    summary: "A raised `prio` takes a right that only a system unit can be given.",
    why: "llama-server then logs a warning, and runs as usual. An account has the right if its limits `rtprio` and \
          `nice` were raised, or if it is root.",
    bad: "prio: 2",
    good: "prio: 2\n# fleet.yaml\nhosts: {den: {systemd: system}}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let profile = server.profile;
    if server.settings().raises_priority() && (profile.host.systemd == Manager::User || profile.runtime.is_image()) {
        let (place, cure) = match profile.runtime.is_image() {
            true => ("its container", "remove `prio`"),
            false => ("a user unit", "give the host `systemd: system`, or remove `prio`"),
        };
        sink.add(server.place(Key::Prio), format!("{place} may not raise a priority"), cure);
    }
    Ok(())
}
