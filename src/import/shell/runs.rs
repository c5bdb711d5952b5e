//! A script that takes a choice, as in `./serve.sh coder`, is followed once for each word that it offers.

use super::lexer::Lexer;
use super::{Shell, Statement};
use crate::import::command::{EnvVar, StartCommand};
use crate::import::programs::has_model;
use crate::import::{InputReader, Result, Review, Unknown, Word, is_known};

const MAX_CHOICES: usize = 64;
/// Choices that say what to do, and not which server.
const VERBS: [&str; 8] = ["start", "restart", "run", "up", "serve", "reload", "y", "yes"];

/// Finds every server that a script can start. Returns the variables that it leaves when it is given no arguments.
pub fn explore(reader: &mut InputReader, script: &Word, caller: &StartCommand) -> Result<Vec<EnvVar>> {
    let command = Lexer::new(script).script()?;
    let start = reader.found.len();
    let mut shell = Shell::new(reader, caller);
    shell.run(&command);
    let variables = shell.environment(false);
    if shell.reader.found.len() == start && shell.choices.sources.is_empty() {
        shell.call_every_function();
        // One that leaves the model to its caller is only a helper.
        shell.reader.found.extract_if(start.., |server| !has_model(&server.words)).for_each(drop);
    }
    let Shell { choices, .. } = shell;
    let mut offered = choices.offered;
    if reader.found.len() == start && !choices.sources.is_empty() {
        offered.extend(run_with(reader, &command, caller, Word::new(Shell::any_choice().to_text(), &caller.place)));
    }

    let unchosen = reader.found.split_off(start);
    let mut tried: Vec<Word> = Vec::new();
    while let Some(choice) = offered.iter().find(|choice| !tried.contains(choice)).cloned() {
        if tried.len() == MAX_CHOICES {
            reader.note(Review, &choice.place(), format!("only its first {MAX_CHOICES} choices were followed"));
            break;
        }
        // A choice may lead to a test that offers more.
        offered.extend(run_with(reader, &command, caller, choice.clone()));
        tried.push(choice);
    }
    // What runs with no choice made comes first, unless it is only a worse picture of one of the choices.
    let chosen = reader.found.split_off(start);
    let unknowns = |server: &StartCommand| server.words.iter().filter(|word| !is_known(word)).count();
    let fewest = chosen.iter().map(unknowns).min().unwrap_or(usize::MAX);
    for server in unchosen.into_iter().filter(|server| unknowns(server) <= fewest) {
        reader.add(chosen.iter().find(|other| other.is_same_as(&server)).cloned().unwrap_or(server));
    }
    chosen.into_iter().for_each(|server| reader.add(server));
    Ok(variables)
}

/// Returns the choices that the script offered on the way.
fn run_with(reader: &mut InputReader, command: &Statement, caller: &StartCommand, choice: Word) -> Vec<Word> {
    let (servers, notes) = (reader.starts, reader.notes.len());
    let mut caller = caller.clone();
    if is_known(&choice) && !VERBS.contains(&choice.as_str()) && choice.parse::<u32>().is_err() {
        caller.variant = Some(choice.to_string());
    }
    caller.words.push(choice.clone());
    let mut shell = Shell::new(reader, &caller);
    shell.choices.answer = Some(choice).filter(|choice| is_known(choice));
    shell.run(command);
    let offered = shell.choices.offered;
    // What `stop` or `status` does is not part of any server.
    if reader.starts == servers {
        reader.notes.truncate(notes);
    }
    offered
}

impl Shell<'_, '_> {
    pub(super) fn any_choice() -> Unknown {
        Unknown::Other("the script's argument".into())
    }

    /// For a file that only defines functions or aliases, to be called by hand.
    fn call_every_function(&mut self) {
        let mut functions: Vec<_> = self.functions.clone().into_iter().collect();
        functions.sort_by(|(one, _), (other, _)| one.cmp(other));
        for (name, body) in functions {
            let (before, servers, notes) = (self.state.clone(), self.reader.starts, self.reader.notes.len());
            (self.state.flow, self.caller.variant) = (Default::default(), Some(name));
            self.reader.spend(before.weight());
            self.call(&body, &[]);
            self.state = before;
            if self.reader.starts == servers {
                self.reader.notes.truncate(notes);
            }
        }
    }
}
