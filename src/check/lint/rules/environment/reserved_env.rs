use crate::check::lint::prelude::*;
use crate::llama::variables::CARD_CHOOSERS;

pub static RULE: Rule = Rule {
    id: "reserved-env",
    severity: Severity::Error,
    summary: "A variable has a name that the system, a GPU runtime or fleet owns.",
    why: "Such a name means something else to its owner: ROCm reads `TEMP` as a folder, and `TEMP=1.0` crashes it. \
          This is an error on every back end, since profiles move between hosts.",
    bad: "env: {TEMP: 1.0}",
    good: "sampling: {temperature: 1.0}",
    can_be_allowed: true,
    check: Check::Server(check),
};

const PINS_CARDS: &str = "fleet, which pins each server to its cards";

/// Reserved unless they hold an absolute path, which is what their owners expect.
const FOLDERS: [&str; 5] = ["TMPDIR", "TEMPDIR", "HOME", "PATH", "XDG_CACHE_HOME"];

const RESERVED: &[(&[&str], &str, &str)] = &[
    (
        &["TEMP", "TMP"],
        "the ROCm runtime, which reads it as a folder",
        "for a temperature, write `sampling: {temperature: ...}`; for a folder, set TMPDIR",
    ),
    (&CARD_CHOOSERS, PINS_CARDS, "choose cards with `gpus`"),
    (&["CUDA_DEVICE_ORDER", "GGML_CUDA_DEVICES"], PINS_CARDS, "choose cards with `gpus`"),
    (&["LLAMA_MOE_RANDOM_ROUTING"], "llama.cpp's benchmarks, and turns every answer to noise", "remove it"),
    (&["AIP_MODE", "AIP_HTTP_PORT"], "Vertex AI, and overrides the server's port", "set `port` instead"),
    (
        &["USER", "LOGNAME", "SHELL", "PWD", "UID", "HOSTNAME"],
        "the operating system",
        "remove it; `service.user` chooses the account",
    ),
    (
        &[
            "NOTIFY_SOCKET",
            "JOURNAL_STREAM",
            "CREDENTIALS_DIRECTORY",
            "RUNTIME_DIRECTORY",
            "XDG_RUNTIME_DIR",
            "XDG_CONFIG_HOME",
        ],
        "systemd and fleet's supervisor",
        "remove it",
    ),
];

pub(super) fn is_reserved(name: &str) -> bool {
    RESERVED.iter().any(|(names, ..)| names.contains(&name))
}

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    for (name, value) in &server.profile.env {
        let span = server.profile.place_of_variable(name);
        let is_path =
            matches!(value, EnvValue::Text(text) if text.starts_with('/') || (name == "PATH" && text.starts_with('~')));
        if let Some((_, owner, help)) = RESERVED.iter().find(|(names, ..)| names.contains(&name.as_str())) {
            sink.add(span, format!("`{name}` belongs to {owner}"), *help);
        } else if FOLDERS.contains(&name.as_str()) && !is_path {
            let message = format!("`{name}` belongs to the operating system, which reads it as a path");
            sink.add(span, message, "give it an absolute path, or remove it");
        }
    }
    Ok(())
}
