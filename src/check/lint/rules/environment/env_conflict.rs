use crate::check::lint::prelude::*;
use crate::llama::spell::spell;
use crate::llama::{Settings, parse_bool};

pub static RULE: Rule = Rule {
    id: "env-conflict",
    severity: Severity::Warning,
    summary: "A `LLAMA_ARG_*` variable and a key set the same thing differently.",
    why: "Most flags beat their variable, and lists add up. Where the build has no flag to undo the variable, the key \
          loses, which is an error. A `LLAMA_ARG_NO_*` variable means off even when it is 0.",
    bad: "parallel: 2\nenv: {LLAMA_ARG_N_PARALLEL: 4}",
    good: "parallel: 4",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, resolved) = (server.profile, &server.resolved);
    for (name, meaning) in &resolved.variables {
        let Meaning::Set(key, value) = meaning else { continue };
        let span = profile.place_of_variable(name);
        let mut alone: Settings = [(*key, profile.normalised_value(*key, value.clone()))].into_iter().collect();
        alone.fold_load_mode();
        let Some((key, value)) = alone.iter().next() else { continue };
        let is_overruled = resolved.origins.get(&key).is_some_and(|origin| !matches!(origin, Origin::Variable(_)));
        if is_overruled && server.settings().get(key) != Some(value) {
            let (verb, severity) = match can_undo(server, key) {
                true => ("disagrees with", Severity::Warning),
                false => ("overrules", Severity::Error),
            };
            sink.add(span, format!("`{name}` {verb} `{}`", key.name()), "remove the variable")
                .with_severity(severity)
                .with_related(server.place(key), "also set here");
        } else if name.starts_with("LLAMA_ARG_NO_")
            && *value == Value::Bool(false)
            && matches!(profile.env.get(name), Some(EnvValue::Text(text)) if parse_bool(text) == Some(false))
        {
            sink.add(span, format!("`{name}` turns `{}` off, whatever its value", key.name()), "remove the variable");
        }
    }
    if profile.env.contains_key("LLAMA_API_KEY") && server.settings().has(Key::ApiKeyFile) {
        let message = "the keys in `LLAMA_API_KEY` work as well as those in `api_key_file`";
        sink.add(profile.place_of_variable("LLAMA_API_KEY"), message, "keep all the keys in the file")
            .with_related(server.place(Key::ApiKeyFile), "the file");
    }
    Ok(())
}

/// A value that is the build's default may have no flag to say it.
fn can_undo(server: &Server, key: Key) -> bool {
    let alone: Settings = server.settings().get(key).map(|value| (key, value.clone())).into_iter().collect();
    !spell(&alone, server.known_build().ok()).flags.is_empty()
}
