//! The description of what a YAML file may hold. Checking, the JSON Schemas and the reference all read it.

use crate::llama::Kind;

#[derive(Clone, Debug)]
pub enum Shape {
    Value(Kind),
    Size,
    Duration,
    /// Text that must pass a test, which returns what was expected instead.
    Checked(fn(&str) -> Result<(), &'static str>),
    /// Text that says why, and so cannot be empty.
    Reason,
    /// Command-line words: a list, or one line split as a shell would split it.
    Words,
    List(Box<Shape>),
    Record(Vec<Field>),
    /// Keys of the user's choice.
    Map(Box<Shape>),
    /// The first alternative that is of the same sort (scalar, list or map) as the value.
    Either(Vec<Shape>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub doc: &'static str,
    pub default: Option<&'static str>,
    pub short_forms: &'static [&'static str],
    /// The llama-server flag that it becomes.
    pub flag: Option<&'static str>,
}

impl Field {
    pub fn new(name: &'static str, shape: Shape, doc: &'static str) -> Field {
        Field { name, shape, doc, default: None, short_forms: &[], flag: None }
    }

    pub fn or(self, default: &'static str) -> Field {
        Field { default: Some(default), ..self }
    }
}

impl Shape {
    pub const TEXT: Shape = Shape::Value(Kind::Text);
    pub const PATH: Shape = Shape::Checked(check_path);
    pub const NAME: Shape = Shape::Checked(check_name);

    pub fn choice(choices: &'static [&'static str]) -> Shape {
        Shape::Value(Kind::Choice(choices))
    }

    pub fn int(min: i64, max: i64) -> Shape {
        Shape::Value(Kind::Int(min, max))
    }

    pub fn list(item: Shape) -> Shape {
        Shape::List(Box::new(item))
    }

    pub fn map(value: Shape) -> Shape {
        Shape::Map(Box::new(value))
    }

    /// A list, or its only item.
    pub fn one_or_more(item: Shape) -> Shape {
        Shape::Either(vec![Shape::list(item.clone()), item])
    }

    pub fn fields(&self) -> &[Field] {
        if let Shape::Record(fields) = self { fields } else { &[] }
    }

    pub fn describe(&self) -> String {
        match self {
            Shape::Value(kind) => kind.describe(),
            Shape::Size => "a size such as 24GiB".into(),
            Shape::Duration => "a time such as 90s".into(),
            Shape::Checked(_) => "text".into(),
            Shape::Reason => "a reason".into(),
            Shape::Words => "a list of arguments".into(),
            Shape::List(item) => format!("a list, each {}", item.describe()),
            Shape::Record(_) | Shape::Map(_) => "a map".into(),
            Shape::Either(shapes) => shapes.first().map(Shape::describe).unwrap_or_default(),
        }
    }
}

/// Letter case, and dashes for underscores, make no difference to a key.
pub fn normalise(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace('-', "_")
}

pub fn find_field<'a>(fields: &'a [Field], key: &str) -> Option<&'a Field> {
    let key = normalise(key);
    fields.iter().find(|field| field.name == key || field.short_forms.contains(&key.as_str()))
}

/// Names become parts of unit names and paths, so they keep to what both allow.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 100 {
        return Ok(());
    }
    Err("at most 100 letters, digits, `.`, `_` and `-`, starting with a letter or a digit")
}

/// A name for a profile, from a model's file name or any other text.
pub fn name_from(text: &str) -> String {
    let file = text.rsplit('/').next().unwrap_or_default().to_lowercase();
    let stem = file.trim_end_matches(".gguf").split("-00001-of-").next().unwrap_or_default();
    let words: Vec<&str> =
        stem.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").trim_start_matches(['.', '_', '-']).chars().take(60).collect();
    if name.is_empty() { "model".into() } else { name }
}

fn check_path(path: &str) -> Result<(), &'static str> {
    if path.trim().is_empty() || path.contains(char::is_control) { Err("a path on one line") } else { Ok(()) }
}
