//! Follows a script's structure: lists, branches, loops and functions.

use itertools::Itertools;

use super::condition::{Term, combine};
use super::output::sequence;
use super::{Flow, Shell, ShellState, Statement, Status, Template};
use crate::import::{InputPlace, Word};

/// More rounds than this are a script waiting for something, not starting more servers.
const MAX_ROUNDS: usize = 64;
/// What one command costs of the reader's budget.
const STEP: usize = 64;

impl Shell<'_, '_> {
    pub(super) fn run(&mut self, command: &Statement) -> Status {
        if self.state.flow != Flow::Onward || !self.reader.spend(STEP) || !self.reader.descend() {
            return None;
        }
        let status = match command {
            Statement::Simple(simple) => self.simple(simple, None),
            Statement::List(commands) => self.list(commands),
            Statement::Chain(first, later, place) => {
                let first = self.run(first);
                later.iter().fold(first, |so_far, (runs_after, command)| self.link(so_far, *runs_after, command, place))
            }
            Statement::Pipeline(stages) => self.pipeline(stages),
            Statement::Not(command) => self.run(command).map(|holds| !holds),
            Statement::Subshell(command) => self.subshell(command),
            Statement::If(arms, place) => self.first_that_holds(arms, place, |shell, condition| shell.run(condition)),
            Statement::Case(subject, arms, place) => self.case(subject, arms, place),
            Statement::For(name, items, body) => self.for_loop(name, items, body),
            Statement::While(condition, body, place) => self.while_loop(condition, body, place),
            Statement::Reading(command, file) => {
                let file = self.text(file);
                if file.contains("env") { self.source(&file, true) } else { self.run(command) }
            }
            Statement::Function(name, body) => {
                self.functions.insert(name.clone(), body.clone());
                Some(true)
            }
            Statement::Test(templates) => {
                let term = |template| Term { word: self.text(template), pattern: self.pattern(template) };
                let terms: Vec<Term> = templates.iter().map(term).collect();
                self.test(&terms)
            }
            Statement::Arithmetic(template) => {
                let expression = self.text(template);
                self.calculate(&expression).map(|number| number.as_str() != "0")
            }
        };
        self.reader.ascend();
        status
    }

    fn list(&mut self, commands: &[Statement]) -> Status {
        let mut status = Some(true);
        for command in commands {
            if self.state.flow == Flow::Onward {
                status = self.run(command);
            }
        }
        status
    }

    fn snapshot(&mut self) -> ShellState {
        self.reader.spend(self.state.weight());
        self.state.clone()
    }

    pub(super) fn subshell(&mut self, command: &Statement) -> Status {
        let before = self.snapshot();
        let status = self.run(command);
        self.state = before;
        status
    }

    /// Follows a command that may or may not run, and returns the state that it leaves.
    fn aside(&mut self, command: &Statement) -> (ShellState, Status) {
        let (before, was_undecided) = (self.snapshot(), std::mem::replace(&mut self.is_undecided, true));
        let status = self.run(command);
        self.is_undecided = was_undecided;
        (std::mem::replace(&mut self.state, before), status)
    }

    fn rejoin(&mut self, branch: ShellState, test: &InputPlace) {
        self.reader.spend(branch.variables.values().map(|variable| variable.weight()).sum::<usize>() / 8);
        self.state = branch.either(std::mem::take(&mut self.state), test);
    }

    fn link(&mut self, so_far: Status, runs_after: bool, command: &Statement, place: &InputPlace) -> Status {
        match so_far {
            Some(status) if status == runs_after => self.run(command),
            Some(_) => so_far,
            None => {
                let (branch, status) = self.aside(command);
                self.rejoin(branch, place);
                combine([so_far, status], !runs_after)
            }
        }
    }

    fn first_that_holds<T>(
        &mut self,
        arms: &[(T, Statement)],
        place: &InputPlace,
        mut holds: impl FnMut(&mut Self, &T) -> Status,
    ) -> Status {
        let (mut branches, mut status) = (Vec::new(), Some(true));
        for (condition, body) in arms {
            match holds(self, condition) {
                Some(true) => {
                    status = self.run(body);
                    break;
                }
                Some(false) => {}
                None => branches.push(self.aside(body).0),
            }
        }
        status = status.filter(|_| branches.is_empty());
        branches.into_iter().rev().for_each(|branch| self.rejoin(branch, place));
        status
    }

    fn case(&mut self, subject: &Template, arms: &[(Vec<Template>, Statement)], place: &InputPlace) -> Status {
        let subject = self.text(subject);
        for (patterns, _) in arms {
            let patterns: Vec<String> = patterns.iter().map(|pattern| self.pattern(pattern)).collect();
            // Of the words that come to one server, the first names it, and a name says more than a number or a letter.
            let words = patterns.iter().map(String::as_str).filter(|word| !word.starts_with('-'));
            self.offer(&subject, words.sorted_by_key(|word| word.len() == 1));
        }
        self.first_that_holds(arms, place, |shell, patterns| {
            let is_like = |pattern: &Template| {
                let pattern = shell.pattern(pattern);
                // An option that may or may not be given is taken to be left out.
                let is_option = pattern.starts_with('-') && shell.is_choice(&subject);
                shell.is_like(&subject, &pattern).or(is_option.then_some(false))
            };
            combine(patterns.iter().map(is_like).collect::<Vec<_>>(), true)
        })
    }

    fn pipeline(&mut self, stages: &[Statement]) -> Status {
        let (mut input, outer) = (None, self.printed.clone());
        for stage in stages {
            let before = self.snapshot();
            self.printed = outer.as_ref().map(|_| Word::default());
            match stage {
                Statement::Simple(simple) => {
                    self.simple(simple, input.as_ref());
                    input = self.printed.clone().or_else(|| self.document(simple));
                }
                compound => drop(self.run(compound)),
            }
            self.state = before;
        }
        // Only what the last stage prints comes out.
        self.printed = outer.zip(self.printed.take()).map(|(outer, last)| Word::join([&outer, &last], ""));
        None
    }

    /// Whether the loop goes on after a round.
    fn goes_on(&mut self) -> bool {
        let flow = self.state.flow;
        if flow <= Flow::Break {
            self.state.flow = Flow::Onward;
        }
        flow <= Flow::Continue
    }

    fn for_loop(&mut self, name: &str, items: &[Template], body: &Statement) -> Status {
        let counted = |item: Word| {
            let bounds = item.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')?.split_once(".."));
            match bounds.and_then(|(first, last)| sequence(first, last)) {
                Some(numbers) => numbers.split(' ').map(|number| item.with_text(number)).collect(),
                None => vec![item],
            }
        };
        for item in self.words(items).into_iter().flat_map(counted) {
            self.set(name, item);
            self.run(body);
            if !self.goes_on() {
                break;
            }
        }
        None
    }

    fn while_loop(&mut self, condition: &Statement, body: &Statement, place: &InputPlace) -> Status {
        for _ in 0..MAX_ROUNDS {
            let (before, holds) = (self.snapshot(), self.run(condition));
            match holds {
                Some(true) => drop(self.run(body)),
                Some(false) => break,
                None => {
                    let (branch, _) = self.aside(body);
                    self.rejoin(branch, place);
                }
            }
            if !self.goes_on() || holds.is_none() || self.state == before {
                break;
            }
        }
        None
    }

    pub(super) fn call(&mut self, body: &Statement, arguments: &[Word]) -> Status {
        let outer = std::mem::replace(&mut self.state.arguments, arguments.into());
        self.hidden.push(Vec::new());
        let status = self.run(body);
        for (name, variable) in self.hidden.pop().into_iter().flatten().rev() {
            match variable {
                Some(variable) => self.state.variables.insert(name, variable),
                None => self.state.variables.remove(&name),
            };
        }
        self.state.arguments = outer;
        self.end_return(status)
    }

    /// The status of a function or a sourced file that has ended.
    pub(super) fn end_return(&mut self, status: Status) -> Status {
        let flow = self.state.flow;
        if flow != Flow::Exit {
            self.state.flow = Flow::Onward;
        }
        // A `return` on one side of an undecided test leaves no trace, so success is never certain.
        if flow == Flow::Fail { Some(false) } else { status.filter(|succeeded| !succeeded && flow == Flow::Onward) }
    }
}
