//! Other people's files into profiles. Nothing here executes its input.
//!
//! A file's reader (`formats`, `shell`) finds the commands that it would start, and `launch` follows each through
//! its wrappers to llama-server. `server` says what that command means, `placing` fits it into a fleet, and
//! `profile` writes it down. `init` drafts a first fleet from a machine's models instead.

mod command;
mod comments;
mod defaults;
mod formats;
pub mod init;
mod launch;
pub mod layout;
mod names;
mod note;
mod pairing;
mod path;
pub mod placing;
pub mod profile;
mod programs;
mod reader;
mod reading;
mod secrets;
mod server;
mod shell;
mod split;
mod unknown;
mod word;

use self::command::{Folder, StartCommand};
use self::note::Result;
pub use self::note::{ImportNote, NoteKind};
pub use self::pairing::read_files;
use self::reader::InputReader;
pub use self::reader::{InputFile, InputFiles};
use self::reading::{FoundServer, ImportedInput};
use self::server::Stated;
use self::word::{InputPlace, Word};
use crate::deploy::RunningServer;
use crate::llama::argv::looks_like_flag;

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
