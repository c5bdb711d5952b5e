//! `$NAME`, and `${NAME...}` with its operators.

use super::expand::Piece;
use super::{Parameter, Shell, WordPart, pattern};
use crate::import::{Unknown, Word, is_known, without_unset};

impl Shell<'_, '_> {
    pub(super) fn parameter(&mut self, parameter: &Parameter, is_quoted: bool) -> Vec<Piece> {
        let Parameter { name, operator, operands, written, .. } = parameter;
        let index = parameter.index.as_deref();
        let spread = match (name.as_str(), index) {
            (all @ ("@" | "*"), _) => Some(all),
            (_, Some([WordPart::Bare(all)])) => Some(all.as_str()).filter(|all| ["@", "*"].contains(all)),
            _ => None,
        };
        let values = if spread.is_some() { Some(self.all_values(parameter)) } else { self.one_value(parameter) };
        let is_empty = |values: &Vec<Word>| values.iter().all(|value| without_unset(value).is_empty());
        let is_unset =
            |values: &Vec<Word>| if operator.starts_with(':') { is_empty(values) } else { values.is_empty() };
        let is_set = !values.as_ref().is_none_or(is_unset);
        // An empty result still tells which line it is from.
        let nothing = written.with_text("");

        let values = match (operator.trim_start_matches(':'), operands.first(), values) {
            ("=", Some(operand), _) if !is_set => {
                let value = self.text(operand);
                self.set(name, value.clone());
                vec![value]
            }
            (sign @ ("-" | "+"), Some(operand), values) if is_set == (sign == "+") => {
                if sign == "+" && values.iter().flatten().any(|value| is_undecided(value)) {
                    return vec![Piece::value(unknown(parameter), is_quoted)];
                }
                let loosened = |piece| if let Piece::Bare(word) = piece { Piece::Loose(word) } else { piece };
                let pieces = self.pieces(operand, is_quoted).into_iter().map(loosened).collect::<Vec<_>>();
                return if pieces.is_empty() { vec![Piece::value(nothing, is_quoted)] } else { pieces };
            }
            ("+", ..) => vec![nothing],
            (.., None) if parameter.prefix == Some('#') => vec![written.with_text("0")],
            (.., None) => vec![written.with_text(Unknown::Unset(format!("${name}")).to_text())],
            (.., Some(values)) if parameter.prefix == Some('#') => match (spread, values.first()) {
                (None, Some(value)) if !is_known(value) => vec![unknown(parameter)],
                (None, Some(value)) => vec![written.with_text(value.chars().count().to_string())],
                _ => vec![written.with_text(values.len().to_string())],
            },
            (.., Some(values)) if *operator == ":" && spread.is_some() => {
                let skip = usize::from(name == "@" || name == "*");
                let range = self.range(parameter, values.len() + skip);
                let items = range
                    .and_then(|range| values.get(range.start.saturating_sub(skip)..range.end.saturating_sub(skip)));
                items.map_or_else(|| vec![unknown(parameter)], Vec::from)
            }
            (.., Some(values)) => {
                let edited = |value| self.edit(value, parameter).unwrap_or_else(|| unknown(parameter));
                values.into_iter().map(edited).collect()
            }
        };
        if spread == Some("*") && is_quoted {
            let separator = self.state.scalar("IFS").and_then(|separators| separators.chars().next());
            return vec![Piece::Quoted(Word::join(&values, &separator.unwrap_or(' ').to_string()))];
        }
        values.into_iter().flat_map(|value| [Piece::Break, Piece::value(value, is_quoted)]).skip(1).collect()
    }

    fn all_values(&mut self, Parameter { name, prefix, written, .. }: &Parameter) -> Vec<Word> {
        match self.variable(name) {
            _ if name == "@" || name == "*" => self.state.arguments.to_vec(),
            Some(held) if *prefix == Some('!') => held.items.iter().map(|(key, _)| written.with_text(key)).collect(),
            Some(held) => held.values().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// `None` if it is not set.
    fn one_value(&mut self, parameter: &Parameter) -> Option<Vec<Word>> {
        let Parameter { name, written, .. } = parameter;
        let value = match (name.as_str(), name.parse::<usize>(), &parameter.index) {
            ("0" | "BASH_SOURCE", ..) => written.with_text(self.caller.words.first()?.as_str()),
            (_, Ok(number), _) => self.argument(number, written)?,
            ("#", ..)
                if self.state.arguments.iter().any(|argument| Unknown::whole(argument) == Some(Self::any_choice())) =>
            {
                unknown(parameter)
            }
            ("#", ..) => {
                self.choices.sources.extend(self.state.arguments.is_empty().then(|| written.place()));
                written.with_text(self.state.arguments.len().to_string())
            }
            ("" | "?" | "$" | "!" | "-" | "RANDOM" | "EUID" | "UID" | "SECONDS", ..) => unknown(parameter),
            ("PWD", ..) => written.with_text(&self.state.folder.path),
            ("HOME", ..) => self.state.scalar("HOME").cloned().unwrap_or(written.with_text("~")),
            ("OSTYPE", ..) => written.with_text("linux-gnu"),
            (.., Some(index)) => {
                let held = self.variable(name)?;
                let key = self.key(index, held.is_associative);
                self.offer(&key, held.items.iter().filter(|_| held.is_associative).map(|(key, _)| key.as_str()));
                match key.parse::<isize>() {
                    _ if is_undecided(&key) => unknown(parameter),
                    Ok(from_end @ ..0) => held.values().nth(held.items.len().checked_add_signed(from_end)?)?.clone(),
                    _ => held.get(&key)?.clone(),
                }
            }
            _ => self.scalar(name)?,
        };
        Some(vec![if parameter.prefix == Some('!') { self.scalar(&value)? } else { value }])
    }

    fn argument(&mut self, number: usize, written: &Word) -> Option<Word> {
        let value = self.state.arguments.get(number.checked_sub(1)?).cloned();
        if number > 1 || value.as_ref().is_some_and(|value| is_known(value)) {
            return value;
        }
        self.choices.sources.insert(written.place());
        value.map(|value| written.with_text(value.as_str()))
    }

    /// The value after an operator that changes it. `None` if that cannot be known.
    fn edit(&mut self, value: Word, parameter: &Parameter) -> Option<Word> {
        let Parameter { operator, operands, .. } = parameter;
        if ["", "-", "=", "?"].contains(&operator.trim_start_matches(':')) && *operator != ":" {
            return Some(value);
        }
        let pattern = self.pattern(operands.first()?);
        let tries = if operator.starts_with('/') { value.len() * value.len() } else { value.len() };
        let cost = pattern::cost(&pattern, &value).saturating_mul(tries) / 256;
        if !is_known(&value) || !is_known(&pattern) || value.len() > 1024 || !self.reader.spend(cost) {
            return (without_unset(&value).is_empty() && !value.is_empty()).then_some(value);
        }
        Some(value.with_text(match *operator {
            "#" | "##" | "%" | "%%" => pattern::trim(&value, operator, &pattern).into(),
            "/" | "//" | "/#" | "/%" => {
                let with = self.text(operands.get(1)?);
                let is_affordable = self.reader.spend(with.len() * value.len());
                is_affordable.then(|| pattern::replace(&value, operator, &pattern, &with))?
            }
            "^^" => value.to_uppercase(),
            ",," => value.to_lowercase(),
            ":" => value.get(self.range(parameter, value.len())?)?.to_owned(),
            _ => return None,
        }))
    }

    /// What `${NAME:OFFSET:LENGTH}` takes of so many characters or items.
    fn range(&mut self, parameter: &Parameter, length: usize) -> Option<std::ops::Range<usize>> {
        let operand = self.text(parameter.operands.first()?);
        let mut numbers = operand.split(':').map(|part| self.calculate(&operand.part(part))?.parse::<isize>().ok());
        let from = |base: usize, offset: isize| {
            if offset < 0 { length } else { base }.saturating_add_signed(offset).min(length)
        };
        let start = from(0, numbers.next()??);
        Some(start..numbers.next().map_or(Some(length), |count| Some(from(start, count?)))?)
    }
}

/// Whether it is unknown even if nothing is set from outside.
pub fn is_undecided(value: &str) -> bool {
    !is_known(&without_unset(value))
}

fn unknown(parameter: &Parameter) -> Word {
    let written = &parameter.written;
    written.with_text(Unknown::Other(format!("whatever `{written}` comes to")).to_text())
}
