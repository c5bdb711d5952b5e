//! Follows a command through whatever wraps it, down to llama-server.

pub mod container;
mod wrappers;

use super::formats::preset;
use super::invocation::Invocation;
use super::names::is_gguf;
use super::note::Kind;
use super::reader::Reader;
use super::unknown::{self, is_known};
use super::word::Word;
use super::{path, shell};
use crate::llama::{Key, argv};

const SHELLS: &str = "sh bash dash zsh ksh ash";
/// They only look, or only handle the server's output.
const ONLOOKERS: &str = "cat ts grep egrep head tail less awk sed cut tr wc sort ls stat du df free date ps pgrep pidof \
                         ss lsof netstat nc jq id whoami hostname uname nproc logger basename dirname seq exec";
/// With one of these, llama-server prints something and exits.
const QUESTIONS: [&str; 6] = ["--version", "--help", "-h", "--usage", "--list-devices", "--cache-list"];

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

fn is_script(word: &str) -> bool {
    ["sh", "bash"].contains(&path::extension(word).as_str()) && !word.contains(char::is_whitespace)
}

fn is_server_name(word: &str) -> bool {
    let name = path::file_name(word).to_ascii_lowercase().replace('_', "-");
    let is_document = is_among(&path::extension(word), "sh bash py service log pid env conf txt yaml yml");
    name.contains("llama-server") && !name.contains([' ', '=']) && !word.contains(" -") && !is_document
}

/// `llama serve`, in builds that have one binary for every tool.
fn is_serve(words: &[Word]) -> bool {
    matches!(words, [program, verb, ..] if path::file_name(program) == "llama" && is_among(verb, "serve server"))
}

fn is_setting(word: &Word) -> bool {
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
fn acts_as_server(words: &[Word]) -> bool {
    let [program, first, ..] = words else { return false };
    let name = path::file_name(program);
    let is_other_tool =
        name.starts_with("python") || is_among(name, "main koboldcpp vllm") || name.starts_with("llama-");
    let has_settings = !is_known(program) && words.iter().filter(|word| is_setting(word)).count() > 1;
    !is_other_tool && !program.starts_with('-') && argv::looks_like_flag(first) && (has_model(words) || has_settings)
}

/// A name that only holds `llama-server` may be a launch script's, or an updater's.
fn is_server(reader: &Reader, invocation: &Invocation) -> bool {
    let Invocation { words, env, .. } = invocation;
    let has_settings =
        words.iter().any(is_setting) || env.iter().any(|variable| variable.name.starts_with("LLAMA_ARG_"));
    is_server_name(&words[0])
        && (has_settings || path::file_name(&words[0]) == "llama-server")
        && (has_model(words) || !has_shell_text(reader, invocation))
}

/// Returns whether it started a server. Whatever else it does is reported.
pub fn follow(reader: &mut Reader, invocation: Invocation) -> bool {
    let starts = reader.starts;
    if reader.admits(&invocation) && reader.descend() {
        step(reader, invocation);
        reader.ascend();
    }
    reader.starts > starts
}

fn step(reader: &mut Reader, mut invocation: Invocation) {
    let Some(program) = invocation.words.first().cloned() else { return };
    let (name, second) = (path::file_name(&program), invocation.words.get(1).map_or("", Word::as_str));
    if is_server(reader, &invocation) {
        server(reader, invocation);
    } else if is_serve(&invocation.words) {
        // Its runtime has to be the llama-server beside it, which takes no verb.
        invocation.words.splice(..2, [program.with_text(format!("{}-server", program.as_str()))]);
        server(reader, invocation);
    } else if name == "fleet" && second == "supervise" {
        wrappers::supervisor(reader, invocation);
    } else if is_among(name, SHELLS) {
        shell_command(reader, invocation);
    } else if container::is_run(&invocation.words) {
        container::run_command(reader, invocation);
    } else if let Some(inner) = wrappers::inner_command(&invocation.words) {
        wrappers::unwrap(reader, invocation, inner);
    } else if is_script(&program) || has_shell_text(reader, &invocation) {
        script(reader, invocation);
    } else if acts_as_server(&invocation.words) {
        server(reader, invocation);
    } else if let Some(cause) = unknown::cause(&program) {
        reader.note(Kind::Review, &invocation.place, format!("this command was not followed: {cause}"));
    } else if argv::looks_like_flag(&program) {
        reader.note(
            Kind::Review,
            &invocation.place,
            "these flags are part of no command; the line before them may lack its `\\`",
        );
    } else if name == "llama-swap" {
        reader.note(Kind::Review, &invocation.place, "this starts llama-swap; import its YAML file");
    } else if !is_among(name, ONLOOKERS) {
        reader.note(Kind::Dropped, &invocation.place, format!("`{name}`: fleet runs nothing but llama-server"));
    }
}

pub fn server(reader: &mut Reader, invocation: Invocation) {
    if invocation.words.iter().any(|word| QUESTIONS.contains(&word.as_str())) {
        return;
    }
    if preset::is_router(&invocation) { preset::follow_router(reader, invocation) } else { reader.add(invocation) }
}

fn shell_command(reader: &mut Reader, invocation: Invocation) {
    let words = &invocation.words;
    let is_option = |index: &usize| words[*index].starts_with(['-', '+']) || words[index - 1].ends_with('o');
    let operand = (1..words.len()).find(|index| !is_option(index)).unwrap_or(words.len());
    let has_text = words[1..operand].iter().any(|option| !option.starts_with("--") && option.contains('c'));
    match (words.get(operand), &invocation.input) {
        (Some(text), _) if has_text => {
            let own = if operand + 1 < words.len() { &words[operand + 1..] } else { &words[..1] };
            shell_text(reader, text, &invocation.running(own));
        }
        (Some(_), _) => script(reader, invocation.running(&words[operand..])),
        (None, Some(text)) => shell_text(reader, text, &invocation.running(&words[..1])),
        (None, None) => {}
    }
}

fn shell_text(reader: &mut Reader, text: &Word, caller: &Invocation) {
    shell::Shell::new(reader, caller).evaluate_text(text);
}

fn path_of_program(invocation: &Invocation) -> String {
    invocation.host_path(&path::join(&invocation.folder.path, &invocation.words[0]))
}

/// Whether a program that is named by its path is a shell script.
fn has_shell_text(reader: &Reader, invocation: &Invocation) -> bool {
    let is_shell = |line: &str| line.starts_with("#!") && line.split(['/', ' ']).any(|word| is_among(word, SHELLS));
    let start = || reader.first_line(&path_of_program(invocation), &invocation.place);
    invocation.words[0].contains('/') && start().is_some_and(|line| is_shell(&line))
}

fn script(reader: &mut Reader, mut invocation: Invocation) {
    let (file, place) = (path_of_program(&invocation), invocation.place.clone());
    // A script that starts itself again, as under `sudo`, does nothing new.
    if reader.scripts.contains(&file) {
        return;
    }
    match reader.open(&file, &place) {
        Ok(text) => {
            invocation.words[0] =
                invocation.words[0].with_text(path::join(&invocation.folder.path, &invocation.words[0]));
            reader.scripts.push(file);
            shell_text(reader, &text, &invocation);
            reader.scripts.pop();
        }
        Err(cause) => reader.note(Kind::Review, &place, format!("`{file}` was not read: {cause}")),
    }
}
