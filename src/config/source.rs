//! Files, and places in them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

#[derive(PartialEq, Eq)]
pub struct Source {
    /// The path as a user would type it.
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        let text = text.into();
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        Arc::new(Source { name: name.into(), text, line_starts })
    }

    /// The bytes of these lines, which count from 1.
    pub fn bytes_of_lines(&self, first: usize, last: usize) -> Range<usize> {
        self.line_starts[first - 1]..self.line_starts.get(last).copied().unwrap_or(self.text.len())
    }
}

#[derive(Clone, derive_more::Debug)]
#[debug("{self}")]
pub struct Span {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn new(source: &Arc<Source>, bytes: Range<usize>) -> Span {
        let start = source.text.floor_char_boundary(bytes.start);
        Span { source: source.clone(), bytes: start..source.text.floor_char_boundary(bytes.end).max(start) }
    }

    /// For what concerns a whole file.
    pub fn start_of(source: &Arc<Source>) -> Span {
        Span::new(source, 0..0)
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.bytes.clone()]
    }

    /// The line and column where it starts, each from 1. Columns count characters.
    pub fn start(&self) -> (usize, usize) {
        self.position(self.bytes.start)
    }

    pub fn line(&self) -> usize {
        self.line_at(self.bytes.start)
    }

    pub fn end(&self) -> (usize, usize) {
        self.position(self.bytes.end)
    }

    /// Orders places by file, then by position.
    pub fn sort_key(&self) -> (&str, usize) {
        (&self.source.name, self.bytes.start)
    }

    fn line_at(&self, offset: usize) -> usize {
        self.source.line_starts.partition_point(|&start| start <= offset)
    }

    fn position(&self, offset: usize) -> (usize, usize) {
        let Source { text, line_starts, .. } = &*self.source;
        let line = self.line_at(offset);
        (line, text[line_starts[line - 1]..offset].chars().count() + 1)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Span) -> bool {
        self.bytes == other.bytes && self.source.name == other.source.name
    }
}

impl Eq for Span {}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.sort_key().hash(state);
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.start();
        write!(f, "{}:{line}:{column}", self.source.name)
    }
}
