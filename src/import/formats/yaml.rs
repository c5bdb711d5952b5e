//! Other programs' YAML, as words that know their lines.

use itertools::Itertools;

use crate::config::yaml::{Content, Node, Pair};
use crate::config::{Source, yaml};
use crate::import::{InputError, InputPlace, InputReader, Result, Word};
use crate::llama::parse_bool;

#[derive(Clone, Copy)]
pub struct ForeignNode<'a> {
    pub node: &'a Node,
    pub file: &'a InputPlace,
}

pub fn parse(text: &str, file: &InputPlace) -> Result<Node> {
    let parsed = yaml::parse(&Source::new(&*file.file, text));
    parsed.map_err(|problem| {
        InputError::new(&file.at(problem.span.line()), format!("{}; {}", problem.message, problem.help))
    })
}

/// Each is parsed alone, at its own lines.
pub fn documents(reader: &mut InputReader, text: &Word, file: &InputPlace) -> Result<Vec<Node>> {
    let (lines, mut documents, mut start) = (Vec::from_iter(text.lines()), Vec::new(), 0);
    for part in lines.split(|line| line.trim_end() == "---") {
        if !reader.spend(start * 64) {
            break;
        }
        documents.push(parse(&format!("{}{}\n", "\n".repeat(start), part.join("\n")), file)?);
        start += part.len() + 1;
    }
    Ok(documents)
}

impl<'a> ForeignNode<'a> {
    /// Each key with its value. One that `<<` brought in gives way to one that is written.
    pub fn pairs(self) -> Vec<(Word, ForeignNode<'a>)> {
        let Content::Map(pairs) = &self.node.content else { return Vec::new() };
        let key = |pair: &Pair| Word::new(&pair.key, &self.file.at(pair.key_span.line()));
        let first = pairs.iter().unique_by(|pair| &pair.key);
        first.map(|pair| (key(pair), ForeignNode { node: &pair.value, ..self })).collect()
    }

    pub fn get(self, key: &str) -> Option<ForeignNode<'a>> {
        let Content::Map(pairs) = &self.node.content else { return None };
        let pair = pairs.iter().find(|pair| pair.key.eq_ignore_ascii_case(key))?;
        Some(ForeignNode { node: &pair.value, ..self })
    }

    /// The value under some keys, each inside the last.
    pub fn at(self, keys: &[&str]) -> Option<ForeignNode<'a>> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// The scalar under a key.
    pub fn text(self, key: &str) -> Option<Word> {
        self.get(key)?.word()
    }

    /// The items under a key.
    pub fn list(self, key: &str) -> Vec<ForeignNode<'a>> {
        self.get(key).map(ForeignNode::items).unwrap_or_default()
    }

    pub fn switch(self, key: &str) -> Option<bool> {
        parse_bool(&self.text(key)?)
    }

    pub fn is_list(self) -> bool {
        matches!(self.node.content, Content::List(_))
    }

    /// A list's items, or a single value as a list of one.
    pub fn items(self) -> Vec<ForeignNode<'a>> {
        match &self.node.content {
            Content::List(nodes) => nodes.iter().map(|node| ForeignNode { node, ..self }).collect(),
            Content::Null => Vec::new(),
            _ => vec![self],
        }
    }

    pub fn words(self) -> Vec<Word> {
        self.items().into_iter().filter_map(ForeignNode::word).collect()
    }

    /// A scalar. Folding loses its lines, so each piece is looked for in what was written.
    pub fn word(self) -> Option<Word> {
        const FARTHEST: usize = 1024;
        let Content::Scalar { text, .. } = &self.node.content else { return None };
        let (mut written, mut line) = (self.node.span.text(), self.node.span.line());
        let mut word = Word::default();
        for piece in text.split_inclusive(char::is_whitespace) {
            if let Some(at) = written[..written.floor_char_boundary(FARTHEST)].find(piece.trim()) {
                line += written[..at].matches('\n').count();
                written = &written[at + piece.trim().len()..];
            }
            word.push(&Word::new(piece, &self.file.at(line)));
        }
        Some(if text.is_empty() { Word::new("", &self.file.at(line)) } else { word })
    }
}
