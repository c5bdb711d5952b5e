//! Turns a word as it was written into the arguments that it stands for.

use super::arithmetic::uncalculated;
use super::{Shell, Template, WordPart, pattern};
use crate::import::{Unknown, Word, shown};

pub enum Piece {
    /// It was in quotes: it is not split, and is no pattern.
    Quoted(Word),
    Bare(Word),
    /// The value of an expansion outside quotes, which is split at white space.
    Loose(Word),
    /// Between two items of `"$@"` or of an array.
    Break,
}

impl Piece {
    pub fn value(word: Word, is_quoted: bool) -> Piece {
        if is_quoted { Piece::Quoted(word) } else { Piece::Loose(word) }
    }
}

impl Shell<'_, '_> {
    pub(super) fn pieces(&mut self, template: &Template, is_quoted: bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for part in template {
            let added = match part {
                WordPart::Bare(word) if !is_quoted => vec![Piece::Bare(word.clone())],
                WordPart::Bare(word) | WordPart::Quoted(word) => vec![Piece::Quoted(word.clone())],
                WordPart::DoubleQuoted(inner) => self.pieces(inner, true),
                WordPart::Parameter(parameter) => self.parameter(parameter, is_quoted),
                WordPart::Output(command, written) => vec![Piece::value(self.output_of(command, written), is_quoted)],
                WordPart::Arithmetic(inner) => {
                    let expression = self.text(inner);
                    vec![Piece::Quoted(self.calculate(&expression).unwrap_or_else(|| uncalculated(&expression)))]
                }
            };
            let weight = |piece: &Piece| match piece {
                Piece::Quoted(word) | Piece::Bare(word) | Piece::Loose(word) => word.weight() + size_of::<Piece>(),
                Piece::Break => size_of::<Piece>(),
            };
            if !self.reader.spend(added.iter().map(weight).sum()) {
                break;
            }
            pieces.extend(added);
        }
        pieces
    }

    /// As one piece of text, as in an assignment.
    pub(super) fn text(&mut self, template: &Template) -> Word {
        let mut text = Word::default();
        for piece in self.pieces(template, false) {
            match piece {
                Piece::Quoted(word) | Piece::Bare(word) | Piece::Loose(word) => text.push(&word),
                Piece::Break => text.push_str(" "),
            }
        }
        text
    }

    pub(super) fn pattern(&mut self, template: &Template) -> String {
        let text = |piece: Piece| match piece {
            Piece::Quoted(word) => pattern::literal(&word),
            Piece::Bare(word) | Piece::Loose(word) => word.to_string(),
            Piece::Break => " ".into(),
        };
        self.pieces(template, false).into_iter().map(text).collect()
    }

    pub(super) fn fields(&mut self, template: &Template) -> Vec<Word> {
        let (mut fields, mut open): (Vec<Word>, Option<Word>) = (Vec::new(), None);
        for piece in self.pieces(template, false) {
            match piece {
                Piece::Quoted(word) | Piece::Bare(word) => open.get_or_insert_default().push(&word),
                Piece::Break => fields.extend(open.take()),
                Piece::Loose(word) => {
                    for (index, part) in word.split([' ', '\t', '\n']).enumerate() {
                        fields.extend(open.take_if(|_| index > 0));
                        let part = word.part(part);
                        if !part.is_empty() && self.reader.spend(part.weight() + size_of::<Word>()) {
                            open.get_or_insert_default().push(&part);
                        }
                    }
                }
            }
        }
        fields.into_iter().chain(open).map(without_glob).collect()
    }

    pub(super) fn words(&mut self, templates: &[Template]) -> Vec<Word> {
        templates.iter().flat_map(|template| self.fields(template)).collect()
    }
}

/// Which models a folder holds is for its host to say.
fn without_glob(word: Word) -> Word {
    if word.contains('*') && word.ends_with(".gguf") && !word.contains(' ') {
        return word.with_text(Unknown::Other(format!("whichever file matches `{}`", shown(&word))).to_text());
    }
    word
}
