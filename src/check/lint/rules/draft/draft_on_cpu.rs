use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "draft-on-cpu",
    severity: Severity::Warning,
    summary: "The draft runs on the CPU, and the model on a card.",
    why: "Each step then waits for the CPU, which can be slower than having no draft.",
    bad: "speculative: {model: eagle3-llama31-8b-f16.gguf, type: draft-eagle3, n_gpu_layers: 0}",
    good: "speculative: {model: eagle3-llama31-8b-f16.gguf, type: draft-eagle3}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    if !settings.has(Key::DraftModel) || !server.has_cards() || settings.int(Key::NGpuLayers) == Some(0) {
        return Ok(());
    }
    let causes = [
        (Key::DraftNGpuLayers, server.sets(Key::DraftNGpuLayers) && settings.int(Key::DraftNGpuLayers) == Some(0)),
        (Key::DraftDevice, settings.texts(Key::DraftDevice).any(|device| device == "none")),
    ];
    if let Some((key, _)) = causes.into_iter().find(|(_, holds)| *holds) {
        let help = format!("remove `{}`, or measure the server without its draft", key.name());
        sink.add(server.place(key), "the draft runs on the CPU, which can be slower than no draft", help);
    }
    Ok(())
}
