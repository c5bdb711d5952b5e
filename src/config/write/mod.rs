//! Writes `fleet.yaml` and profiles as a person would, with comments. Any text reads back as itself.

mod scalar;

use itertools::Itertools;

use self::scalar::scalar;
use super::TODO;
use crate::llama::Value;

/// A longer list is written an item a line.
const LONGEST_FLOW: usize = 90;

#[derive(Clone, Debug, PartialEq)]
pub enum Yaml {
    /// Written as it is: a number, a size, `true` or `null`.
    Bare(String),
    /// Quoted where YAML would read it as something else.
    Text(String),
    /// A value that is still to be filled in, which lint reports with the entry's remark as the cure.
    Todo,
    List(Vec<Yaml>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub value: Yaml,
    /// The lines above it.
    pub comments: Vec<String>,
    /// A comment at the end of its line.
    pub remark: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct YamlFile {
    /// The comments before the first key, and after the last. An empty one is a line with only `#`.
    pub heading: Vec<String>,
    pub entries: Vec<Entry>,
    pub ending: Vec<String>,
}

impl Yaml {
    pub fn bare(value: impl ToString) -> Yaml {
        Yaml::Bare(value.to_string())
    }

    pub fn text(text: impl Into<String>) -> Yaml {
        Yaml::Text(text.into())
    }

    /// On one line, without the comments inside it.
    fn flow(&self, is_nested: bool) -> String {
        match self {
            Yaml::Bare(text) => text.clone(),
            Yaml::Text(text) => scalar(text, is_nested),
            Yaml::Todo => TODO.into(),
            Yaml::List(items) => format!("[{}]", items.iter().map(|item| item.flow(true)).join(", ")),
            Yaml::Map(entries) => format!("{{{}}}", entries.iter().map(Entry::flow).join(", ")),
        }
    }
}

impl From<&Value> for Yaml {
    fn from(value: &Value) -> Yaml {
        match value {
            Value::Text(text) => Yaml::text(text),
            Value::List(items) => Yaml::List(items.iter().map(Yaml::from).collect()),
            number => Yaml::bare(number),
        }
    }
}

impl Entry {
    pub fn new(key: impl Into<String>, value: Yaml) -> Entry {
        Entry { key: key.into(), value, comments: Vec::new(), remark: None }
    }

    pub fn comment(mut self, line: impl Into<String>) -> Entry {
        self.comments.push(line.into());
        self
    }

    pub fn remark(self, text: impl Into<String>) -> Entry {
        Entry { remark: Some(text.into()), ..self }
    }

    /// The same entry inside a map for each of these keys.
    pub fn under(self, path: &[&str]) -> Entry {
        path.iter().rev().fold(self, |inner, key| Entry::new(*key, Yaml::Map(vec![inner])))
    }

    /// Joins some entries: a map merges with one of its key, and anything else replaces its namesake or goes last.
    pub fn merge_into(self, entries: &mut Vec<Entry>) {
        let Some(namesake) = entries.iter_mut().find(|entry| entry.key == self.key) else { return entries.push(self) };
        match (&mut namesake.value, self.value) {
            (Yaml::Map(old), Yaml::Map(new)) => new.into_iter().for_each(|entry| entry.merge_into(old)),
            (_, value) => *namesake = Entry { value, ..self },
        }
    }

    pub(super) fn flow(&self) -> String {
        format!("{}: {}", scalar(&self.key, true), self.value.flow(true))
    }

    pub(super) fn block(&self, indent: usize) -> String {
        let (margin, line) = (" ".repeat(indent), self.value.flow(false));
        let is_long =
            |items: &[Yaml]| line.len() > LONGEST_FLOW || items.iter().any(|item| matches!(item, Yaml::Map(_)));
        let (value, below) = match &self.value {
            Yaml::Map(entries) if !entries.is_empty() => {
                (String::new(), entries.iter().map(|entry| entry.block(indent + 2)).collect())
            }
            Yaml::List(items) if is_long(items) => {
                (String::new(), items.iter().map(|item| list_item(item, indent + 2)).collect())
            }
            _ => (format!(" {line}"), String::new()),
        };
        let remark = self.remark.as_ref().map(|text| format!("  # {}", scalar::one_line(text))).unwrap_or_default();
        format!("{}{margin}{}:{value}{remark}\n{below}", comments(&self.comments, indent), scalar(&self.key, false))
    }
}

fn list_item(item: &Yaml, indent: usize) -> String {
    let margin = " ".repeat(indent);
    match item {
        Yaml::Map(entries) if !entries.is_empty() => {
            let first = Entry { comments: Vec::new(), ..entries[0].clone() }.block(indent + 2);
            let rest: String = entries[1..].iter().map(|entry| entry.block(indent + 2)).collect();
            format!("{}{margin}- {}{rest}", comments(&entries[0].comments, indent), &first[indent + 2..])
        }
        _ => format!("{margin}- {}\n", item.flow(false)),
    }
}

fn comments(lines: &[String], indent: usize) -> String {
    let line = |text: &String| format!("{:indent$}# {}", "", scalar::one_line(text)).trim_end().to_owned() + "\n";
    lines.iter().map(line).collect()
}

impl YamlFile {
    /// `schema` is the path from the file to its JSON Schema, which gives an editor completion and hover text.
    pub fn to_yaml(&self, schema: &str) -> String {
        let head = format!("# yaml-language-server: $schema={schema}\n");
        let head = if self.heading.is_empty() { head } else { format!("{head}#\n{}", comments(&self.heading, 0)) };
        let mut text = head + "\n";
        for (index, entry) in self.entries.iter().enumerate() {
            if index > 0 && !entry.comments.is_empty() {
                text.push('\n');
            }
            text += &entry.block(0);
        }
        if self.ending.is_empty() { text } else { format!("{text}\n{}", comments(&self.ending, 0)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;
    use crate::config::{Source, yaml};

    #[test]
    fn a_fleet_is_laid_out_with_its_comments() {
        let card = Entry::new("card", Yaml::text("RTX 3090")).comment("Found here.").remark("24 GiB");
        let gpus = Yaml::List(vec![Yaml::Map(vec![card, Entry::new("count", Yaml::bare(2))])]);
        let mut entries = vec![Entry::new("gpus", gpus).under(&["hosts", "den"])];
        Entry::new("attic", Yaml::Map(Vec::new())).under(&["hosts"]).merge_into(&mut entries);
        Entry::new("tags", Yaml::List(vec![Yaml::text("a,b"), Yaml::Todo])).comment("Why.").merge_into(&mut entries);
        assert_eq!(
            YamlFile { heading: vec!["A fleet.".into()], entries, ending: Vec::new() }.to_yaml("s.json"),
            "# yaml-language-server: $schema=s.json\n#\n# A fleet.\n\nhosts:\n  den:\n    gpus:\n      # Found here.\n      \
             - card: RTX 3090  # 24 GiB\n        count: 2\n  attic: {}\n\n# Why.\ntags: ['a,b', TODO]\n"
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]
        #[test]
        fn any_text_reads_back_as_itself(text in r#"(?s)[-:#'"\\ \n\t,\[\]{}&*!|>%@`~?a0.<\u{85}\u{a0}\u{2028}\u{feff}]{0,6}|.{0,6}|null|True|1e3"#) {
            let entries = vec![
                Entry::new("a", Yaml::text(&text)).comment(&text).remark(&text),
                Entry::new("b", Yaml::List(vec![Yaml::text(&text), Yaml::text(&text)])),
                Entry::new(&text, Yaml::bare(1)).under(&["c"]),
            ];
            let written = YamlFile { entries, ..YamlFile::default() }.to_yaml("s");
            let read = yaml::parse(&Source::new("f", &written)).map(|node| node.to_json()).ok();
            prop_assert_eq!(read, Some(json!({"a": text, "b": [text, text], "c": {&text: 1}})), "{}", written);
        }
    }
}
