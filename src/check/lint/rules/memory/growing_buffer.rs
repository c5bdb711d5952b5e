use crate::check::lint::prelude::*;
use crate::estimate::Note;

pub static RULE: Rule = Rule {
    id: "growing-buffer",
    severity: Severity::Warning,
    summary: "A compute buffer grows past the budget as a slot fills.",
    why: "For some models with sparse attention, llama-server reserves less than a full context needs. It starts, and \
          runs out of memory in a long conversation.",
    bad: "model: minimax-m3-cut-q4_k.gguf\ngpus: [0, 1]\nctx_size: 64k\nubatch_size: 512",
    good: "model: minimax-m3-cut-q4_k.gguf\ngpus: [0, 1]\nctx_size: 32k\nubatch_size: 256",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let notes = server.estimate.iter().flat_map(|estimate| &estimate.notes);
    for note in notes.filter(|note| matches!(note, Note::Outgrows { .. })) {
        let cure = "lower `ubatch_size` or the context, or set that much aside with `extra_memory`";
        sink.add(server.place(Key::UbatchSize), note.to_string(), cure);
    }
    Ok(())
}
