//! Other people's files into profiles. Nothing here executes its input.
//!
//! A file's reader (`formats`, `shell`) finds the commands that it would start, and `launch` follows each through
//! its wrappers to llama-server. `server` says what that command means, `placing` fits it into a fleet, and
//! `profile` writes it down. `init` drafts a first fleet from a machine's models instead.

mod command;
mod comments;
mod defaults;
mod formats;
mod guards;
pub mod init;
mod inputs;
mod launch;
pub mod layout;
mod names;
mod note;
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

pub use self::defaults::solving;
pub use self::inputs::{read_command, read_files, read_process};
use self::note::{Assumed, Dropped, InputError, Result, Review, Todo};
pub use self::note::{ImportNote, NoteKind};
pub use self::reader::{InputFile, InputFiles};
use self::reader::{InputReader, Usage};
use self::secrets::{KnownSecrets, is_secret_name, starred};
use self::server::{Address, Exposure, ImportedServer, Stated};
use self::split::{Escapes, before_comment, comment_start, split, unescape};
use self::unknown::{Unknown, alternative, is_known, shown, with_home, without_unset};
use self::word::{InputPlace, Word, is_among, is_name, line_ranges, name_length};
