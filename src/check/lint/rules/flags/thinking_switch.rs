use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "thinking-switch",
    severity: Severity::Warning,
    summary: "Thinking is switched through `chat_template_kwargs`, on a build that has `reasoning`.",
    why: "llama.cpp has deprecated `enable_thinking` there. It reaches only templates that use that name, where \
          `reasoning` also tells the server itself.",
    bad: "chat_template_kwargs: {enable_thinking: false}",
    good: "reasoning: off",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let variables = server.settings().text(Key::ChatTemplateKwargs).unwrap_or_default();
    let variables: serde_json::Value = serde_json::from_str(variables).unwrap_or_default();
    if let Some(switch) = variables.get("enable_thinking")
        && let build = server.known_build()?
        && build.supports(Key::Reasoning)
        && build.dialect().is_none()
    {
        let help = format!("write `reasoning: {}` instead", if *switch == true { "on" } else { "off" });
        sink.add(server.place(Key::ChatTemplateKwargs), "llama.cpp has deprecated `enable_thinking` here", help);
    }
    Ok(())
}
