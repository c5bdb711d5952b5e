//! Tells what kind of file an input is, and hands it to that kind's reader.

mod compose;
pub mod env;
mod foreign;
mod kubernetes;
mod loose;
pub mod preset;
pub mod process;
pub mod swap;
mod unit;
mod yaml;

use self::yaml::ForeignNode;
use super::command::{Folder, StartCommand};
use super::{Dropped, InputError, InputFile, InputReader, Result, Word, path, shell};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputFormat {
    Unit,
    Yaml,
    Preset,
    Script,
    Env,
    /// One that is refused, by its name.
    Foreign(&'static str),
}

pub fn detect(input: &InputFile) -> InputFormat {
    let format = by_its_look(input);
    foreign::name(input, format).map_or(format, InputFormat::Foreign)
}

fn by_its_look(input: &InputFile) -> InputFormat {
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
        _ if has_line(&|line| ["services:", "models:"].contains(&line) || line.starts_with("apiVersion: ")) => {
            InputFormat::Yaml
        }
        _ if has_line(&is_section) => InputFormat::Preset,
        _ if env::is_plain(text)
            || env::is_pasted(text)
            || (name.split('.').any(|part| part == "env") && !env::is_shell(text)) =>
        {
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
        InputFormat::Foreign(name) => {
            let cure = "import the command that it starts on Linux, with `fleet import -- COMMAND` or `--running`";
            Err(InputError::new(&caller.place, format!("it is {name}, which fleet does not read; {cure}")))
        }
        InputFormat::Preset => preset::read_alone(reader, text, caller),
        InputFormat::Yaml => read_yaml(reader, text, caller),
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

fn read_yaml(reader: &mut InputReader, text: &Word, caller: &StartCommand) -> Result<()> {
    let file = &text.first_place().at(0);
    let mut is_known = false;
    for node in &yaml::documents(reader, text, file)? {
        let root = ForeignNode { node, file };
        // A part of a file has its entries without the key above them.
        let entries_have = |key| root.pairs().iter().any(|(_, entry)| entry.get(key).is_some());
        match (root.get("services"), root.get("models")) {
            (Some(_), _) => compose::read(reader, root, caller)?,
            (_, Some(_)) => swap::read_alone(reader, root, caller)?,
            _ if root.get("apiVersion").is_some() => kubernetes::read(reader, root, caller),
            _ if entries_have("cmd") => swap::read_alone(reader, root, caller)?,
            _ if entries_have("image") || root.get("include").is_some() => compose::read(reader, root, caller)?,
            _ => continue,
        }
        is_known = true;
    }
    if !is_known {
        let message = "it has neither Compose's `services`, nor llama-swap's `models`, nor Kubernetes' `apiVersion`";
        reader.note(Dropped, &caller.place, message);
    }
    Ok(())
}
