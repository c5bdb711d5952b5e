//! Reads commands, and the structures that hold them.

use std::rc::Rc;

use super::lexer::{IN_DOCUMENT, Lexer, is_space, never_closed};
use super::{Quoting, Redirection, Statement, Template, WordPart};
use crate::import::{InputError, Result, Word, name_length};

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

impl Lexer<'_> {
    pub fn script(&mut self) -> Result<Statement> {
        let script = self.list()?;
        if self.rest().is_empty() { Ok(script) } else { Err(self.unexpected()) }
    }

    pub fn unexpected(&self) -> InputError {
        // No more is shown than the sign or the keyword, since what follows may be part of a secret.
        let keyword = CLOSERS.into_iter().find(|keyword| self.is_at(keyword));
        let found = keyword.unwrap_or(self.rest()[..self.rest().ceil_char_boundary(1)].trim());
        let found = if found.is_empty() { "end here".into() } else { format!("have `{found}` here") };
        InputError::new(&self.place(), format!("a shell script cannot {found}"))
    }

    /// Spaces, and a comment up to the end of its line.
    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\u{a0}") || self.eat("\r") || self.eat_continuation() {}
        if self.rest().starts_with('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub fn skip_lines(&mut self) -> Result<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }

    fn read_documents(&mut self) -> Result<()> {
        for document in std::mem::take(&mut self.pending) {
            let lines = self.rest().split_inclusive('\n').take_while(|line| line.trim() != document.end);
            let body = self.take(lines.map(str::len).sum());
            self.at += self.rest().split_inclusive('\n').next().map_or(0, str::len);
            let text = match document.is_quoted {
                true => vec![WordPart::Quoted(body)],
                false => self.within(&body).template(IN_DOCUMENT, |_| false)?,
            };
            document.text.get_or_init(|| vec![WordPart::DoubleQuoted(text)]);
        }
        Ok(())
    }

    fn is_at(&self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword);
        after.is_some_and(|after| after.chars().next().is_none_or(|c| is_space(c) || ";&|<>()".contains(c)))
    }

    fn keyword(&mut self, keyword: &str) -> Option<Word> {
        self.is_at(keyword).then(|| self.take(keyword.len()))
    }

    fn expect(&mut self, keyword: &str, opening: &Word) -> Result<()> {
        self.skip_lines()?;
        let missing = || InputError::new(&opening.place(), format!("this `{opening}` has no `{keyword}`"));
        self.keyword(keyword).map(drop).ok_or_else(missing)
    }

    /// Commands, up to whatever closes the structure that they are in.
    pub fn list(&mut self) -> Result<Statement> {
        let mut commands = Vec::new();
        loop {
            self.skip_lines()?;
            let ends_arm = |rest: &str| rest.starts_with(";;") || rest.starts_with(";&");
            let rest = self.rest();
            if rest.is_empty() || rest.starts_with(')') || ends_arm(rest) || CLOSERS.iter().any(|end| self.is_at(end)) {
                return Ok(Statement::List(commands));
            }
            let command = self.chain()?;
            commands.push(if self.eat("&") { Statement::Subshell(Box::new(command)) } else { command });
            if !ends_arm(self.rest()) {
                self.eat(";");
            }
        }
    }

    fn chain(&mut self) -> Result<Statement> {
        let (place, first, mut later) = (self.place(), self.pipeline()?, Vec::new());
        while let Some(operator) = ["&&", "||"].into_iter().find(|operator| self.eat(operator)) {
            self.skip_lines()?;
            later.push((operator == "&&", self.pipeline()?));
        }
        Ok(if later.is_empty() { first } else { Statement::Chain(Box::new(first), later, place) })
    }

    fn pipeline(&mut self) -> Result<Statement> {
        let is_negated = self.keyword("!").is_some();
        let mut stages = vec![self.nested(Self::command)?];
        while !self.rest().starts_with("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            stages.push(self.nested(Self::command)?);
        }
        let command = if stages.len() == 1 { stages.remove(0) } else { Statement::Pipeline(stages) };
        Ok(if is_negated { Statement::Not(Box::new(command)) } else { command })
    }

    fn command(&mut self) -> Result<Statement> {
        self.skip_blanks();
        let Some(command) = self.compound()? else { return self.simple().map(Statement::Simple) };
        self.skip_blanks();
        let mut input = None;
        while let Some(redirection) = self.redirection()? {
            if let Some(Redirection::Read(file)) = redirection {
                input = Some(file);
            }
            self.skip_blanks();
        }
        Ok(if let Some(file) = input { Statement::Reading(Box::new(command), file) } else { command })
    }

    fn compound(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if let Some(inner) = self.double_parentheses("((") {
            self.arithmetic(&inner)?
        } else if self.rest().starts_with('(') {
            let (opening, body) = (self.take(1), self.list()?);
            self.close(")", &opening)?;
            Statement::Subshell(Box::new(body))
        } else if let Some(opening) = self.keyword("{") {
            self.body_until("}", &opening)?
        } else if let Some(opening) = self.keyword("[[") {
            self.test(&opening)?
        } else if let Some(opening) = self.keyword("if") {
            self.conditional(&opening)?
        } else if let Some(opening) = self.keyword("case") {
            self.case(&opening)?
        } else if let Some(opening) = self.keyword("for").or_else(|| self.keyword("select")) {
            self.for_loop(&opening)?
        } else if let Some(opening) = self.keyword("while").or_else(|| self.keyword("until")) {
            let condition = Box::new(self.list()?);
            let condition = if opening.as_str() == "until" { Box::new(Statement::Not(condition)) } else { condition };
            Statement::While(condition, Box::new(self.loop_body(&opening)?), opening.place())
        } else if let Some(name) = self.function_head() {
            self.skip_lines()?;
            Statement::Function(name, Rc::new(self.nested(Self::command)?))
        } else {
            return Ok(None);
        }))
    }

    fn arithmetic(&self, text: &Word) -> Result<Statement> {
        self.within(text).template(Quoting::Operand, |_| false).map(Statement::Arithmetic)
    }

    fn body_until(&mut self, closer: &str, opening: &Word) -> Result<Statement> {
        let body = self.list()?;
        self.expect(closer, opening).map(|()| body)
    }

    fn function_head(&mut self) -> Option<String> {
        let is_announced = self.keyword("function").is_some();
        self.skip_blanks();
        let rest = self.rest();
        let name =
            &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_-:.".contains(c)).unwrap_or(rest.len())];
        let after = rest[name.len()..].trim_start_matches(' ').strip_prefix('(');
        let after = after.and_then(|after| after.trim_start_matches(' ').strip_prefix(')'));
        let after = after.or(is_announced.then(|| &rest[name.len()..])).filter(|_| !name.is_empty())?;
        self.at += rest.len() - after.len();
        Some(name.into())
    }

    fn test(&mut self, opening: &Word) -> Result<Statement> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword("]]").is_some() {
                return Ok(Statement::Test(words));
            }
            let word = self.template(Quoting::None, is_space)?;
            if word.is_empty() {
                return Err(never_closed(opening));
            }
            words.push(word);
        }
    }

    fn conditional(&mut self, opening: &Word) -> Result<Statement> {
        let mut arms = Vec::new();
        while arms.is_empty() || self.keyword("elif").is_some() {
            arms.push((self.body_until("then", opening)?, self.list()?));
        }
        if self.keyword("else").is_some() {
            arms.push((Statement::List(Vec::new()), self.list()?));
        }
        self.expect("fi", opening).map(|()| Statement::If(arms, opening.place()))
    }

    fn case(&mut self, opening: &Word) -> Result<Statement> {
        self.skip_blanks();
        let (subject, mut arms) = (self.word()?, Vec::new());
        self.expect("in", opening)?;
        self.skip_lines()?;
        while !self.is_at("esac") && !self.rest().is_empty() {
            self.eat("(");
            let mut patterns = self.words()?;
            while self.eat("|") {
                patterns.extend(self.words()?);
            }
            if !self.eat(")") {
                return Err(self.unexpected());
            }
            arms.push((patterns, self.list()?));
            let _ = self.eat(";;&") || self.eat(";;") || self.eat(";&");
            self.skip_lines()?;
        }
        self.expect("esac", opening).map(|()| Statement::Case(subject, arms, opening.place()))
    }

    fn words(&mut self) -> Result<Vec<Template>> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            match self.word()? {
                word if word.is_empty() => return Ok(words),
                word => words.push(word),
            }
        }
    }

    fn for_loop(&mut self, opening: &Word) -> Result<Statement> {
        self.skip_blanks();
        if let Some(head) = self.double_parentheses("((") {
            let mut clauses = head.split(';').map(|clause| self.arithmetic(&head.part(clause)));
            let mut clause = || clauses.next().unwrap_or_else(|| Err(never_closed(opening)));
            let (start, condition, step) = (clause()?, Box::new(clause()?), clause()?);
            let body = Box::new(Statement::List(vec![self.loop_body(opening)?, step]));
            return Ok(Statement::List(vec![start, Statement::While(condition, body, opening.place())]));
        }
        let name = self.take(name_length(self.rest())).to_string();
        self.skip_lines()?;
        let items = match self.keyword("in") {
            Some(_) => self.words()?,
            None => self.within(&opening.with_text("\"$@\"")).words()?,
        };
        Ok(Statement::For(name, items, Box::new(self.loop_body(opening)?)))
    }

    fn loop_body(&mut self, opening: &Word) -> Result<Statement> {
        self.skip_blanks();
        self.eat(";");
        self.expect("do", opening)?;
        self.body_until("done", opening)
    }
}
