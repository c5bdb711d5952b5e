use crate::check::lint::prelude::*;
use crate::llama::projector::states_model_width;

pub static RULE: Rule = Rule {
    id: "wrong-file",
    severity: Severity::Error,
    summary: "A GGUF file is not the kind that its key takes, or is made for another model.",
    why: "A projector or adapter must match the model that it is loaded with. A model that only encodes text \
          cannot complete it.",
    bad: "mmproj: mmproj-gemma3-12b-f16.gguf",
    good: "model: gemma3-12b-q4_k_m.gguf\nmmproj: mmproj-gemma3-12b-f16.gguf",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    for (key, role) in [(Key::Mmproj, "mmproj"), (Key::Lora, "adapter"), (Key::LoraScaled, "adapter")] {
        for file in server.digests(key)? {
            if let Some(cause) = misfit(file, role, server.model()?) {
                sink.add(server.place(key), cause, "name the file that was published with this model");
            }
        }
    }
    if !settings.serves_embeddings()
        && server.profile.is_whole
        && server.model()?.count("attention.causal") == Some(0)
        && server.model()?.pooling_type().is_some()
    {
        let help = "add `embeddings: true`, or `reranking: true`";
        sink.add(server.place(Key::Model), "this model encodes text, and cannot complete it", help);
    }
    Ok(())
}

fn misfit(file: &Digest, role: &str, model: &Digest) -> Option<String> {
    if file.role() != role && !(role == "mmproj" && file.is_projector()) {
        return Some(format!("this file is of type `{}`, not `{role}`", file.role()));
    }
    if role == "adapter" {
        let (adapted, loaded) = (&file.architecture, &model.architecture);
        return (adapted != loaded).then(|| format!("this adapter is for `{adapted}`, and the model is `{loaded}`"));
    }
    let is_reliable = states_model_width(file.metadata.get("projector_type")?.text()?);
    let (given, taken) = (file.count("vision.projection_dim")?, model.count("embedding_length")?);
    (is_reliable && given != taken).then(|| format!("this projector is for a model of width {given}, not {taken}"))
}
