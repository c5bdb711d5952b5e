//! Tells from a command's words what kind of program it starts.

use super::names::is_gguf;
use super::{Word, is_among, is_known, path};
use crate::llama::{Key, argv};

pub const SHELLS: &str = "sh bash dash zsh ksh ash";

pub fn is_script(word: &str) -> bool {
    ["sh", "bash"].contains(&path::extension(word).as_str()) && !word.contains(char::is_whitespace)
}

pub fn is_server_name(word: &str) -> bool {
    let name = path::file_name(word).to_ascii_lowercase().replace('_', "-");
    let is_document = is_among(&path::extension(word), "sh bash py service log pid env conf txt yaml yml");
    name.contains("llama-server") && !name.contains([' ', '=']) && !word.contains(" -") && !is_document
}

/// `llama serve`, in builds that have one binary for every tool.
pub fn is_serve(words: &[Word]) -> bool {
    matches!(words, [program, verb, ..] if path::file_name(program) == "llama" && is_among(verb, "serve server"))
}

pub fn is_setting(word: &Word) -> bool {
    argv::lookup(&word.split('=').next().unwrap_or_default().replace('_', "-")).is_some()
}

pub fn has_model(arguments: &[Word]) -> bool {
    arguments.windows(2).any(|pair| match argv::lookup(&pair[0]) {
        Some((Key::Model, _)) => is_gguf(&pair[1]) || !is_known(&pair[1]),
        found => found.is_some_and(|(key, _)| key == Key::HfRepo),
    })
}

/// Whether the command starts a server under its usual name, directly or not.
pub fn names_server(words: &[Word]) -> bool {
    words.windows(2).any(|pair| is_server_name(&pair[0]) && is_setting(&pair[1]))
}

/// A fork's binary, or one that a variable names, is told by its arguments.
pub fn acts_as_server(words: &[Word]) -> bool {
    let [program, first, ..] = words else { return false };
    let name = path::file_name(program);
    let is_other_tool =
        name.starts_with("python") || is_among(name, "main koboldcpp vllm") || name.starts_with("llama-");
    let has_settings = !is_known(program) && words.iter().filter(|word| is_setting(word)).count() > 1;
    !is_other_tool && !program.starts_with('-') && argv::looks_like_flag(first) && (has_model(words) || has_settings)
}

pub fn is_container_run(words: &[Word]) -> bool {
    is_among(path::file_name(&words[0]), "docker podman nerdctl")
        && words.iter().take(3).any(|word| word.as_str() == "run")
        && words[1].as_str() != "compose"
}
