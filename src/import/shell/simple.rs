//! Reads one simple command: its assignments, words and redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::lexer::{HereDocument, Lexer, never_closed};
use super::{Assigned, Assignment, DECLARATIONS, Redirection, Simple, Template, WordPart};
use crate::import::{Result, name_length};

/// Longer ones first.
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", ">>", "&>", ">&", "<&", ">|", "<>", ">", "<"];

impl Lexer<'_> {
    pub fn simple(&mut self) -> Result<Simple> {
        let (start, mut command) = (self.at, Simple { place: self.place(), ..Simple::default() });
        loop {
            self.skip_blanks();
            let takes_assignments = match command.words.first().map(Vec::as_slice) {
                Some([WordPart::Bare(name)]) => DECLARATIONS.contains(&name.as_str()),
                first => first.is_none(),
            };
            if let Some(redirection) = self.redirection()? {
                command.redirections.extend(redirection);
            } else if takes_assignments && let Some(assignment) = self.assignment()? {
                command.assignments.push(assignment);
            } else {
                match self.operand()? {
                    word if !word.is_empty() => command.words.push(word),
                    _ if self.at == start => return Err(self.unexpected()),
                    _ => return Ok(command),
                }
            }
        }
    }

    fn is_at_process(&self) -> bool {
        self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    fn operand(&mut self) -> Result<Template> {
        if self.is_at_process() { Ok(vec![self.nested(Self::output)?]) } else { self.word() }
    }

    /// The inner `None` is for one that only joins two streams.
    pub fn redirection(&mut self) -> Result<Option<Option<Redirection>>> {
        let after_number = self.rest().trim_start_matches(|c: char| c.is_ascii_digit());
        let operator = REDIRECTIONS.into_iter().find(|operator| after_number.starts_with(operator));
        let Some(operator) = operator.filter(|_| !self.is_at_process() && self.placeholder_length().is_none()) else {
            return Ok(None);
        };
        self.at = self.source.len() - after_number.len() + operator.len();
        self.skip_blanks();
        let (start, target) = (self.at, self.operand()?);
        if target.is_empty() {
            return Err(self.unexpected());
        }
        Ok(Some(match operator {
            "<<<" => Some(Redirection::Text(Rc::new(OnceCell::from(target)))),
            "<<" | "<<-" => {
                let (written, text) = (&self.source[start..self.at], Rc::new(OnceCell::new()));
                let end = written.replace(['\'', '"', '\\'], "");
                self.pending.push(HereDocument { is_quoted: end != written, end, text: text.clone() });
                Some(Redirection::Text(text))
            }
            ">&" | "<&" => None,
            "<" | "<>" => Some(Redirection::Read(target)),
            _ => Some(Redirection::Write(target)),
        }))
    }

    fn assignment(&mut self) -> Result<Option<Assignment>> {
        let (start, name) = (self.at, self.take(name_length(self.rest())));
        let index = if name.is_empty() { None } else { self.index()? };
        let appends = self.eat("+=");
        // No shell takes spaces around `=`, but no command is ever given `=` as its first argument either.
        let after_spaces = self.rest().trim_start_matches([' ', '\t']);
        let is_spaced = !appends && after_spaces.len() < self.rest().len() && name.as_str() != "test";
        if is_spaced {
            self.at = self.source.len() - after_spaces.len();
        }
        if name.is_empty() || !(appends || self.eat("=")) {
            self.at = start;
            return Ok(None);
        }
        if is_spaced {
            self.skip_blanks();
        }
        let value = if self.rest().starts_with('(') { self.array()? } else { Assigned::Text(self.word()?) };
        Ok(Some(Assignment { name: name.to_string(), index, appends, value, place: name.place() }))
    }

    fn array(&mut self) -> Result<Assigned> {
        let (opening, mut items) = (self.take(1), Vec::new());
        loop {
            self.skip_lines()?;
            if self.eat(")") {
                return Ok(Assigned::Array(items));
            }
            let has_key = self.rest().starts_with('[')
                && self.rest().split_once([']', '\n']).is_some_and(|(_, after)| after.starts_with('='));
            let key = if has_key { self.index()?.filter(|_| self.eat("=")) } else { None };
            match self.word()? {
                item if item.is_empty() && key.is_none() => return Err(never_closed(&opening)),
                item => items.push((key, item)),
            }
        }
    }
}
