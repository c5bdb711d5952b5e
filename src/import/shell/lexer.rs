//! Reads one word: its quotes, and the expansions in it.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Parameter, Template, WordPart};
use crate::import::{InputError, InputPlace, Result, Unknown, Word, name_length, unescape};

const MAX_DEPTH: usize = 24;
/// Longer ones first.
const OPERATORS: [&str; 21] = [
    ":-", ":=", ":+", ":?", "-", "=", "+", "?", "##", "#", "%%", "%", "//", "/#", "/%", "/", "^^", "^", ",,", ":", "@",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// Quotes are special, and a backslash escapes anything.
    None,
    /// Quotes are text, and a backslash escapes only these.
    Escaping(&'static str),
    /// The operand of a `${...}` that is in double quotes.
    Operand,
}

/// Everything but `$` is text, as in an env file's value without quotes.
pub const PLAIN: Quoting = Quoting::Escaping("$");
const IN_DOUBLE_QUOTES: Quoting = Quoting::Escaping("$`\"\\");
pub const IN_DOCUMENT: Quoting = Quoting::Escaping("$`\\");

/// A here-document whose text is still to come.
pub struct HereDocument {
    pub end: String,
    pub is_quoted: bool,
    pub text: Rc<OnceCell<Template>>,
}

pub struct Lexer<'a> {
    pub source: &'a Word,
    pub at: usize,
    pub pending: Vec<HereDocument>,
    depth: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a Word) -> Lexer<'a> {
        Lexer { source, at: 0, pending: Vec::new(), depth: 0 }
    }

    /// A lexer for text that was cut out of this one's.
    pub fn within<'b>(&self, source: &'b Word) -> Lexer<'b> {
        Lexer { depth: self.depth + 1, ..Lexer::new(source) }
    }

    pub fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    pub fn take(&mut self, length: usize) -> Word {
        self.at += length;
        self.source.slice(self.at - length..self.at)
    }

    pub fn place(&self) -> InputPlace {
        self.source.slice(self.at..self.at).place()
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(InputError::new(&self.place(), format!("this is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// A backslash at the end of a line. Copying often leaves spaces after it.
    pub fn eat_continuation(&mut self) -> bool {
        let Some(after) = self.rest().strip_prefix('\\').map(|rest| rest.trim_start_matches([' ', '\t'])) else {
            return false;
        };
        let Some(next) = after.strip_prefix('\n').or(after.is_empty().then_some(after)) else { return false };
        self.at = self.source.len() - next.len();
        true
    }

    /// A word of a command, which is empty if none starts here.
    pub fn word(&mut self) -> Result<Template> {
        let mut parts = Vec::new();
        loop {
            parts.extend(self.template(Quoting::None, |c| is_space(c) || ";&|<>()".contains(c))?);
            let Some(length) = self.placeholder_length() else { return Ok(parts) };
            let written = self.take(length);
            parts.push(WordPart::Quoted(written.with_text(Unknown::placeholder(&written).to_text())));
        }
    }

    /// A guide's `<first shard>`, which a shell would take for two redirections.
    pub fn placeholder_length(&self) -> Option<usize> {
        let rest = self.rest();
        let (inside, _) = rest[..rest.floor_char_boundary(80)].strip_prefix('<')?.split_once('>')?;
        let is_prose = inside.chars().all(|c| c.is_alphanumeric() || " _-./,'".contains(c));
        // In `<in 2>out`, the digit is the second one's.
        let has_stream = inside.rsplit(' ').next().is_some_and(|last| ["", "1", "2"].contains(&last));
        (is_prose && inside.starts_with(char::is_alphabetic) && !has_stream).then_some(inside.len() + 2)
    }

    /// Reads up to the end, or to an unquoted character that stops it.
    pub fn template(&mut self, quoting: Quoting, stops: fn(char) -> bool) -> Result<Template> {
        let mut parts = Vec::new();
        while let Some(next) = self.rest().chars().next().filter(|next| !stops(*next)) {
            if self.eat_continuation() {
                continue;
            }
            parts.push(match (next, quoting) {
                ('\\', _) => self.escape(quoting),
                ('$', _) => self.nested(|lexer| lexer.dollar(quoting))?,
                ('`', _) => {
                    let start = self.at;
                    let inner = self.enclosed("`", '`', true)?;
                    WordPart::Output(Box::new(self.within(&inner).script()?), self.source.slice(start..self.at))
                }
                ('\'', Quoting::None) => WordPart::Quoted(self.enclosed("'", '\'', false)?),
                ('"', Quoting::None | Quoting::Operand) => self.nested(Self::double_quoted)?,
                _ => {
                    let after_first = &self.rest()[next.len_utf8()..];
                    let length = after_first.find(|c| stops(c) || "\\$`'\"".contains(c)).unwrap_or(after_first.len());
                    WordPart::Bare(self.take(next.len_utf8() + length))
                }
            });
        }
        Ok(parts)
    }

    fn escape(&mut self, quoting: Quoting) -> WordPart {
        let is_escaped = |c: &char| match quoting {
            Quoting::None => true,
            Quoting::Escaping(specials) => specials.contains(*c),
            Quoting::Operand => "$`\"\\}/".contains(*c),
        };
        let escaped = self.rest()[1..].chars().next().filter(is_escaped);
        self.at += usize::from(escaped.is_some());
        WordPart::Quoted(self.take(escaped.map_or(1, char::len_utf8)))
    }

    fn double_quoted(&mut self) -> Result<WordPart> {
        let opening = self.take(1);
        let mut parts = self.template(IN_DOUBLE_QUOTES, |c| c == '"')?;
        if parts.is_empty() {
            parts.push(WordPart::Quoted(opening.with_text("")));
        }
        self.close("\"", &opening).map(|()| WordPart::DoubleQuoted(parts))
    }

    pub fn close(&mut self, closer: &str, opening: &Word) -> Result<()> {
        if self.eat(closer) { Ok(()) } else { Err(never_closed(opening)) }
    }

    fn enclosed(&mut self, opener: &str, closer: char, has_escapes: bool) -> Result<Word> {
        let opening = self.take(opener.len());
        let mut is_escaped = false;
        let length = self.rest().find(|c| {
            let closes = c == closer && !is_escaped;
            is_escaped = has_escapes && c == '\\' && !is_escaped;
            closes
        });
        let inner = self.take(length.ok_or_else(|| never_closed(&opening))?);
        self.at += 1;
        Ok(inner)
    }

    fn dollar(&mut self, quoting: Quoting) -> Result<WordPart> {
        let (start, rest) = (self.at, &self.rest()[1..]);
        if quoting == Quoting::None && rest.starts_with('\'') {
            let inner = self.enclosed("$'", '\'', true)?;
            return Ok(WordPart::Quoted(inner.with_text(unescape(&inner))));
        }
        if let Some(inner) = self.double_parentheses("$((") {
            return Ok(WordPart::Arithmetic(self.within(&inner).template(Quoting::Operand, |_| false)?));
        }
        if rest.starts_with('(') {
            return self.output();
        }
        let parameter = if rest.starts_with('{') {
            self.braced(quoting)?
        } else {
            let dollar = self.take(1);
            let length = parameter_length(rest, 1);
            if length == 0 {
                return Ok(WordPart::Bare(dollar));
            }
            Parameter { name: self.take(length).to_string(), ..Parameter::default() }
        };
        Ok(WordPart::Parameter(Box::new(Parameter { written: self.source.slice(start..self.at), ..parameter })))
    }

    /// `$(...)`, `<(...)` or `>(...)`.
    pub fn output(&mut self) -> Result<WordPart> {
        let (start, opening) = (self.at, self.take(2));
        let command = self.list()?;
        self.close(")", &opening)?;
        Ok(WordPart::Output(Box::new(command), self.source.slice(start..self.at)))
    }

    /// The inside of `((...))`, if that is what comes next.
    pub fn double_parentheses(&mut self, opener: &str) -> Option<Word> {
        let inside = self.rest().strip_prefix(opener)?;
        let mut depth = 1;
        let length = inside.find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        })?;
        inside[length..].starts_with("))").then(|| {
            self.at += opener.len() + length + 2;
            self.source.part(&inside[..length])
        })
    }

    fn braced(&mut self, quoting: Quoting) -> Result<Parameter> {
        let opening = self.take(2);
        let mut parameter = Parameter::default();
        if self.rest().starts_with(['#', '!']) && !self.rest()[1..].starts_with('}') {
            parameter.prefix = self.take(1).chars().next();
        }
        parameter.name = self.take(parameter_length(self.rest(), 9)).to_string();
        parameter.index = self.index()?;
        if !self.rest().starts_with('}') {
            // What is not understood is read as `@`, whose result is unknown.
            parameter.operator = OPERATORS.into_iter().find(|operator| self.eat(operator)).unwrap_or("@");
            let quoting = if quoting == Quoting::None { quoting } else { Quoting::Operand };
            if parameter.operator.starts_with('/') {
                parameter.operands.push(self.template(quoting, |c| c == '}' || c == '/')?);
                self.eat("/");
            }
            parameter.operands.push(self.template(quoting, |c| c == '}')?);
        }
        self.close("}", &opening).map(|()| parameter)
    }

    pub fn index(&mut self) -> Result<Option<Template>> {
        if !self.rest().starts_with('[') {
            return Ok(None);
        }
        let opening = self.take(1);
        let index = self.template(Quoting::None, |c| c == ']' || c == '\n')?;
        self.close("]", &opening).map(|()| Some(index))
    }
}

/// A no-break space is what a web page leaves of a plain one.
pub fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\u{a0}'
}

pub fn never_closed(opening: &Word) -> InputError {
    InputError::new(&opening.first_place(), format!("this `{opening}` is never closed"))
}

fn parameter_length(text: &str, most_digits: usize) -> usize {
    let digits = text.bytes().take(most_digits).take_while(u8::is_ascii_digit).count();
    name_length(text).max(digits).max(usize::from(text.starts_with(['@', '*', '#', '?', '$', '!', '-'])))
}
