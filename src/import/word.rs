//! Text that remembers which lines it came from, through any joining and cutting.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputPlace {
    pub file: Rc<str>,
    /// From 1. It is 0 for a whole file, and for what has no lines.
    pub line: usize,
}

impl InputPlace {
    pub fn whole(file: &str) -> InputPlace {
        InputPlace { file: file.into(), line: 0 }
    }

    /// Without the file's folders.
    pub fn short(&self) -> InputPlace {
        InputPlace { file: super::path::file_name(&self.file).into(), line: self.line }
    }

    pub fn at(&self, line: usize) -> InputPlace {
        InputPlace { file: self.file.clone(), line }
    }
}

impl fmt::Display for InputPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line == 0 { self.file.fmt(f) } else { write!(f, "{}:{}", self.file, self.line) }
    }
}

/// An argument, a variable's value, or a whole file. The same text is the same word, wherever it was written.
#[derive(Clone, Debug, Default, derive_more::Deref, derive_more::Display, derive_more::PartialEq)]
#[display("{text}")]
pub struct Word {
    #[deref(forward)]
    text: String,
    /// Where in the text each place's part starts, in order.
    #[partial_eq(skip)]
    marks: Vec<(usize, InputPlace)>,
}

impl Word {
    pub fn new(text: impl Into<String>, place: &InputPlace) -> Word {
        Word { text: text.into(), marks: vec![(0, place.clone())] }
    }

    /// Text that counts as part of whatever it is joined to.
    pub fn unplaced(text: impl Into<String>) -> Word {
        Word { text: text.into(), marks: Vec::new() }
    }

    /// Text whose first line is the one after `before`.
    pub fn of_lines(text: &str, before: &InputPlace) -> Word {
        let starts = std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1));
        let marks = starts.zip(before.line + 1..).map(|(start, line)| (start, before.at(line)));
        Word { text: text.into(), marks: marks.collect() }
    }

    pub fn join<'a>(words: impl IntoIterator<Item = &'a Word>, separator: &str) -> Word {
        let mut joined = Word::default();
        for (index, word) in words.into_iter().enumerate() {
            joined.push_str(if index > 0 { separator } else { "" });
            joined.push(word);
        }
        joined
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Where its end was written, which is the most particular part of a path.
    pub fn place(&self) -> InputPlace {
        self.marks.last().map(|(_, place)| place.clone()).unwrap_or_default()
    }

    pub fn first_place(&self) -> InputPlace {
        self.marks.first().map(|(_, place)| place.clone()).unwrap_or_default()
    }

    pub fn places(&self) -> impl Iterator<Item = &InputPlace> {
        self.marks.iter().map(|(_, place)| place)
    }

    /// What it costs to copy.
    pub fn weight(&self) -> usize {
        1 + self.text.len() + self.marks.len() * size_of::<(usize, InputPlace)>()
    }

    pub fn push(&mut self, other: &Word) {
        for (start, place) in &other.marks {
            if self.marks.last().is_none_or(|(_, last)| last != place) {
                self.marks.push((self.text.len() + start, place.clone()));
            }
        }
        self.text += &other.text;
    }

    pub fn push_str(&mut self, text: &str) {
        self.text += text;
    }

    /// Other text from the same lines.
    pub fn with_text(&self, text: impl Into<String>) -> Word {
        Word { text: text.into(), marks: self.places().map(|place| (0, place.clone())).collect() }
    }

    pub fn slice(&self, range: Range<usize>) -> Word {
        let after_start = self.marks.partition_point(|(start, _)| *start <= range.start);
        let covering = after_start.checked_sub(1).map_or(0, |index| self.marks[index].0);
        let first = self.marks.partition_point(|(start, _)| *start < covering);
        let end = self.marks.partition_point(|(start, _)| *start < range.end).max(after_start);
        let marks =
            self.marks[first..end].iter().map(|(start, place)| (start.saturating_sub(range.start), place.clone()));
        Word { marks: marks.collect(), text: self.text[range].into() }
    }

    /// A piece that some method of `str` cut from this word's text.
    pub fn part(&self, piece: &str) -> Word {
        let start = piece.as_ptr().addr().checked_sub(self.text.as_ptr().addr());
        match start.filter(|start| start + piece.len() <= self.text.len()) {
            Some(start) => self.slice(start..start + piece.len()),
            None => self.with_text(piece),
        }
    }

    /// Replaces each `mark` for which `read`, given the text after it, returns how much of that goes too, and with what.
    pub fn substitute(&self, mark: char, mut read: impl FnMut(&str) -> Option<(usize, Word)>) -> Word {
        let (mut result, mut done) = (self.slice(0..0), 0);
        for (at, _) in self.match_indices(mark) {
            if at >= done
                && let Some((length, value)) = read(&self[at + 1..])
            {
                result.push(&self.slice(done..at));
                result.push(&self.slice(at..at));
                result.push(&value);
                done = at + 1 + length;
            }
        }
        if done < self.len() {
            result.push(&self.slice(done..self.len()));
        }
        result
    }

    /// `NAME=VALUE` as its two halves.
    pub fn assignment(&self) -> Option<(String, Word)> {
        let (name, value) = self.split_once('=').filter(|(name, _)| is_name(name))?;
        Some((name.into(), self.part(value)))
    }
}

/// The length of the variable's name that the text starts with.
pub fn name_length(text: &str) -> usize {
    let length = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    if text.starts_with(|c: char| c.is_ascii_digit()) { 0 } else { length }
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

/// `names` has spaces between them.
pub fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// `lines 3-5, 9`.
pub fn line_ranges(places: &[InputPlace]) -> String {
    let range = |run: &[InputPlace]| match run {
        [first, .., last] => format!("{}-{}", first.line, last.line),
        _ => run[0].line.to_string(),
    };
    let runs: Vec<String> = places.chunk_by(|one, next| one.line + 1 == next.line).map(range).collect();
    format!("line{} {}", if places.len() == 1 { "" } else { "s" }, runs.join(", "))
}
