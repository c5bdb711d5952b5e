//! `test`, `[ ... ]` and `[[ ... ]]`.

use super::arithmetic::compare;
use super::parameter::is_undecided;
use super::{Shell, Status, pattern};
use crate::import::{Word, is_known, path, without_unset};

/// A word of a test, and the same as a pattern.
pub struct Term {
    pub word: Word,
    pub pattern: String,
}

/// Whether any is true, or all are.
pub fn combine(statuses: impl IntoIterator<Item = Status>, is_any: bool) -> Status {
    let statuses: Vec<Status> = statuses.into_iter().collect();
    if statuses.contains(&Some(is_any)) { Some(is_any) } else { (!statuses.contains(&None)).then_some(!is_any) }
}

impl Shell<'_, '_> {
    pub(super) fn test(&mut self, terms: &[Term]) -> Status {
        let is = |term: &Term, spellings: [&str; 2]| spellings.contains(&term.word.as_str());
        if terms.iter().any(|term| is(term, ["(", ")"])) {
            return None;
        }
        let mut all = |terms: &[Term]| {
            combine(terms.split(|term| is(term, ["&&", "-a"])).map(|terms| self.primary(terms)), false)
        };
        combine(terms.split(|term| is(term, ["||", "-o"])).map(&mut all), true)
    }

    fn primary(&mut self, terms: &[Term]) -> Status {
        let is_filled = |word: &Word| (!is_undecided(word)).then(|| !without_unset(word).is_empty());
        match terms {
            [] => Some(false),
            [not, rest @ ..] if not.word.as_str() == "!" && terms.len() <= 4 => self.primary(rest).map(|holds| !holds),
            // Without quotes, an empty variable leaves only the operator.
            [only] => is_filled(&only.word).map(|is_filled| is_filled && only.word.as_str() != "-n"),
            [operator, Term { word, .. }] => match operator.word.as_str() {
                "-n" => is_filled(word),
                "-z" => is_filled(word).map(|is_filled| !is_filled),
                "-v" => Some(self.variable(word).is_some()),
                _ if is_filled(word) == Some(false) => Some(false),
                "-f" | "-e" | "-r" | "-s" if self.has_settings_file(word) => Some(true),
                _ => None,
            },
            [left, operator, right] => self.comparison(&left.word, &operator.word, right),
            _ => None,
        }
    }

    /// Any other file may be another machine's, or may come and go.
    fn has_settings_file(&mut self, file: &Word) -> bool {
        let is_settings = file.contains("env") || ["conf", "cfg", "sh", "rc"].contains(&path::extension(file).as_str());
        let path = self.host_path(file);
        (is_settings || file.starts_with("/etc/default/")) && self.reader.locate(&path, &file.place()).is_some()
    }

    fn comparison(&mut self, left: &Word, operator: &str, right: &Term) -> Status {
        match operator {
            "=" | "==" | "!=" => {
                self.offer(left, [right.pattern.as_str()]);
                self.is_like(left, &right.pattern).map(|is_like| is_like != (operator == "!="))
            }
            "=~" if !is_undecided(left) && is_known(&right.word) && self.reader.spend(1 << 16) => {
                let mut builder = fancy_regex::RegexBuilder::new(&right.word);
                let regex = builder.backtrack_limit(1000).delegate_size_limit(1 << 16).build();
                regex.ok()?.is_match(&without_unset(left)).ok()
            }
            _ => {
                let [left, right] = [left, &right.word].map(|word| word.trim().parse::<i64>().ok());
                compare(operator, left?.cmp(&right?))
            }
        }
    }

    pub(super) fn is_like(&mut self, subject: &Word, pattern: &str) -> Status {
        let (subject, pattern) = (without_unset(subject), without_unset(pattern));
        let is_decided = pattern == "*" || (is_known(&subject) && is_known(&pattern));
        (is_decided && self.reader.spend(pattern::cost(&pattern, &subject)))
            .then(|| pattern::matches(&pattern, &subject))
    }

    pub(super) fn is_choice(&self, subject: &Word) -> bool {
        subject.places().any(|place| self.choices.sources.contains(place))
    }

    /// Remembers the words that a user's choice is compared with, so that each can be tried.
    pub(super) fn offer<'a>(&mut self, subject: &Word, patterns: impl IntoIterator<Item = &'a str>) {
        if self.is_choice(subject) {
            let is_word =
                |word: &&str| pattern::is_literal(word) && is_known(word) && !word.is_empty() && !word.contains("help");
            let words = patterns.into_iter().filter(is_word).map(|word| Word::new(word, &subject.place()));
            self.choices.offered.extend(words);
        }
    }
}
