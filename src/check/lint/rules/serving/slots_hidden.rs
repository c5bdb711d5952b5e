use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "slots-hidden",
    severity: Severity::Warning,
    summary: "`/slots` is turned off, and the supervisor depends on it.",
    why: "Without it a stop cannot wait for running requests, and a stuck server looks healthy. The route needs \
          the API key, so a key hides it from others.",
    bad: "slots: false",
    good: "api_key_file: /etc/llama/key",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    if server.settings().is_off(Key::Slots) {
        let message = "without `/slots`, a stop cuts requests off, and a stall goes unnoticed";
        sink.add(server.place(Key::Slots), message, "remove it; `api_key_file` keeps the route private");
    }
    Ok(())
}
