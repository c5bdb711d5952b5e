//! `$(...)`. Nothing is run: only the idioms by which a script finds its own files are worked out.

use super::{Shell, Statement, Status};
use crate::import::{Unknown, Word, is_known, path, without_unset};

/// The longest list of numbers that is written out.
const LONGEST_SEQUENCE: i64 = 64;

impl Shell<'_, '_> {
    pub(super) fn output_of(&mut self, command: &Statement, written: &Word) -> Word {
        let outer = self.printed.replace(written.with_text(""));
        self.subshell(command);
        let printed = std::mem::replace(&mut self.printed, outer).unwrap_or_default();
        match Unknown::whole(&printed) {
            Some(Unknown::Contents(_)) => printed,
            _ if printed.contains(&Self::unforeseen()) => {
                written.with_text(Unknown::Output(written.to_string()).to_text())
            }
            _ => printed.part(printed.trim_end_matches('\n')),
        }
    }

    fn unforeseen() -> String {
        Unknown::Other("some output".into()).to_text()
    }

    /// Takes a command that is inside `$(...)`.
    pub(super) fn print(&mut self, words: &[Word], input: Option<&Word>, is_silenced: bool) -> Status {
        let printed = self.foresee(words, input).filter(|_| !is_silenced);
        let status = printed.is_some().then_some(true);
        let text = printed.unwrap_or_else(|| Word::default().with_text(Self::unforeseen()));
        self.printed.as_mut()?.push(&text);
        status
    }

    fn foresee(&mut self, words: &[Word], input: Option<&Word>) -> Option<Word> {
        let (name, arguments) =
            words.split_first().map_or(("cat", words), |(name, rest)| (path::file_name(name), rest));
        let operands: Vec<&Word> = arguments.iter().filter(|word| !word.starts_with('-')).collect();
        let folder = &self.state.folder.path;
        if ["cat", "grep", "egrep", "sed", "head", "awk"].contains(&name) && operands.len() > usize::from(name != "cat")
        {
            self.last_read = operands.last().copied().cloned();
        }
        Some(match (name, operands.as_slice()) {
            ("pwd", []) => words.first()?.with_text(folder),
            ("dirname", [file]) if is_known(file) => file.with_text(path::parent(file)),
            ("basename", [file]) if is_known(file) => file.with_text(path::file_name(file)),
            ("basename", [file, end]) if is_known(file) => {
                file.with_text(path::file_name(file).strip_suffix(end.as_str()).unwrap_or(path::file_name(file)))
            }
            ("realpath" | "readlink", [file]) => file.with_text(path::join(folder, file)),
            ("which" | "command" | "type", [program]) if program.contains("llama") => (*program).clone(),
            ("cat", [file]) => {
                self.last_read = Some((*file).clone());
                file.with_text(Unknown::Contents(path::join(folder, file)).to_text())
            }
            ("cat", []) => input?.clone(),
            // They take the end off a file of one line.
            ("tr" | "head", [] | [_]) if matches!(Unknown::whole(input?), Some(Unknown::Contents(_))) => input?.clone(),
            ("seq", [last]) => last.with_text(sequence("1", last)?),
            ("seq", [first, last]) => last.with_text(sequence(first, last)?),
            _ => return None,
        })
    }
}

/// The numbers of `seq FIRST LAST` or `{FIRST..LAST}`. A long run is only ever a script's patience, and is cut short.
pub fn sequence(first: &str, last: &str) -> Option<String> {
    let (first, last) = (without_unset(first).parse::<i64>().ok()?, without_unset(last).parse::<i64>().ok()?);
    let numbers = (first..=last.min(first.saturating_add(LONGEST_SEQUENCE))).map(|number| number.to_string());
    Some(numbers.collect::<Vec<_>>().join(" "))
}
