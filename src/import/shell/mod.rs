//! Follows a shell script without running anything, to learn the commands that it would start.
//!
//! Whatever only a real run could tell is an `Unknown`. Where a test depends on one, both ways are followed.

mod arithmetic;
mod builtins;
mod condition;
mod control;
mod expand;
mod lexer;
mod output;
mod parameter;
mod parser;
mod pattern;
mod runs;
mod simple;
mod state;
mod syntax;
mod variables;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use self::lexer::Lexer;
pub use self::lexer::{PLAIN, Quoting};
pub use self::runs::explore;
use self::state::{Flow, ShellState, ShellVariable};
use self::syntax::{Assigned, Assignment, DECLARATIONS, Parameter, Redirection, Simple, Statement, Template, WordPart};
use super::command::StartCommand;
use super::{InputPlace, InputReader, Result, Word};

/// Whether a command succeeded, if that can be known.
type Status = Option<bool>;
/// A name, and what it held before it was made local.
type Hidden = (Rc<str>, Option<Rc<ShellVariable>>);

pub struct Shell<'r, 'f> {
    pub reader: &'r mut InputReader<'f>,
    /// How the shell itself was started. Its words are `$0` and the arguments.
    caller: StartCommand,
    state: ShellState,
    functions: HashMap<String, Rc<Statement>>,
    /// For each function that is running, what its local variables hide.
    hidden: Vec<Vec<Hidden>>,
    /// Inside a branch that may or may not be taken.
    is_undecided: bool,
    /// After `set -a`.
    exports_all: bool,
    /// What the `$(...)` that is being followed has printed.
    printed: Option<Word>,
    /// The last file that a command was seen to read.
    last_read: Option<Word>,
    choices: Choices,
}

/// What a script lets its user choose, by its first argument or by a prompt.
#[derive(Default)]
struct Choices {
    /// What `read` is answered with.
    answer: Option<Word>,
    /// The lines that take the choice in.
    sources: HashSet<InputPlace>,
    /// The words that the choice was compared with.
    offered: Vec<Word>,
}

impl<'r, 'f> Shell<'r, 'f> {
    pub fn new(reader: &'r mut InputReader<'f>, caller: &StartCommand) -> Shell<'r, 'f> {
        let arguments = caller.words.iter().skip(1).cloned().collect();
        let mut shell = Shell {
            reader,
            caller: StartCommand { env: Vec::new(), ..caller.clone() },
            state: ShellState { arguments, folder: caller.folder.clone(), ..ShellState::default() },
            functions: HashMap::new(),
            hidden: Vec::new(),
            is_undecided: false,
            exports_all: false,
            printed: None,
            last_read: None,
            choices: Choices::default(),
        };
        for variable in &caller.env {
            shell.set(&variable.name, variable.value.clone());
            shell.export(&variable.name);
        }
        shell.caller.env = caller.env.iter().filter(|variable| variable.is_explicit).cloned().collect();
        shell
    }

    fn run_text(&mut self, text: &Word) -> Result<()> {
        if self.reader.spend(text.weight()) {
            self.run(&Lexer::new(text).script()?);
        }
        Ok(())
    }

    /// The value of some text, with its variables filled in.
    pub fn interpolate(&mut self, text: &Word, quoting: Quoting) -> Result<Word> {
        let mut value = text.slice(0..0);
        value.push(&self.text(&Lexer::new(text).template(quoting, |_| false)?));
        Ok(value)
    }
}

/// The length of the word that starts the text, which may span lines inside quotes.
pub fn word_length(text: &Word, start: usize) -> Result<usize> {
    let mut lexer = Lexer::new(text);
    lexer.at = start;
    lexer.template(Quoting::None, lexer::is_space).map(|_| lexer.at - start)
}
