//! Reads what is to be imported: a command, a process, or files.

use std::collections::BTreeSet;

use super::command::{Folder, StartCommand};
use super::formats::{InputFormat, env};
use super::reading::ImportedInput;
use super::{InputFile, InputFiles, InputPlace, InputReader, Result, Review, Word, formats, launch, path, shell};
use crate::deploy::RunningServer;
use crate::llama::looks_like_flag;

/// A command that was typed in this folder: its words, or one word that is a whole line of shell.
pub fn read_command(files: &dyn InputFiles, words: &[String], folder: &str) -> Result<ImportedInput> {
    let (mut reader, place) = (InputReader::new(files, &[]), InputPlace::whole("the command"));
    let mut caller = StartCommand { folder: Folder::known(folder), place: place.clone(), ..StartCommand::default() };
    let program = words.first().is_some_and(|word| looks_like_flag(word)).then_some("llama-server");
    if let [line] = words {
        let text = format!("{} {}", program.unwrap_or_default(), line.trim_start().trim_start_matches("$ "));
        let input = InputFile { path: path::join(folder, "command"), name: place.file.to_string(), text };
        let text = reader.take(&input)?;
        caller.words = vec![Word::new(&input.path, &place)];
        shell::explore(&mut reader, &text, &caller)?;
    } else {
        let words = ["env"].into_iter().chain(program).chain(words.iter().map(String::as_str));
        caller.words = words.map(|word| Word::new(word, &place)).collect();
        launch::follow(&mut reader, caller);
    }
    ImportedInput::finish(reader, &place, None)
}

pub fn read_process(files: &dyn InputFiles, process: &RunningServer) -> Result<ImportedInput> {
    let (mut reader, place) = (InputReader::new(files, &[]), InputPlace::whole(&format!("process {}", process.pid)));
    formats::process::read(&mut reader, process, &place);
    ImportedInput::finish(reader, &place, process.unit.as_deref())
}

/// They are read together, so that one which another uses is not also taken for a server of its own.
pub fn read_files(files: &dyn InputFiles, inputs: &[InputFile]) -> Result<Vec<ImportedInput>> {
    let read = |input| Attempt::new(InputReader::new(files, inputs), input, None);
    let mut attempts: Vec<Attempt> = inputs.iter().map(read).collect();
    let mut index = 0;
    while let Some(attempt) = attempts.get(index) {
        let is_used = attempts.iter().any(|other| !std::ptr::eq(other, attempt) && other.uses(attempt.input));
        if is_used { drop(attempts.remove(index)) } else { index += 1 }
    }

    // One launch script often serves for many env files, which it is given or finds by itself.
    let spare: Vec<&InputFile> =
        attempts.iter().filter(|attempt| attempt.format == InputFormat::Env).map(|attempt| attempt.input).collect();
    let (mut results, mut paired) = (Vec::new(), BTreeSet::new());
    for attempt in attempts {
        let is_launcher = [InputFormat::Script, InputFormat::Unit].contains(&attempt.format) && attempt.outcome.is_ok();
        let candidates = if is_launcher { spare.as_slice() } else { &[] };
        let pairs = Vec::from_iter(candidates.iter().filter_map(|settings| pair(&attempt, settings)));
        paired.extend(pairs.iter().filter_map(|pair| pair.reader.companion).map(|settings| &settings.path));
        let has_own_settings = attempt.reader.opened.values().any(|file| formats::detect(file) == InputFormat::Env);
        if pairs.is_empty() && is_launcher && attempt.reader.starts == 0 {
            results.push(past_exits(&attempt).unwrap_or(attempt));
        } else if pairs.is_empty() || (has_own_settings && attempt.reader.starts > 0) {
            results.push(attempt);
        }
        results.extend(pairs);
    }
    results.into_iter().filter(|attempt| !paired.contains(&attempt.input.path)).map(Attempt::finish).collect()
}

/// A launcher that stops unless it is given something still has most of a profile. What it lacks becomes `TODO`.
fn past_exits<'f>(launcher: &Attempt<'f>) -> Option<Attempt<'f>> {
    let mut reader = launcher.reader.afresh();
    reader.reads_past_exits = true;
    let mut attempt = Attempt::new(reader, launcher.input, None);
    let exit = attempt.reader.first_exit.clone().filter(|_| attempt.reader.starts > 0)?;
    let message = "with no arguments or variables the script ends here, and was read on past it";
    attempt.reader.note(Review, &exit, message);
    Some(attempt)
}

/// The launcher as it runs with this env file, if it takes most of its variables.
fn pair<'f>(launcher: &Attempt<'f>, settings: &'f InputFile) -> Option<Attempt<'f>> {
    let arguments = [settings.path.as_str(), path::stem(&settings.path), ""];
    let attempt = |argument| {
        let mut reader = launcher.reader.afresh();
        reader.companion = Some(settings);
        Attempt::new(reader, launcher.input, Some(argument))
    };
    arguments.into_iter().skip(if launcher.format == InputFormat::Unit { 2 } else { 0 }).map(attempt).find(|attempt| {
        let usage = &attempt.reader.usage;
        let own: Vec<&String> =
            usage.defined.iter().filter(|(_, place)| *place.file == settings.name).map(|(name, _)| name).collect();
        let is_fed = |word: &Word| word.places().any(|place| *place.file == settings.name);
        attempt.outcome.is_ok()
            && attempt.reader.found.iter().any(|server| server.words.iter().any(is_fed))
            && own.iter().filter(|name| usage.read.contains(**name)).count() * 2 > own.len()
    })
}

struct Attempt<'f> {
    input: &'f InputFile,
    format: InputFormat,
    reader: InputReader<'f>,
    outcome: Result<()>,
}

impl<'f> Attempt<'f> {
    /// With an empty argument, the reader's companion is in the environment instead, as if it had been sourced.
    fn new(mut reader: InputReader<'f>, input: &'f InputFile, argument: Option<&str>) -> Attempt<'f> {
        let format = formats::detect(input);
        let outcome = reader.take(input).and_then(|text| {
            let mut caller = formats::caller(input, &text);
            match (argument, reader.companion) {
                (Some(""), Some(settings)) if format == InputFormat::Script => {
                    let text = reader.take(settings)?;
                    caller.env = env::variables(&mut reader, &text, &caller);
                }
                (Some(argument), _) if format == InputFormat::Script => {
                    caller.words.push(Word::new(argument, &caller.place))
                }
                _ => {}
            }
            formats::read(&mut reader, format, &text, &caller)
        });
        Attempt { input, format, reader, outcome }
    }

    fn uses(&self, input: &InputFile) -> bool {
        self.reader.opened.values().any(|opened| opened.path == input.path)
    }

    fn finish(self) -> Result<ImportedInput> {
        let file = InputPlace::whole(&self.input.name);
        self.reader.check_limits(&file)?;
        self.outcome?;
        let named_after = self.reader.companion.unwrap_or(self.input);
        ImportedInput::finish(self.reader, &file, Some(path::file_name(&named_after.path)))
    }
}
