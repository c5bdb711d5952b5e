//! Other people's files into profiles. Nothing here executes its input.
//!
//! A file's reader (`formats`, `shell`) finds the commands that it would start, and `launch` follows each through
//! its wrappers to llama-server. `server` says what that command means, `placing` fits it into a fleet, and
//! `profile` writes it down. `init` drafts a first fleet from a machine's models instead.

mod comments;
mod defaults;
mod formats;
pub mod init;
mod invocation;
mod launch;
pub mod layout;
mod names;
mod note;
mod pairing;
mod path;
pub mod placing;
pub mod profile;
mod reader;
mod reading;
mod secrets;
mod server;
mod shell;
mod split;
mod unknown;
mod word;

use self::invocation::{Folder, Invocation};
pub use self::note::{Error, Kind, Note, Result};
pub use self::pairing::read_files;
use self::reader::Reader;
pub use self::reading::{Found, Reading};
pub use self::server::{Server, Stated};
pub use self::word::Place;
use self::word::Word;
use crate::deploy::RunningServer;
use crate::llama::argv::looks_like_flag;

/// The files of this machine, for those that an input names.
pub trait Files {
    fn is_file(&self, path: &str) -> bool;
    /// The error is the cause.
    fn read(&self, path: &str) -> std::result::Result<Input, String>;
    /// The paths of a folder's files, in order.
    fn list(&self, folder: &str) -> Vec<String>;
}

#[derive(Clone, Debug)]
pub struct Input {
    /// Absolute.
    pub path: String,
    /// As the user would type it.
    pub name: String,
    pub text: String,
}

/// A command that was typed in this folder: its words, or one word that is a whole line of shell.
pub fn read_command(files: &dyn Files, words: &[String], folder: &str) -> Result<Reading> {
    let (mut reader, place) = (Reader::new(files, &[]), Place::whole("the command"));
    let mut caller = Invocation { folder: Folder::known(folder), place: place.clone(), ..Invocation::default() };
    let program = words.first().is_some_and(|word| looks_like_flag(word)).then_some("llama-server");
    if let [line] = words {
        let text = format!("{} {}", program.unwrap_or_default(), line.trim_start().trim_start_matches("$ "));
        let input = Input { path: path::join(folder, "command"), name: place.file.to_string(), text };
        let text = reader.take(&input)?;
        caller.words = vec![Word::new(&input.path, &place)];
        shell::explore(&mut reader, &text, &caller)?;
    } else {
        let words = ["env"].into_iter().chain(program).chain(words.iter().map(String::as_str));
        caller.words = words.map(|word| Word::new(word, &place)).collect();
        launch::follow(&mut reader, caller);
    }
    Reading::finish(reader, &place, None)
}

pub fn read_process(files: &dyn Files, process: &RunningServer) -> Result<Reading> {
    let (mut reader, place) = (Reader::new(files, &[]), Place::whole(&format!("process {}", process.pid)));
    formats::process::read(&mut reader, process, &place);
    Reading::finish(reader, &place, process.unit.as_deref())
}
