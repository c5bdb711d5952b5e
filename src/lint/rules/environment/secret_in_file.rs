use crate::config::{EnvValue, is_host_path};
use crate::lint::prelude::*;
use crate::lint::secret::{is_secret_name, looks_secret};

pub static RULE: Rule = Rule {
    id: "secret-in-file",
    severity: Severity::Error,
    summary: "A secret is written in a YAML file.",
    why: "It would be committed, shown in `units/`, and readable through `systemctl cat`. A secret in a file on \
          the host never leaves that host. Reports star out what looks like a secret.",
    bad: "env: {HF_TOKEN: hf_example}",
    good: "env: {HF_TOKEN: {file: /etc/llama/hf-token}}",
    can_be_allowed: true,
    check: Check::Server(check),
};

/// These are secrets whatever they hold. Under another name, a short value or a path is more likely a setting.
const ALWAYS: [&str; 2] = ["LLAMA_API_KEY", "HF_TOKEN"];
const SHORTEST: usize = 8;

fn check(server: &Server, sink: &mut Sink) -> Result<(), Gap> {
    for (name, value) in &server.profile.env {
        let EnvValue::Text(text) = value else { continue };
        let is_by_name = match ALWAYS.contains(&name.as_str()) {
            true => !text.is_empty(),
            false => is_secret_name(name) && text.len() >= SHORTEST && !is_host_path(text),
        };
        if is_by_name || looks_secret(text) {
            let help = format!(
                "put it in a file on the host, write `{name}: {{file: PATH}}`, and replace the secret if it was committed"
            );
            sink.add(
                server.profile.place_of_variable(name),
                format!("`{name}` is a secret, written in this file"),
                help,
            );
        }
    }
    Ok(())
}
