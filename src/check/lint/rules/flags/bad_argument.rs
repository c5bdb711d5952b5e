use crate::check::lint::prelude::*;
use crate::llama::Role;

pub static RULE: Rule = Rule {
    id: "bad-argument",
    severity: Severity::Error,
    summary: "llama-server would refuse or misread an argument, or the argument is one that fleet sets itself.",
    why: "`extra_args` and `LLAMA_ARG_*` variables are read as llama-server reads them: `--flag=value` is refused, \
          and `32k` means 32. Cards, `--fit` and secrets have keys of their own, so that what was checked is what \
          runs.",
    bad: "extra_args: [--keep=64]",
    good: "extra_args: [--keep, 64]",
    can_be_allowed: false,
    check: Check::Server(check),
};

const EXITING: [&str; 8] =
    ["-h", "--help", "--usage", "--version", "--list-devices", "-cl", "--cache-list", "--completion-bash"];

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, resolved) = (server.profile, &server.resolved);
    let arguments = resolved.arguments.iter();
    let arguments =
        arguments.map(|found| (&found.flag, &found.meaning, profile.place_of_item("extra_args", found.words.start)));
    let variables = resolved.variables.iter().map(|(name, meaning)| (name, meaning, profile.place_of_variable(name)));
    for (name, meaning, span) in arguments.chain(variables) {
        match meaning {
            Meaning::Invalid(cause) => {
                sink.add(span, cause, "write it as llama-server takes it, or use the setting's key");
            }
            Meaning::Other if EXITING.contains(&name.as_str()) => {
                sink.add(span, format!("with `{name}`, llama-server prints something and exits"), "remove it");
            }
            // As variables, these are `secret-in-file`'s to report.
            Meaning::Set(Key::ApiKey | Key::HfToken, _) if !name.starts_with('-') => {}
            Meaning::Set(key @ (Key::ApiKey | Key::HfToken), _) => {
                sink.add(span, format!("`{name}` would put a secret on the command line"), key.setting().doc);
            }
            Meaning::Set(Key::Fit, value) if value.as_text() == Some("off") => {}
            Meaning::Set(key, _) if key.setting().role == Role::Managed => {
                sink.add(span, format!("a profile cannot set `{name}`"), key.setting().doc);
            }
            _ => {}
        }
    }
    let from_files = profile.env.iter().filter(|(_, value)| matches!(value, EnvValue::File(_)));
    for (name, _) in from_files.filter(|(name, _)| name.starts_with("LLAMA_ARG_")) {
        let message = format!("`{name}` is a setting, and cannot be checked when it comes from a file");
        sink.add(profile.place_of_variable(name), message, "write the setting's key instead");
    }
    Ok(())
}
