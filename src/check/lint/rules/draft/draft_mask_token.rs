use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "draft-mask-token",
    severity: Severity::Error,
    summary: "A DFlash or DSpark draft has no mask token.",
    why: "It fills each block with that token. llama-server loads the file all the same; then every draft step \
          fails, and nothing is drafted.",
    bad: "model: qwen35-9b-q6_k.gguf\nspeculative: {model: no-mask-token.gguf, type: draft-dflash}",
    good: "model: qwen35-9b-q6_k.gguf\nspeculative: {model: dflash-qwen35-9b-q8_0.gguf, type: draft-dflash}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let is_supplied =
        server.settings().texts(Key::OverrideKv).any(|text| text.starts_with("tokenizer.ggml.mask_token_id="));
    if let Some(draft) = server.digest(Key::DraftModel)?
        && matches!(Drafter::of(draft), Drafter::Block(_))
        && draft.mask_token().is_none_or(|token| token < 0)
        && !is_supplied
    {
        let help = "convert it again, so that it has `tokenizer.ggml.mask_token_id`";
        sink.add(server.place(Key::DraftModel), "this draft has no mask token, so it will never draft", help);
    }
    Ok(())
}
