use super::reserved_env::is_reserved;
use crate::check::lint::prelude::*;
use crate::llama::argv;

pub static RULE: Rule = Rule {
    id: "ignored-env",
    severity: Severity::Warning,
    summary: "The runtime will not read this variable as it was meant.",
    why: "Compile options do nothing at run time. `LLAMA_ARG_*` names change between builds: a stale one is \
          ignored, or stops the server, which is an error. A bare name such as `TOP_K` means something only to a \
          launch script.",
    bad: "env: {GGML_CUDA_FA_ALL_QUANTS: 1}",
    good: "env: {GGML_CUDA_GRAPH_OPT: 1}",
    can_be_allowed: true,
    check: Check::Server(check),
};

const COMPILE_OPTIONS: [&str; 8] = [
    "GGML_CUDA",
    "GGML_CUDA_FA_ALL_QUANTS",
    "GGML_CUDA_FA_QUANTS",
    "GGML_CUDA_FORCE_MMQ",
    "GGML_CUDA_FORCE_CUBLAS",
    "GGML_CUDA_NO_VMM",
    "GGML_NATIVE",
    "GGML_SCHED_MAX_COPIES",
];

/// Variables that removed flags still read, in order to refuse them.
const FATAL: [(&str, &str, Key); 2] =
    [("LLAMA_ARG_DRAFT_MAX", "--draft-max", Key::DraftNMax), ("LLAMA_ARG_DRAFT_MIN", "--draft-min", Key::DraftNMin)];

/// Logging variables that newer builds read only with `ARG_` in their names.
const RENAMED: [&str; 3] = ["LLAMA_LOG_", "LLAMA_OFFLINE", "LLAMA_CHAT_TEMPLATE_KWARGS"];

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, runtime) = (server.profile, &server.profile.runtime.name);
    let is_read = |name: &String| server.resolved.variables.iter().any(|(read, _)| read == name);
    let is_text = |name: &String| matches!(profile.env[name], EnvValue::Text(_));
    let unread = || profile.env.keys().filter(|name| is_text(name) && !is_read(name));
    for name in unread() {
        let span = profile.place_of_variable(name);
        if COMPILE_OPTIONS.contains(&name.as_str()) {
            let declare = if name.contains("_FA_") { ", and run `fleet lock`" } else { "" };
            let help = format!("give it to cmake, as `-D{name}=...`{declare}");
            sink.add(span, format!("`{name}` is a compile option, and does nothing as a variable"), help);
        } else if name == "LLAMA_MMAP_NO_PREFETCH" && span != profile.runtime.place_of_variable(name) {
            let help = "if this runtime has the patch, move the variable to the runtime's `env`";
            sink.add(span, format!("only a patched build reads `{name}`"), help).with_severity(Severity::Note);
        } else if let Some(key) = key_for(name).filter(|key| key.setting().is_profile_key() && !is_reserved(name)) {
            sink.add(span, format!("llama-server does not read `{name}`"), format!("write the key `{}`", key.name()));
        }
    }
    let is_flag_like =
        |name: &&String| name.starts_with("LLAMA_ARG_") || RENAMED.iter().any(|old| name.starts_with(old));
    for name in unread().filter(is_flag_like) {
        let (build, span) = (server.known_build()?, profile.place_of_variable(name));
        if let Some((.., key)) = FATAL.iter().find(|(fatal, flag, _)| fatal == name && build.has_removed(flag)) {
            let message = format!("runtime `{runtime}` exits when `{name}` is set");
            sink.add(span, message, format!("write the key `{}`", key.name())).with_severity(Severity::Error);
        } else {
            sink.add(span, format!("runtime `{runtime}` does not read `{name}`"), replacement(name, build));
        }
    }
    Ok(())
}

/// The setting that a launch script would use this name for.
fn key_for(name: &str) -> Option<Key> {
    Some(argv::lookup(&format!("--{}", name.to_ascii_lowercase().replace('_', "-")))?.0)
}

fn replacement(name: &str, build: &Build) -> String {
    let key = key_for(name.trim_start_matches("LLAMA_").trim_start_matches("ARG_"));
    match (key, closest(name, build.flags().filter_map(|(_, flag)| flag.env.as_deref()))) {
        (Some(key), _) if key.setting().is_profile_key() => {
            format!("write the key `{}`, which works on every build", key.name())
        }
        (Some(key), _) => key.setting().doc.into(),
        (None, Some(near)) => format!("did you mean `{near}`?"),
        (None, None) => "remove it, or use the setting's key".into(),
    }
}
