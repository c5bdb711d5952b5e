//! Follows a command through whatever wraps it, down to llama-server.

pub mod container;
mod wrappers;

use super::command::StartCommand;
use super::formats::{preset, swap};
use super::programs::{
    SHELLS, acts_as_server, has_model, is_container_run, is_script, is_serve, is_server_name, is_setting,
};
use super::{Dropped, InputReader, Review, Word, is_among, path, shell, unknown};
use crate::llama::argv;

/// They only look, or only handle the server's output.
const ONLOOKERS: &str = "cat ts grep egrep head tail less awk sed cut tr wc sort ls stat du df free date ps pgrep pidof \
                         ss lsof netstat nc jq id whoami hostname uname nproc logger basename dirname seq exec";
/// With one of these, llama-server prints something and exits.
const QUESTIONS: [&str; 6] = ["--version", "--help", "-h", "--usage", "--list-devices", "--cache-list"];

/// A name that only holds `llama-server` may be a launch script's, or an updater's.
fn is_server(reader: &InputReader, command: &StartCommand) -> bool {
    let words = &command.words;
    let has_settings = words.iter().any(is_setting) || command.has_server_variables();
    is_server_name(&words[0])
        && (has_settings || path::file_name(&words[0]) == "llama-server")
        && (has_model(words) || !has_shell_text(reader, command))
}

/// Returns whether it started a server. Whatever else it does is reported.
pub fn follow(reader: &mut InputReader, command: StartCommand) -> bool {
    let starts = reader.starts;
    if reader.admits(&command) && reader.descend() {
        step(reader, command);
        reader.ascend();
    }
    reader.starts > starts
}

fn step(reader: &mut InputReader, mut command: StartCommand) {
    let Some(program) = command.words.first().cloned() else { return };
    let (name, second) = (path::file_name(&program), command.words.get(1).map_or("", Word::as_str));
    if is_server(reader, &command) {
        server(reader, command);
    } else if is_serve(&command.words) {
        command.words.remove(1);
        server(reader, command);
    } else if name == "llama-swap" {
        swap::follow(reader, &command);
    } else if name == "fleet" && second == "supervise" {
        wrappers::supervisor(reader, command);
    } else if is_among(name, SHELLS) {
        shell_command(reader, command);
    } else if is_container_run(&command.words) {
        container::run_command(reader, command);
    } else if let Some(inner) = wrappers::inner_command(&command.words) {
        wrappers::unwrap(reader, command, inner);
    } else if is_script(&program) || has_shell_text(reader, &command) {
        script(reader, command);
    } else if acts_as_server(&command.words) {
        server(reader, command);
    } else if let Some(cause) = unknown::cause(&program) {
        reader.note(Review, &command.place, format!("this command was not followed: {cause}"));
    } else if argv::looks_like_flag(&program) {
        let message = "these flags are part of no command; the line before them may lack its `\\`";
        reader.note(Review, &command.place, message);
    } else if (second == "compose" || name.ends_with("-compose"))
        && command.words.iter().any(|word| word.as_str() == "up")
    {
        reader.note(Review, &command.place, "this starts a Compose project; import its file");
    } else if !is_among(name, ONLOOKERS) {
        reader.note(Dropped, &command.place, format!("`{name}`: fleet runs nothing but llama-server"));
    }
}

pub fn server(reader: &mut InputReader, command: StartCommand) {
    if command.words.iter().any(|word| QUESTIONS.contains(&word.as_str())) {
        return;
    } else if path::extension(&command.words[0]) == "exe" {
        return reader.note(Review, &command.place, "this server ran on Windows, where fleet runs none");
    }
    if preset::is_router(&command) { preset::follow_router(reader, command) } else { reader.add(command) }
}

fn shell_command(reader: &mut InputReader, command: StartCommand) {
    let words = &command.words;
    let is_option = |index: &usize| words[*index].starts_with(['-', '+']) || words[index - 1].ends_with('o');
    let operand = (1..words.len()).find(|index| !is_option(index)).unwrap_or(words.len());
    let has_text = words[1..operand].iter().any(|option| !option.starts_with("--") && option.contains('c'));
    match (words.get(operand), &command.input) {
        (Some(text), _) if has_text => {
            let own = if operand + 1 < words.len() { &words[operand + 1..] } else { &words[..1] };
            shell_text(reader, text, &command.running(own));
        }
        (Some(_), _) => script(reader, command.running(&words[operand..])),
        (None, Some(text)) => shell_text(reader, text, &command.running(&words[..1])),
        (None, None) => {}
    }
}

fn shell_text(reader: &mut InputReader, text: &Word, caller: &StartCommand) {
    shell::Shell::new(reader, caller).evaluate_text(text);
}

fn path_of_program(command: &StartCommand) -> String {
    command.host_path(&path::join(&command.folder.path, &command.words[0]))
}

/// Whether a program that is named by its path is a shell script.
fn has_shell_text(reader: &InputReader, command: &StartCommand) -> bool {
    let is_shell = |line: &str| line.starts_with("#!") && line.split(['/', ' ']).any(|word| is_among(word, SHELLS));
    let start = || reader.first_line(&path_of_program(command), &command.place);
    command.words[0].contains('/') && start().is_some_and(|line| is_shell(&line))
}

fn script(reader: &mut InputReader, mut command: StartCommand) {
    let (file, place) = (path_of_program(&command), command.place.clone());
    // A script that starts itself again, as under `sudo`, does nothing new.
    if reader.scripts.contains(&file) {
        return;
    }
    match reader.open(&file, &place) {
        Ok(text) => {
            let program = &mut command.words[0];
            *program = program.with_text(path::join(&command.folder.path, program));
            reader.scripts.push(file);
            shell_text(reader, &text, &command);
            reader.scripts.pop();
        }
        Err(cause) => reader.note(Review, &place, format!("`{file}` was not read: {cause}")),
    }
}
