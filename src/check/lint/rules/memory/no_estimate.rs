use crate::check::lint::prelude::*;
use crate::config::facts::BlockerKind;
use crate::llama::FileRole;

pub static RULE: Rule = Rule {
    id: "no-estimate",
    severity: Severity::Error,
    summary: "A server's memory cannot be estimated: a file is not in the lock, or a device or override is wrong.",
    why: "Unknown is not a pass: with one server's memory unknown, nothing on its cards is known to fit. For a \
          stopped profile whose model is not in the lock, the check is only skipped.",
    bad: "model: not-locked.gguf",
    good: "model: llama31-8b-q4_k_m.gguf",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    // A saved `--help` that cannot be read is a fault too, although the estimate can do without it.
    let broken_help = server.build.clone().err().filter(|blocker| blocker.kind == BlockerKind::Fault);
    // The estimate stops at the first file that is missing.
    let files = server.settings().files().filter(|(_, role, _)| *role == FileRole::Gguf && server.profile.is_whole);
    let missing =
        files.filter_map(|(key, _, path)| server.facts.model(&server.profile.host, path, server.place(key)).err());
    let own = server.estimate.as_ref().err().filter(|blocker| !is_unsupported_type(server, blocker)).cloned();
    for blocker in broken_help.into_iter().chain(own).chain(missing) {
        match blocker.kind {
            BlockerKind::Reported => {}
            BlockerKind::Unknown if server.profile.is_stopped() => return Err(blocker),
            BlockerKind::Unknown | BlockerKind::Fault => {
                sink.add(&blocker.span, &blocker.message, &blocker.cure);
            }
        }
    }
    Ok(())
}

/// `unsupported-flag` has a better cure for a cache type that the build does not have either.
fn is_unsupported_type(server: &Server, blocker: &Blocker) -> bool {
    server.caches().flat_map(|cache| [cache.k, cache.v]).any(|key| {
        let listed = server.known_build().map_or(&[][..], |build| build.words(key));
        let is_refused = server
            .settings()
            .text(key)
            .is_some_and(|name| !listed.is_empty() && !listed.iter().any(|word| word == name));
        is_refused && blocker.span == *server.place(key)
    })
}
