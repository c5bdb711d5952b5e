//! Changes keys in a file that a person wrote, and leaves its comments and its layout as they are.

use std::ops::Range;

use super::CTX_PER_SLOT;
use crate::base::line_ending;
use crate::config::yaml::{Content, Node, Pair};
use crate::config::{Entry, Source, canonical_key, group_and_name, yaml};

const BREAKS: [char; 2] = ['\n', '\r'];
const BLANKS: [char; 2] = [' ', '\t'];

/// It is parsed again for each change, so no place is ever out of date.
pub struct YamlEditor {
    text: String,
    newline: &'static str,
}

impl YamlEditor {
    pub fn new(text: String) -> YamlEditor {
        YamlEditor { newline: line_ending(&text), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// `key` is a profile's, dotted and in its long form, and `value` is YAML on one line.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.displace_context_key(key)?;
        let root = self.parse()?;
        let (group, name) = group_and_name(key);
        let entry = format!("{name}: {value}");
        match (find(&root, key), group.map(|group| (group, find(&root, group)))) {
            (Some(pair), _) if !self.is_through_alias(&root, key) => self.replace_value(&root, pair, value),
            (_, None) => self.add(&root, &entry),
            (_, Some((group, None))) => self.add(&root, &format!("{group}: {{{entry}}}")),
            (_, Some((_, Some(group)))) => match (&self.text[self.value_range(group)], &group.value.content) {
                (alias, _) if alias.starts_with('*') => {
                    self.replace_value(&root, group, &format!("{{<<: {alias}, {entry}}}"));
                }
                (_, Content::Map(_)) => self.add(&group.value, &entry),
                _ => self.replace_value(&root, group, &format!("{{{entry}}}")),
            },
        }
        Ok(())
    }

    /// The text with the entry in the map at `path`, which is made if need be.
    /// `None` if the key is there already, or the layout leaves no safe place for it.
    pub fn with_entry(mut self, path: &[&str], entry: Entry) -> Option<String> {
        let root = self.parse().ok()?;
        let mut expected = root.to_json();
        let (mut map, mut expected_map, mut rest) = (&root, &mut expected, path);
        while let Some(pair) = rest.first().and_then(|key| find_in(map, key)) {
            (map, expected_map, rest) = (&pair.value, expected_map.get_mut(&pair.key)?, &rest[1..]);
        }
        let entry = entry.under(rest);
        if find_in(map, &entry.key).is_some() {
            return None;
        }
        let added = YamlEditor::new(entry.block(0)).parse().ok()?.to_json();
        expected_map.as_object_mut()?.extend(added.as_object()?.clone());
        self.add(map, &if self.is_flow(map) { entry.flow() } else { entry.block(0) });
        // An alias or an odd layout could give the new lines another meaning.
        (self.parse().ok()?.to_json() == expected).then_some(self.text)
    }

    /// Does nothing unless the key is written here.
    pub fn remove(&mut self, key: &str) -> Result<(), String> {
        let root = self.parse()?;
        let Some(pair) = find(&root, key).filter(|_| !self.is_through_alias(&root, key)) else { return Ok(()) };
        match key.split_once('.').and_then(|(group, _)| Some((group, find(&root, group)?))) {
            // A group with nothing under it would unset the inherited one.
            Some((name, group)) if pairs(&group.value).len() == 1 => return self.remove(name),
            _ => self.cut(&root, pair.key_span.bytes.start..self.value_range(pair).end),
        }
        Ok(())
    }

    /// Takes words out of a list, or out of a line of arguments. False if it is not written here.
    pub fn remove_words(&mut self, key: &str, indices: &[usize]) -> Result<bool, String> {
        for &index in indices.iter().rev() {
            let root = self.parse()?;
            let Some(pair) = find(&root, key) else { return Ok(false) };
            let range = self.value_range(pair);
            match &pair.value.content {
                _ if self.text[range.clone()].starts_with('*') => return Ok(false),
                Content::List(items) => {
                    let item = self.trimmed(&items.get(index).ok_or("`extra_args` changed meanwhile")?.span.bytes);
                    let dash = self.text[..item.start].trim_end().strip_suffix('-').map(str::len);
                    self.cut(&root, dash.unwrap_or(item.start)..item.end);
                }
                Content::Scalar { text, .. } => {
                    let mut words = shlex::split(text).unwrap_or_default();
                    words.drain(index..(index + 1).min(words.len()));
                    let line = shlex::try_join(words.iter().map(String::as_str)).map_err(|error| error.to_string())?;
                    self.splice(&root, range, &serde_json::Value::from(line).to_string());
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn parse(&self) -> Result<Node, String> {
        yaml::parse(&Source::new("", &self.text)).map_err(|problem| problem.message)
    }

    /// One context key takes the other's line.
    fn displace_context_key(&mut self, key: &str) -> Result<(), String> {
        let other = match key {
            "ctx_size" => CTX_PER_SLOT,
            CTX_PER_SLOT => "ctx_size",
            _ => return Ok(()),
        };
        let root = self.parse()?;
        match (find(&root, other), find(&root, key)) {
            (Some(other), None) => self.text.replace_range(other.key_span.bytes.clone(), key),
            (Some(_), Some(_)) => self.remove(other)?,
            (None, _) => {}
        }
        Ok(())
    }

    fn is_through_alias(&self, root: &Node, key: &str) -> bool {
        let group = key.split_once('.').and_then(|(group, _)| find(root, group));
        group.is_some_and(|group| self.text[self.value_range(group)].starts_with('*'))
    }

    fn after_colon(&self, pair: &Pair) -> usize {
        let end = pair.key_span.bytes.end;
        self.text[end..].find(':').map_or(end, |colon| end + colon + 1)
    }

    /// An alias's node has its anchor's place, and an empty value has none.
    fn value_range(&self, pair: &Pair) -> Range<usize> {
        let colon = self.after_colon(pair);
        let rest = self.text[colon..].trim_start();
        let start = self.text.len() - rest.len();
        match &pair.value.span.bytes {
            bytes if bytes.start < colon && rest.starts_with('*') => {
                start..start + rest.find(|c: char| c.is_whitespace() || ",]}".contains(c)).unwrap_or(rest.len())
            }
            bytes if bytes.is_empty() => colon..colon,
            bytes => self.trimmed(bytes),
        }
    }

    fn trimmed(&self, bytes: &Range<usize>) -> Range<usize> {
        bytes.start..bytes.start + self.text[bytes.clone()].trim_end().len()
    }

    fn replace_value(&mut self, root: &Node, pair: &Pair, value: &str) {
        let range = self.value_range(pair);
        let old = &self.text[range.clone()];
        let numbers = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|_| !value.contains('"'));
        let numbers = Vec::from_iter(numbers.into_iter().flat_map(|list| list.split(", ")));
        match (&pair.value.content, value.parse::<u64>()) {
            (Content::List(items), _) if !old.starts_with('*') && items.len() == numbers.len() => {
                for (item, number) in items.iter().zip(numbers).rev() {
                    self.text.replace_range(self.trimmed(&item.span.bytes), number);
                }
            }
            (Content::Scalar { .. }, Ok(tokens @ 1..)) if old.ends_with('k') && tokens % 1024 == 0 => {
                self.text.replace_range(range, &format!("{}k", tokens / 1024));
            }
            _ if range.is_empty() || self.text[pair.key_span.bytes.end..range.start].contains(BREAKS) => {
                self.splice(root, self.after_colon(pair)..range.end, &format!(" {value}"));
            }
            _ => self.splice(root, range, value),
        }
    }

    fn is_flow(&self, map: &Node) -> bool {
        self.text[map.span.bytes.start..].starts_with('{')
    }

    /// Adds `key: value` at the end of a map, in the map's own style.
    fn add(&mut self, map: &Node, entry: &str) {
        let start = map.span.bytes.start;
        let last = pairs(map).iter().rfind(|pair| !pair.is_merged);
        let end = last.map(|pair| self.value_range(pair).end);
        if self.is_flow(map) {
            match end {
                Some(end) => self.text.insert_str(end, &format!(", {entry}")),
                None if pairs(map).is_empty() => self.text.insert_str(start + 1, entry),
                None => self.text.insert_str(start + 1, &format!("{entry}, ")),
            }
            return;
        }
        if matches!(map.content, Content::Null) {
            let line_break = if self.text.is_empty() || self.text.ends_with(BREAKS) { "" } else { self.newline };
            return self.text.extend([line_break, entry, self.newline]);
        }
        let key = last.map_or(start, |pair| pair.key_span.bytes.start);
        let indent = " ".repeat(key - self.line_start(key));
        let lines: String = entry.lines().flat_map(|line| [self.newline, &indent, line]).collect();
        self.text.insert_str(self.line_end(end.unwrap_or(start)), &lines);
    }

    /// Removes an entry with its comma, and its line if nothing else is on it.
    fn cut(&mut self, root: &Node, Range { mut start, mut end }: Range<usize>) {
        let after = self.text[end..].trim_start_matches(BLANKS);
        let rest = after.strip_prefix(',').unwrap_or(after).trim_start_matches(BLANKS);
        let before = self.text[..start].trim_end_matches(BLANKS);
        if before.ends_with(BREAKS) || before.is_empty() {
            end = self.text.len() - rest.len();
            if rest.is_empty() || rest.starts_with(BREAKS) {
                let next_line = rest.strip_prefix("\r\n").or(rest.strip_prefix(BREAKS)).unwrap_or(rest);
                (start, end) = (before.len(), self.text.len() - next_line.len());
            }
        } else if after.starts_with(',') {
            // A comment needs the space before it.
            end = self.text.len() - if rest.starts_with('#') { after.len() - 1 } else { rest.len() };
        } else {
            start = before.strip_suffix(',').map_or(start, str::len);
        }
        self.splice(root, start..end, "");
    }

    /// Comments inside the range move to lines of their own above it.
    fn splice(&mut self, root: &Node, range: Range<usize>, replacement: &str) {
        let line = self.line_start(range.start);
        let indent: String = self.text[line..].chars().take_while(|&c| c == ' ').collect();
        let (mut comments, mut from) = (String::new(), range.start);
        while let Some(hash) = self.text[from..range.end.max(from)].find('#').map(|offset| from + offset) {
            from = hash + 1;
            if !is_in_scalar(root, hash) {
                from = self.line_end(hash);
                comments.extend([&indent, &self.text[hash..from], self.newline]);
            }
        }
        self.text.replace_range(range, replacement);
        self.text.insert_str(line, &comments);
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind(BREAKS).map_or(0, |found| found + 1)
    }

    fn line_end(&self, offset: usize) -> usize {
        self.text[offset..].find(BREAKS).map_or(self.text.len(), |found| offset + found)
    }
}

fn pairs(node: &Node) -> &[Pair] {
    if let Content::Map(pairs) = &node.content { pairs } else { &[] }
}

fn find_in<'a>(map: &'a Node, key: &str) -> Option<&'a Pair> {
    pairs(map).iter().find(|pair| pair.key.eq_ignore_ascii_case(key))
}

/// The pair that writes a profile's key, in any of its spellings. One that `<<` brings in is written elsewhere.
fn find<'a>(root: &'a Node, key: &str) -> Option<&'a Pair> {
    let (map, prefix) = match key.split_once('.') {
        Some((group, _)) => (&find(root, group)?.value, format!("{group}.")),
        None => (root, String::new()),
    };
    let is_spelling = |written: &str| canonical_key(&format!("{prefix}{written}")).as_deref() == Some(key);
    pairs(map).iter().find(|pair| !pair.is_merged && is_spelling(&pair.key))
}

fn is_in_scalar(node: &Node, offset: usize) -> bool {
    match &node.content {
        Content::Null | Content::Scalar { .. } => node.span.bytes.contains(&offset),
        Content::List(items) => items.iter().any(|item| is_in_scalar(item, offset)),
        Content::Map(pairs) => {
            pairs.iter().any(|pair| pair.key_span.bytes.contains(&offset) || is_in_scalar(&pair.value, offset))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::write::Yaml;

    fn add(text: &str) -> Option<String> {
        YamlEditor::new(text.into()).with_entry(&["runtimes"], Entry::new("bin", Yaml::text("/b")).under(&["b"]))
    }

    #[test]
    fn an_entry_follows_the_layout_around_it() {
        assert_eq!(
            add("runtimes:\n    a: {bin: /a}  # old\n\n# Next.\nname: x").unwrap(),
            "runtimes:\n    a: {bin: /a}  # old\n    b:\n      bin: /b\n\n# Next.\nname: x"
        );
        assert_eq!(add("runtimes: {a: {}}").unwrap(), "runtimes: {a: {}, b: {bin: /b}}");
        assert_eq!(add("name: x\n").unwrap(), "name: x\nruntimes:\n  b:\n    bin: /b\n");
    }

    #[test]
    fn an_entry_keeps_the_line_endings_and_the_text_before_it() {
        assert_eq!(add("runtimes:\r\n  a: 1\r\n").unwrap(), "runtimes:\r\n  a: 1\r\n  b:\r\n    bin: /b\r\n");
        assert_eq!(add("runtimes:\n  a: |\n    x\n").unwrap(), "runtimes:\n  a: |\n    x\n  b:\n    bin: /b\n");
    }

    #[test]
    fn nothing_else_may_change() {
        assert_eq!(add("runtimes: {b: {}}"), None);
        assert_eq!(add("runtimes: &all {a: {}}\nx-copy: *all"), None);
    }
}
