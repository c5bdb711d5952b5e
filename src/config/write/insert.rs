//! Adds a key to a file that a person wrote, and leaves every other byte alone.

use super::Entry;
use crate::config::yaml::{Content, Node, Pair};
use crate::config::{Source, Span, yaml};

/// The text with the entry in the map at `path`, which is made if need be.
/// `None` if the key is there already, or the layout leaves no safe place for it.
pub fn insert(text: &str, path: &[&str], entry: Entry) -> Option<String> {
    let root = parse(text)?;
    let (mut map, mut rest) = (&root, path);
    while let Some(pair) = rest.first().and_then(|key| find(map, key)) {
        (map, rest) = (&pair.value, &rest[1..]);
    }
    let entry = entry.under(rest);
    let Content::Map(pairs) = &map.content else { return None };
    if find(map, &entry.key).is_some() {
        return None;
    }
    let start = map.span.bytes.start;
    let (offset, addition) = if text[start..].starts_with('{') {
        (start + 1, entry.flow() + if pairs.is_empty() { "" } else { ", " })
    } else {
        let last = pairs.iter().rfind(|pair| !pair.is_merged)?;
        let offset = end_of_line(&last.value.span).max(end_of_line(&last.key_span));
        let line_break = if text[..offset].ends_with('\n') { "" } else { "\n" };
        (offset, format!("{line_break}{}", entry.block(last.key_span.start().1 - 1)))
    };
    let changed = format!("{}{addition}{}", &text[..offset], &text[offset..]);

    // An alias or an odd layout could give the new lines another meaning.
    let mut expected = root.to_json();
    let parent = path[..path.len() - rest.len()].iter().try_fold(&mut expected, |value, key| value.get_mut(key))?;
    parent.as_object_mut()?.extend(parse(&entry.block(0))?.to_json().as_object()?.clone());
    (parse(&changed)?.to_json() == expected).then_some(changed)
}

fn parse(text: &str) -> Option<Node> {
    yaml::parse(&Source::new("", text)).ok()
}

fn find<'a>(map: &'a Node, key: &str) -> Option<&'a Pair> {
    let Content::Map(pairs) = &map.content else { return None };
    pairs.iter().find(|pair| pair.key.eq_ignore_ascii_case(key))
}

fn end_of_line(span: &Span) -> usize {
    let (text, end) = (&span.source.text, span.bytes.end);
    if text[..end].ends_with('\n') { end } else { text[end..].find('\n').map_or(text.len(), |rest| end + rest + 1) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::write::Yaml;

    fn add(text: &str) -> Option<String> {
        insert(text, &["runtimes"], Entry::new("bin", Yaml::text("/b")).under(&["b"]))
    }

    #[test]
    fn an_entry_follows_the_layout_around_it() {
        assert_eq!(
            add("runtimes:\n    a: {bin: /a}  # old\n\n# Next.\nname: x").unwrap(),
            "runtimes:\n    a: {bin: /a}  # old\n    b:\n      bin: /b\n\n# Next.\nname: x"
        );
        assert_eq!(add("runtimes: {a: {}}").unwrap(), "runtimes: {b: {bin: /b}, a: {}}");
        assert_eq!(add("name: x").unwrap(), "name: x\nruntimes:\n  b:\n    bin: /b\n");
    }

    #[test]
    fn nothing_else_may_change() {
        assert_eq!(add("runtimes: {b: {}}"), None);
        assert_eq!(add("runtimes: &all {a: {}}\nx-copy: *all"), None);
    }
}
