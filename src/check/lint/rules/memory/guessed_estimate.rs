use crate::check::lint::prelude::*;
use crate::estimate::Note;

pub static RULE: Rule = Rule {
    id: "guessed-estimate",
    severity: Severity::Warning,
    summary: "Part of a server's memory is a guess.",
    why: "The estimate then has a wide margin, and may still be wrong. `fleet lock` settles it by asking the build, \
          and where no build can say, `fleet lock --measure` does once the server runs.",
    bad: "model: unknown-architecture.gguf",
    good: "model: llama31-8b-q4_k_m.gguf",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for note in server.estimate.iter().flat_map(|estimate| &estimate.notes).filter(|note| note.is_doubt()) {
        let span = match note {
            Note::OutlinedProjector { .. } => server.place(Key::Mmproj),
            Note::OutlinedSplitMode { .. } => server.place(Key::SplitMode),
            Note::OutlinedFork { .. } => server.profile.runtime.place_of_supply(),
            _ => server.place(Key::Model),
        };
        let cure = match note.is_settled_by_probe() && server.sizing().is_ok() {
            true => format!("run `fleet lock {}`, which asks its build", server.name()),
            false => format!("leave room to spare, apply it, and run `fleet lock {} --measure`", server.name()),
        };
        sink.add(span, note.to_string(), cure);
    }
    Ok(())
}
