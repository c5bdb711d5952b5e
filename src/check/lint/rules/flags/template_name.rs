use super::malformed_text::is_template;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "template-name",
    severity: Severity::Error,
    summary: "`chat_template` names a built-in template, and Jinja is on.",
    why: "Only the older engine knows those names. Jinja, which is on by default in builds that have `--no-jinja`, \
          takes any but `chatml` for the template's text. The server starts, and every prompt is that one word.",
    bad: "chat_template: llama3",
    good: "chat_template: llama3\njinja: false",
    can_be_allowed: true,
    check: Check::Server(check),
};

/// See `common_chat_templates_init` in `common/chat.cpp`.
fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let is_name = |text: &&str| is_template(text) && !text.contains('{') && !["", "chatml"].contains(text);
    let Some(name) = server.settings().text(Key::ChatTemplate).filter(is_name) else { return Ok(()) };
    let uses_jinja = match server.settings().switch(Key::Jinja) {
        Some(is_on) => is_on,
        None => server.known_build()?.has("--no-jinja"),
    };
    if uses_jinja {
        let help = "remove it, to use the model's own template; or write `jinja: false`";
        sink.add(server.place(Key::ChatTemplate), format!("every prompt would be the text `{name}`"), help);
    }
    Ok(())
}
