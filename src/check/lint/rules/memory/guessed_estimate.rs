use crate::check::lint::prelude::*;
use crate::estimate::Note;

pub static RULE: Rule = Rule {
    id: "guessed-estimate",
    severity: Severity::Warning,
    summary: "Part of a server's memory is a guess.",
    why: "The estimate then has a wide margin, and may still be wrong. Compare it with what the running server \
          takes, and allow this rule once you have.",
    bad: "gpus: [0, 1]\nsplit_mode: tensor",
    good: "gpus: [0, 1]\nsplit_mode: layer",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for note in server.estimate.iter().flat_map(|estimate| &estimate.notes).filter(|note| note.is_doubt()) {
        let span = match note {
            Note::OutlinedProjector { .. } => server.place(Key::Mmproj),
            Note::OutlinedSplitMode { .. } => server.place(Key::SplitMode),
            Note::OutlinedBackend(_) => server.profile.runtime.place("backend"),
            _ => server.place(Key::Model),
        };
        sink.add(span, note.to_string(), "leave room to spare, and compare `fleet fit` with what the server takes");
    }
    Ok(())
}
