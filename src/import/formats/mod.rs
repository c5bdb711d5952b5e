//! Tells what kind of file an input is, and hands it to that kind's reader.

mod compose;
pub mod env;
mod loose;
pub mod preset;
pub mod process;
mod swap;
mod unit;
mod yaml;

use self::yaml::ForeignNode;
use super::command::{Folder, StartCommand};
use super::{Dropped, InputFile, InputReader, Result, Word, path, shell};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputFormat {
    Unit,
    Yaml,
    Preset,
    Script,
    Env,
}

pub fn detect(input: &InputFile) -> InputFormat {
    let (name, text) = (path::file_name(&input.path).to_ascii_lowercase(), &input.text);
    let has_line = |test: &dyn Fn(&str) -> bool| text.lines().any(|line| test(line.trim_end()));
    let is_unit_section =
        |line: &str| ["[service]", "[container]"].contains(&line.trim().to_ascii_lowercase().as_str());
    let is_section =
        |line: &str| line.starts_with('[') && !line.starts_with("[ ") && !line.starts_with("[[") && line.contains(']');
    match path::extension(&name).as_str() {
        _ if text.starts_with("#!") => InputFormat::Script,
        "service" | "container" => InputFormat::Unit,
        "yaml" | "yml" | "json" => InputFormat::Yaml,
        "ini" if has_line(&is_section) => InputFormat::Preset,
        "sh" | "bash" => InputFormat::Script,
        _ if has_line(&is_unit_section) => InputFormat::Unit,
        _ if has_line(&|line| ["services:", "models:"].contains(&line)) => InputFormat::Yaml,
        _ if has_line(&is_section) => InputFormat::Preset,
        _ if env::is_plain(text) || (name.split('.').any(|part| part == "env") && !env::is_shell(text)) => {
            InputFormat::Env
        }
        _ => InputFormat::Script,
    }
}

/// What the file is started with: in its own folder, with no arguments.
pub fn caller(input: &InputFile, text: &Word) -> StartCommand {
    let place = text.first_place().at(0);
    let folder = Folder { path: path::parent(&input.path).into(), is_assumed: true };
    StartCommand { words: vec![Word::new(&input.path, &place)], folder, place, ..StartCommand::default() }
}

pub fn read(reader: &mut InputReader, format: InputFormat, text: &Word, caller: &StartCommand) -> Result<()> {
    match format {
        InputFormat::Unit => unit::read(reader, text, caller),
        InputFormat::Preset => preset::read(reader, text, &caller.running(&[Word::default()])),
        InputFormat::Yaml => {
            let file = &text.first_place().at(0);
            match (ForeignNode { node: &yaml::parse(text, file)?, file }) {
                root if root.get("services").is_some() => compose::read(reader, root, caller),
                root if root.get("models").is_some() => swap::read(reader, root, caller),
                _ => {
                    let message = "it has neither Compose's `services` nor llama-swap's `models`";
                    reader.note(Dropped, &caller.place, message);
                    Ok(())
                }
            }
        }
        InputFormat::Env => {
            let variables = env::variables(reader, text, caller);
            loose::read(reader, &variables, caller)
        }
        InputFormat::Script => {
            reader.scripts.push(caller.words[0].to_string());
            let variables = shell::explore(reader, text, caller)?;
            // It may hold only settings, for another script to read.
            let is_settings = reader.starts == 0 && reader.notes.is_empty();
            if is_settings { loose::read(reader, &variables, caller) } else { Ok(()) }
        }
    }
}
