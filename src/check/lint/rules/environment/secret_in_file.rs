use crate::check::lint::prelude::*;
use crate::check::lint::secret::is_secret;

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

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for (name, value) in &server.profile.env {
        let EnvValue::Text(text) = value else { continue };
        if is_secret(name, text) {
            let help = format!(
                "put it in a file on the host, write `{name}: {{file: PATH}}`, and replace the secret if it was committed"
            );
            let message = format!("`{name}` is a secret, written in this file");
            sink.add(server.profile.place_of_variable(name), message, help);
        }
    }
    Ok(())
}
