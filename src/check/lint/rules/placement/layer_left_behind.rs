use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "layer-left-behind",
    severity: Severity::Warning,
    summary: "`n_gpu_layers` is the model's block count, which leaves one layer on the CPU.",
    why: "The output layer counts as one more. Every token then waits for the CPU.",
    bad: "n_gpu_layers: 32",
    good: "n_gpu_layers: all",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for (key, file) in [(Key::NGpuLayers, Key::Model), (Key::DraftNGpuLayers, Key::DraftModel)] {
        if let Some(layers @ 1..) = server.settings().int(key).filter(|_| server.has_cards())
            && server.digest(file)?.and_then(|model| model.count("block_count")) == Some(layers as u64)
        {
            let message = format!("the model has {layers} blocks and an output layer, so one layer stays on the CPU");
            sink.add(server.place(key), message, format!("write `{}: all`", key.name()));
        }
    }
    Ok(())
}
