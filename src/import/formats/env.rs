//! `NAME=VALUE` lines, as a shell, systemd, Docker or a dotenv library would take them.

use crate::import::command::{EnvVar, StartCommand};
use crate::import::shell::{PLAIN, Quoting, Shell, word_length};
use crate::import::{
    Escapes, InputPlace, InputReader, Review, Word, before_comment, line_ranges, name_length, path, programs, split,
};

/// Each costs a search to the end of the file. After so many, a value ends with its line.
const MOST_UNCLOSED: usize = 16;

enum Line {
    /// The value is as it was written. With `is_quoted`, it is one word to a shell.
    Assignment { name: String, value: Word, is_quoted: bool, is_exported: bool },
    /// Any line that is neither that nor a comment.
    Other(Word),
}

fn lines(text: &Word) -> Vec<Line> {
    let (mut lines, mut rest, mut unclosed) = (Vec::new(), text.trim_start(), 0);
    while let Some(line) = rest.lines().next() {
        let mut length = line.len();
        let body =
            rest.strip_prefix("export").filter(|body| body.starts_with([' ', '\t'])).map_or(rest, str::trim_start);
        let (name, after) = body.split_at(name_length(body));
        let is_blank = |c: char| c.is_whitespace() && c != '\n';
        match after.trim_start_matches(is_blank).strip_prefix('=').filter(|_| !name.is_empty()) {
            Some(after) => {
                let value = after.trim_start_matches(is_blank);
                let start = text.len() - value.len();
                let written = before_comment(after.split('\n').next().unwrap_or_default(), "#");
                let is_quoted = written.starts_with(['"', '\'']);
                let word = (is_quoted && unclosed < MOST_UNCLOSED).then(|| word_length(text, start).ok());
                unclosed += usize::from(word == Some(None));
                let word = word.flatten().filter(|length| *length >= written.len());
                let end = word.unwrap_or(written.len());
                length = rest.len() - value.len() + end + value[end..].find('\n').unwrap_or(value.len() - end);
                lines.push(Line::Assignment {
                    name: name.into(),
                    value: text.slice(start..start + end),
                    is_quoted: word.is_some(),
                    is_exported: body.len() < rest.len(),
                });
            }
            None if line.starts_with(['#', ';']) => {}
            None => lines.push(Line::Other(text.part(line))),
        }
        rest = rest[length..].trim_start();
    }
    lines
}

/// Whether a value goes on to more than a value: an array, a second assignment or a command.
fn is_command(value: &Word, is_quoted: bool) -> bool {
    let words: Vec<Word> = value.split_whitespace().map(|word| value.part(word)).collect();
    let is_program = |word: &Word| word.starts_with("./") || path::file_name(word) == "llama-server";
    let goes_on = words.get(1).is_some_and(|second| second.assignment().is_some() || is_program(second));
    let has_operator =
        value.starts_with('(') || value.ends_with('\\') || value.contains("; ") || value.contains(" && ");
    !is_quoted
        && (has_operator
            || (goes_on && !value.starts_with('-'))
            || programs::names_server(words.get(1..).unwrap_or_default()))
}

fn lines_of(text: &str) -> Vec<Line> {
    lines(&Word::new(text, &InputPlace::default()))
}

/// Whether it has nothing but variables.
pub fn is_plain(text: &str) -> bool {
    let is_value =
        |line: &Line| matches!(line, Line::Assignment { value, is_quoted, .. } if !is_command(value, *is_quoted));
    lines_of(text).iter().all(is_value)
}

/// Whether it has something that only a shell would read.
pub fn is_shell(text: &str) -> bool {
    lines_of(text).iter().any(|line| match line {
        Line::Assignment { value, is_quoted, .. } => is_command(value, *is_quoted),
        Line::Other(line) => {
            ["if ", "case ", "for ", ". ", "source ", ": ", "set -"].iter().any(|start| line.starts_with(start))
        }
    })
}

/// Whether it is variables among the words and marks that copying from a web page brings along.
pub fn is_pasted(text: &str) -> bool {
    let is_debris =
        |line: &Line| matches!(line, Line::Other(line) if !line.contains(['/', '$', '=']) && !line.contains(" -"));
    let lines = lines_of(text);
    let values = lines.iter().filter(|line| matches!(line, Line::Assignment { .. })).count();
    values > 1 && values + lines.iter().filter(|line| is_debris(line)).count() == lines.len() && !is_shell(text)
}

/// The lines themselves are never shown, since one may be the rest of a secret.
fn report_skipped(reader: &mut InputReader, places: &[InputPlace]) {
    if let Some(first) = places.first() {
        reader.note(Review, first, format!("what is not NAME=VALUE was skipped, at {}", line_ranges(places)));
    }
}

/// Sets each variable in a shell. A value may use those before it.
pub fn load(shell: &mut Shell, text: &Word) {
    let mut skipped = Vec::new();
    for line in lines(text) {
        match line {
            Line::Assignment { name, value: written, is_quoted, is_exported } => {
                let value = shell.interpolate(&written, if is_quoted { Quoting::None } else { PLAIN });
                match value {
                    Ok(value) if is_quoted || !is_unclosed(&written) => shell.define(&name, value),
                    _ => {
                        let message = format!("`{name}` was skipped: a quote or a bracket is never closed");
                        shell.reader.note(Review, &written.first_place(), message);
                    }
                }
                if is_exported {
                    shell.export(&name);
                }
            }
            Line::Other(line) => skipped.push(line.first_place()),
        }
    }
    report_skipped(shell.reader, &skipped);
}

fn is_unclosed(value: &Word) -> bool {
    value.starts_with(['"', '\'']) && split(value, Escapes::Posix).is_err()
}

/// In the order of the file.
pub fn variables(reader: &mut InputReader, text: &Word, caller: &StartCommand) -> Vec<EnvVar> {
    let mut shell = Shell::new(reader, caller);
    load(&mut shell, text);
    let mut variables = shell.environment(false);
    variables.sort_by_key(|variable| variable.value.first_place());
    variables
}

/// For systemd and Docker, which expand nothing in such a file.
pub fn literal_variables(reader: &mut InputReader, text: &Word) -> Vec<EnvVar> {
    let (mut variables, mut skipped) = (Vec::new(), Vec::new());
    for line in lines(text) {
        match line {
            Line::Assignment { name, value: written, is_quoted, .. } => {
                let unquoted =
                    split(&written, Escapes::Posix).ok().filter(|_| is_quoted).and_then(|mut words| words.pop());
                reader.usage.define(&name, &written.first_place());
                variables.push(EnvVar { name, value: unquoted.unwrap_or(written), is_explicit: false });
            }
            Line::Other(line) => skipped.push(line.place()),
        }
    }
    report_skipped(reader, &skipped);
    variables
}
