//! A simple command: one that the shell does itself, a function, or a program that may be a server.

use std::rc::Rc;

use super::condition::Term;
use super::lexer::Lexer;
use super::{Assigned, DECLARATIONS, Flow, Redirection, Shell, Simple, Status, pattern};
use crate::import::command::{EnvVar, Folder, StartCommand};
use crate::import::formats::env;
use crate::import::{Dropped, Review, Unknown, Word, is_among, is_known, is_name, launch, path, programs};

/// How deep functions may call each other.
const MAX_CALLS: usize = 8;
/// They change nothing that a server would notice.
const HARMLESS: &str = "echo printf sleep wait trap shopt umask disown clear tput popd hash type which getopts jobs";
/// Files that set up a person's shell or a toolkit, and say nothing of one server.
const GENERAL: &str =
    ".bashrc .bash_profile .profile profile .zshrc activate conda.sh setvars.sh init-functions os-release";

impl Shell<'_, '_> {
    /// `piped` is the text that an earlier stage of a pipeline gives it.
    pub(super) fn simple(&mut self, command: &Simple, piped: Option<&Word>) -> Status {
        let words = self.words(&command.words);
        let input = self.document(command).or(piped.cloned());
        let Some((name, arguments)) = words.split_first() else {
            command.assignments.iter().for_each(|assignment| self.assign(assignment));
            return if input.is_some() { self.print(&[], input.as_ref(), false) } else { Some(true) };
        };
        if DECLARATIONS.contains(&name.as_str()) {
            return self.declare(name, arguments, command);
        }
        if let Some(body) = self.functions.get(name.as_str()).cloned().filter(|_| self.hidden.len() <= MAX_CALLS) {
            self.hidden.push(Vec::new());
            command.assignments.iter().for_each(|assignment| self.assign(assignment));
            command.assignments.iter().for_each(|assignment| self.export(&assignment.name));
            self.hidden.pop();
            return self.call(&body, arguments);
        }
        if ["read", "mapfile", "readarray"].contains(&name.as_str()) {
            let separators = command.assignments.iter().find_map(|assignment| match &assignment.value {
                Assigned::Text(template) if assignment.name == "IFS" => Some(self.text(template)),
                _ => None,
            });
            return self.read(name, arguments, input.as_ref(), separators.as_deref().unwrap_or(" \t\n"));
        }
        if let Some(status) = self.builtin(name, arguments) {
            return status;
        }
        let written: Vec<Word> =
            self.outputs(command).into_iter().filter(|file| file.as_str() != "/dev/null").collect();
        if self.printed.is_some() && !programs::names_server(&words) {
            return self.print(&words, input.as_ref(), !written.is_empty());
        }
        if is_among(name, HARMLESS) {
            return if name.as_str() == "getopts" { Some(false) } else { (name.as_str() == "echo").then_some(true) };
        }
        if let Some(text) = input.as_ref().filter(|text| Unknown::whole(text).is_none())
            && let Some(tool) = words.iter().take(3).find(|word| ["cat", "tee"].contains(&word.as_str()))
        {
            let file = if tool.as_str() == "tee" { words.last() } else { written.first() };
            let copy = file.map(|file| (self.host_path(file), text.clone()));
            self.reader.written.extend(copy);
            return Some(true);
        }
        self.start(command, words, input, written.first())
    }

    fn start(&mut self, command: &Simple, words: Vec<Word>, input: Option<Word>, log: Option<&Word>) -> Status {
        let is_last = words.first().is_some_and(|name| name.as_str() == "exec") && words.len() > 1;
        let (env, folder, place) = (self.environment(true), self.state.folder.clone(), command.place.clone());
        let mut started = StartCommand { words, env, folder, place, input, ..self.caller.clone() };
        for assignment in &command.assignments {
            if let Assigned::Text(template) = &assignment.value {
                started.set(EnvVar::explicit(&assignment.name, self.text(template)));
            }
        }
        if launch::follow(self.reader, started)
            && let Some(log) = log
        {
            let message = format!("output went to `{log}`; `fleet logs` shows it now");
            self.reader.note(Dropped, &log.place(), message);
        }
        if is_last {
            self.state.flow = Flow::Exit;
        }
        None
    }

    /// What a command is given as its input, other than by a pipe.
    pub(super) fn document(&mut self, command: &Simple) -> Option<Word> {
        command.redirections.iter().find_map(|redirection| match redirection {
            Redirection::Text(text) => Some(self.text(text.get()?)),
            Redirection::Read(file) => {
                let file = self.text(file);
                self.last_read = Some(file.clone());
                Some(file.with_text(Unknown::Contents(path::join(&self.state.folder.path, &file)).to_text()))
            }
            Redirection::Write(_) => None,
        })
    }

    fn outputs(&mut self, command: &Simple) -> Vec<Word> {
        let file = |redirection: &Redirection| {
            if let Redirection::Write(file) = redirection { Some(self.text(file)) } else { None }
        };
        command.redirections.iter().filter_map(file).collect()
    }

    pub(super) fn host_path(&self, file: &str) -> String {
        self.caller.host_path(&path::join(&self.state.folder.path, file))
    }

    /// The outer `None` is for a command that is not the shell's own.
    fn builtin(&mut self, name: &Word, arguments: &[Word]) -> Option<Status> {
        let operands: Vec<&Word> = arguments.iter().filter(|word| !word.starts_with('-')).collect();
        let first = arguments.first().map_or("", Word::as_str);
        match name.as_str() {
            "true" | ":" => {}
            "false" => return Some(Some(false)),
            "[" | "test" => {
                let words = arguments.iter().filter(|word| word.as_str() != "]");
                let terms: Vec<_> =
                    words.map(|word| Term { word: word.clone(), pattern: pattern::literal(word) }).collect();
                return Some(self.test(&terms));
            }
            "cd" | "pushd" => {
                let (target, folder) = (operands.first().map_or("~", |word| word.as_str()), &self.state.folder);
                let is_assumed = folder.is_assumed && path::is_relative(target);
                self.state.folder = Folder { path: path::join(&folder.path, target), is_assumed };
            }
            "set" => self.set_options(arguments),
            "shift" => {
                self.state.arguments = self.state.arguments.iter().skip(first.parse().unwrap_or(1)).cloned().collect()
            }
            "unset" => operands.iter().for_each(|name| drop(self.state.variables.remove(name.as_str()))),
            "source" | "." => return Some(self.source(arguments.first()?, false)),
            "eval" => self.evaluate_text(&Word::join(arguments, " ")),
            "let" => arguments.iter().for_each(|expression| drop(self.calculate(expression))),
            "alias" => arguments.iter().for_each(|definition| self.alias(definition)),

            "exit" if self.reader.reads_past_exits && !self.is_undecided => {
                self.reader.first_exit.get_or_insert(name.place());
            }
            "exit" => self.state.flow = Flow::Exit,
            "return" => {
                self.state.flow =
                    if first.parse().is_ok_and(|status: u8| status > 0) { Flow::Fail } else { Flow::Return }
            }
            "break" => self.state.flow = Flow::Break,
            "continue" => self.state.flow = Flow::Continue,
            "command" if first.starts_with('-') && self.printed.is_none() => return Some(None),
            "printf" if first == "-v" => {
                self.set(arguments.get(1)?, name.with_text(Unknown::Other("what `printf -v` makes".into()).to_text()));
            }
            _ => return None,
        }
        Some(Some(true))
    }

    fn set_options(&mut self, arguments: &[Word]) {
        let (options, operands) =
            arguments.split_at(arguments.iter().position(|word| word.as_str() == "--").unwrap_or(arguments.len()));
        for (index, option) in options.iter().enumerate() {
            let is_named = options.get(index + 1).is_some_and(|name| name.as_str() == "allexport");
            if option.starts_with(['-', '+']) && (option.contains('a') || is_named) {
                self.exports_all = option.starts_with('-');
            }
        }
        if let Some((_, operands)) = operands.split_first() {
            self.state.arguments = operands.into();
        }
    }

    fn declare(&mut self, keyword: &str, arguments: &[Word], command: &Simple) -> Status {
        let has_option = |letter| arguments.iter().any(|word| word.starts_with('-') && word.contains(letter));
        let (exports, is_local) =
            (keyword == "export" || has_option('x'), !["export", "readonly"].contains(&keyword) && !has_option('g'));
        // `export $(grep -v '^#' .env | xargs)`
        if let Some(file) =
            self.last_read.take().filter(|_| exports && arguments.iter().any(|word| Unknown::whole(word).is_some()))
        {
            return self.source(&file, true);
        }
        let computed: Vec<(String, Word)> = arguments.iter().filter_map(Word::assignment).collect();
        let mut names: Vec<&str> = arguments.iter().map(Word::as_str).filter(|word| is_name(word)).collect();
        names.extend(command.assignments.iter().map(|assignment| assignment.name.as_str()));
        for name in names.into_iter().chain(computed.iter().map(|(name, _)| name.as_str())) {
            if is_local {
                self.make_local(name);
            }
            let variable = self.variable_mut(name);
            variable.is_exported |= exports;
            variable.is_associative |= has_option('A');
        }
        computed.into_iter().for_each(|(name, value)| self.define(&name, value));
        command.assignments.iter().for_each(|assignment| self.assign(assignment));
        Some(true)
    }

    pub(super) fn source(&mut self, file: &Word, exports: bool) -> Status {
        if is_among(path::file_name(file), GENERAL) {
            let message = format!("`{file}` was not read; put any variable that the server needs from it in `env`");
            self.reader.note(Review, &file.place(), message);
            return None;
        }
        let filtered = self.last_read.take().filter(|_| Unknown::whole(file).is_some());
        let path = self.host_path(filtered.as_ref().unwrap_or(file));
        let text = self.reader.open_settings(&path, &file.place())?;
        let exported_all = self.exports_all;
        self.exports_all |= exports;
        if env::is_plain(&text) {
            env::load(self, &text);
        } else {
            self.evaluate_text(&text);
        }
        self.exports_all = exported_all;
        self.end_return(None)
    }

    pub fn evaluate_text(&mut self, text: &Word) {
        if let Err(error) = self.run_text(text) {
            self.reader.note(Review, &text.first_place(), format!("this was not followed: {error}"));
        }
    }

    fn alias(&mut self, definition: &Word) {
        if let Some((name, text)) = definition.split_once('=').filter(|(name, text)| !text.starts_with(name))
            && let Ok(body) = Lexer::new(&definition.part(text)).script()
        {
            self.functions.insert(name.into(), Rc::new(body));
        }
    }

    fn read(&mut self, keyword: &Word, arguments: &[Word], input: Option<&Word>, separators: &str) -> Status {
        let takes_value = |word: &Word| word.starts_with('-') && word.ends_with(['p', 'd', 'n', 't']);
        let is_value = |index: usize| index.checked_sub(1).is_some_and(|before| takes_value(&arguments[before]));
        let names = arguments.iter().enumerate().filter(|(index, word)| is_name(word) && !is_value(*index));
        let names: Vec<&str> = names.map(|(_, name)| name.as_str()).collect();
        let fills_array = arguments.iter().any(|word| word.starts_with('-') && word.ends_with('a'));
        match (names.as_slice(), input) {
            ([name], Some(text)) if fills_array && is_known(text) => {
                let variable = self.variable_mut(name);
                (variable.is_array, variable.items) = (true, Vec::new());
                let items = text.split(|c| separators.contains(c)).filter(|item| !item.is_empty());
                items.for_each(|item| variable.append(text.part(item)));
            }
            ([name], Some(text)) if keyword.as_str() == "read" => self.set(name, text.part(text.trim())),
            _ => {
                self.choices.sources.insert(keyword.place());
                let unknown =
                    keyword.with_text(Unknown::Other(format!("what is read at {}", keyword.place())).to_text());
                let answer = self.choices.answer.clone().filter(|_| input.is_none()).unwrap_or(unknown);
                names.into_iter().chain(["REPLY"]).for_each(|name| self.set(name, answer.clone()));
            }
        }
        None
    }
}
