//! Where a YAML file may hold secrets. A value is known by its span, so nothing in it can end the hiding early.

use std::ops::Range;
use std::sync::Arc;

use super::yaml::{self, Content, Node, Pair};
use super::{Source, TODO};
use crate::base::secret::{first_label, may_name_secret, places_by_look, starred};

/// The keys of these maps are names that people choose, or rules.
const MAPS_OF_NAMES: [&str; 3] = ["hosts", "runtimes", "allow"];

pub struct Secret {
    /// The key or flag that marks it. It is empty for one that is told by its look.
    pub label: Range<usize>,
    pub value: Range<usize>,
}

pub fn secrets_in(source: &Arc<Source>) -> Vec<Secret> {
    let mut finder = Finder { text: &source.text, found: Vec::new() };
    match yaml::parse(source) {
        Ok(root) => finder.in_node(&root, ""),
        Err(_) => finder.in_broken_file(),
    }
    finder.in_trailing_comments();
    for line in lines(&source.text) {
        if let Some(hash) = source.text[line.clone()].find('#') {
            finder.in_text(line.start + hash..line.end);
        }
    }
    finder.found.extend(places_by_look(&source.text).map(|value| Secret { label: value.start..value.start, value }));
    finder.found
}

/// The file's text with its secrets starred out. Every span still holds in it.
pub fn without_secrets(source: &Source, secrets: &[Secret]) -> String {
    starred(&source.text, secrets.iter().map(|secret| secret.value.clone()))
}

struct Finder<'a> {
    text: &'a str,
    found: Vec<Secret>,
}

impl Finder<'_> {
    fn in_node(&mut self, node: &Node, key: &str) {
        match &node.content {
            Content::Null => {}
            Content::Scalar { .. } => drop(self.in_text(node.span.bytes.clone())),
            Content::List(items) => self.in_list(items),
            Content::Map(pairs) if key == "notify" => self.in_notify(pairs),
            Content::Map(pairs) => self.in_map(pairs, MAPS_OF_NAMES.contains(&key)),
        }
    }

    /// A webhook's URL is all that it takes to post there.
    fn in_notify(&mut self, pairs: &[Pair]) {
        for Pair { key_span, value, .. } in pairs.iter().filter(|pair| !matches!(pair.value.content, Content::Map(_))) {
            self.hide(key_span.bytes.clone(), value);
        }
    }

    /// A secret follows its flag, or is in one item with it. A comma in it makes more items, up to the next flag.
    fn in_list(&mut self, items: &[Node]) {
        let mut label: Option<Range<usize>> = None;
        let mut is_due = false;
        for item in items {
            let (bytes, word) = (item.span.bytes.clone(), scalar(item).unwrap_or_default());
            if let Some(label) = label.clone().filter(|_| is_due || !word.starts_with('-')) {
                self.hide(label, item);
                is_due = false;
            } else if scalar(item).is_none() {
                label = None;
                self.in_node(item, "");
            } else {
                label = self.in_text(bytes.clone());
                is_due = is_secret_flag(word) && !word.contains(['=', ' ']);
                label = label.or(is_due.then_some(bytes));
            }
        }
    }

    /// Between braces, a comma in a secret makes more keys, which have no values.
    fn in_map(&mut self, pairs: &[Pair], has_names: bool) {
        let mut label: Option<Range<usize>> = None;
        for Pair { key, key_span, value, .. } in pairs {
            let key_bytes = key_span.bytes.clone();
            let is_bare =
                matches!(value.content, Content::Null) && !self.text[key_bytes.end..].trim_start().starts_with(':');
            if let Some(label) = label.clone().filter(|_| is_bare) {
                self.found.push(Secret { label, value: key_bytes });
                continue;
            }
            label = self.in_text(key_bytes.clone());
            if !has_names && (may_name_secret(key) || (key == "notify" && scalar(value).is_some())) {
                label = label.or(Some(key_bytes));
            }
            match label.clone() {
                Some(label) if !is_file_reference(value) && value.span.text() != TODO => self.hide(label, value),
                _ => self.in_node(value, key),
            }
        }
    }

    /// Returns the label, if there is one.
    fn in_text(&mut self, bytes: Range<usize>) -> Option<Range<usize>> {
        let text = &self.text[bytes.clone()];
        let last_flag = text.rsplit(' ').next().filter(|word| is_secret_flag(word));
        let label = first_label(text).or(last_flag.map(|flag| text.len() - flag.len()..text.len()))?;
        let label = bytes.start + label.start..bytes.start + label.end;
        self.found.push(Secret { label: label.clone(), value: label.end..bytes.end });
        Some(label)
    }

    /// YAML takes a secret that starts with `#` or `&` for a comment or an anchor, which is outside the value's span.
    fn hide(&mut self, label: Range<usize>, node: &Node) {
        let before = self.text[label.end..].trim_start_matches([':', ',', '-', ' ', '\n']);
        if before.starts_with(['#', '&']) {
            let start = self.text.len() - before.len();
            let length = line_from(self.text, start).len();
            self.found.push(Secret { label: label.clone(), value: start..start + length });
        }
        self.found.push(Secret { label, value: node.span.bytes.clone() });
    }

    /// YAML takes the part of a secret after ` #` for a comment.
    fn in_trailing_comments(&mut self) {
        let comment = |Secret { label, value }: &Secret| {
            let rest = line_from(self.text, value.end);
            Some(Secret { label: label.clone(), value: value.end + rest.find('#')?..value.end + rest.len() })
        };
        let comments = Vec::from_iter(self.found.iter().filter_map(comment));
        self.found.extend(comments);
    }

    /// Without spans, any value of a file that names a secret could be that secret.
    fn in_broken_file(&mut self) {
        let mut words = self.text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        if first_label(self.text).is_none() && !words.any(|word| is_secret_flag(word) || word == "notify") {
            return;
        }
        for line in lines(self.text) {
            let content = self.text[line.clone()].trim_start();
            let is_key = |key: &&str| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let shown = content.split_once(": ").map(|(key, _)| key).filter(is_key).map_or(0, |key| key.len() + 2);
            let start = line.end - content.len() + shown;
            self.found.push(Secret { label: start..start, value: start..line.end });
        }
    }
}

fn scalar(node: &Node) -> Option<&str> {
    if let Content::Scalar { text, .. } = &node.content { Some(text) } else { None }
}

fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && may_name_secret(word)
}

fn is_file_reference(node: &Node) -> bool {
    matches!(&node.content, Content::Map(pairs) if pairs.iter().all(|pair| pair.key == "file"))
}

fn line_from(text: &str, offset: usize) -> &str {
    text[offset..].split('\n').next().unwrap_or_default()
}

fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split('\n').scan(0, |start, line| {
        let bytes = *start..*start + line.len();
        *start = bytes.end + 1;
        Some(bytes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let source = Source::new("f", text);
        without_secrets(&source, &secrets_in(&source))
    }

    #[test]
    fn a_value_is_hidden_whole_and_its_neighbours_are_not() {
        assert_eq!(shown("env: {HF_TOKEN: one, two, A: 1}"), "env: {HF_TOKEN: ***, ***, A: 1}");
        assert_eq!(shown("apikey: a}b, c\nport: 1"), "apikey: ******\nport: 1");
        assert_eq!(shown("extra_args: [--api-key, -a, b, -c]"), "extra_args: [--api-key, **, *, -c]");
        assert_eq!(shown("x-k: &k abc\nenv: {HF_TOKEN: *k}"), "x-k: &k ***\nenv: {HF_TOKEN: *k}");
        assert_eq!(shown("proxy: http://op:/a/b@proxy:3128/"), "proxy: http://op:****@proxy:3128/");
    }

    #[test]
    fn what_only_sounds_like_a_secret_is_shown() {
        let text = "api_key_file: /etc/k\nimage_max_tokens: 9\nenv: {HF_TOKEN: {file: /t}, LLAMA_API_KEY: TODO}\n\
                    ssh: ssh://op@den:22\nallow: {locked-key: Why.}\nmodel: http://den:80/a@b.gguf\n\
                    override_kv: tokenizer.ggml.add_bos_token=bool:false\n";
        assert_eq!(shown(text), text);
    }
}
