use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "unmatched-override",
    severity: Severity::Warning,
    summary: "A rule of `override_tensor` moves no tensor.",
    why: "No tensor has such a name, or earlier rules take them all. llama-server says nothing, and the weights \
          stay where they were.",
    bad: "model: qwen3-30b-a3b-q4_k_m.gguf\noverride_tensor: [experts=CPU]\nload_mode: none",
    good: "model: qwen3-30b-a3b-q4_k_m.gguf\noverride_tensor: [exps=CPU]\nload_mode: none",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    if server.sets(Key::OverrideTensor) || server.sets(Key::DraftOverrideTensor) {
        for note in &server.known_estimate()?.notes {
            if let Note::OverrideMatchesNothing { key, .. } = note {
                let help = "tensors have names like `blk.0.ffn_up_exps.weight`, and the first rule that matches wins";
                sink.add(server.place(*key), note.to_string(), help);
            }
        }
    }
    Ok(())
}
