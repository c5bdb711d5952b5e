//! Checks parsed YAML against a shape. Every problem is reported, and checking goes on past each.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::shape::{find_field, normalise};
use super::yaml::{Content, Node, Pair};
use super::{Data, Fault, Field, Item, Problem, Shape, Source, Span, TODO, profile_shape, yaml};
use crate::base::{closest, parse_size, suggest};
use crate::llama::{Kind, Value, parse_bool};

/// A year: longer than any timeout, and short enough to add to a clock.
const MAX_MILLISECONDS: u128 = 365 * 24 * 3600 * 1000;
const MAX_PROBLEMS: usize = 100;

/// The file as a checked map, or an invalid item if it cannot be parsed.
pub fn check_file(source: &Arc<Source>, shape: &Shape, problems: &mut Vec<Problem>) -> Item {
    let start = Span::start_of(source);
    match yaml::parse(source) {
        Ok(Node { content: Content::Null, .. }) => Item::empty(&start),
        Ok(node) => {
            let mut checker = Checker { problems: Vec::new() };
            let data = checker.data(&node, shape, "this file");
            if checker.is_flooded() {
                checker.problems.truncate(MAX_PROBLEMS);
                let message = format!("this file has more than {MAX_PROBLEMS} problems, and the rest are not listed");
                problems.push(Problem::new(Fault::Syntax, &start, message, "check that it belongs in this folder"));
            }
            problems.append(&mut checker.problems);
            Item::new(&start, data)
        }
        Err(problem) => {
            problems.push(*problem);
            Item::new(&start, Data::Invalid)
        }
    }
}

struct Checker {
    problems: Vec<Problem>,
}

impl Checker {
    fn is_flooded(&self) -> bool {
        self.problems.len() > MAX_PROBLEMS
    }

    /// `subject` names the value in messages.
    fn data(&mut self, node: &Node, shape: &Shape, subject: &str) -> Data {
        let checked = match (shape, &node.content) {
            (_, Content::Scalar { text, quoted: false }) if text == TODO => {
                self.problems.push(Problem::todo(&node.span, subject, &shape.describe()));
                Ok(Data::Invalid)
            }
            (Shape::Either(shapes), content) => match shapes.iter().find(|shape| is_same_sort(shape, content)) {
                Some(shape) => return self.data(node, shape, subject),
                None => Err(mismatch(shape, content)),
            },
            (_, Content::Scalar { text, quoted: false }) if is_in_curly_quotes(text) => {
                Err("is in typographic quotes, which YAML takes as part of the value".into())
            }
            (Shape::Record(fields), Content::Map(pairs)) => Ok(self.record(pairs, fields)),
            (Shape::Map(shape), Content::Map(pairs)) => Ok(self.map(pairs, shape)),
            (Shape::List(shape), Content::List(nodes)) => Ok(self.list(nodes, shape, subject)),
            (Shape::Words, Content::List(nodes)) => Ok(self.list(nodes, &Shape::TEXT, subject)),
            (Shape::Words, Content::Scalar { text, .. }) => split_words(text, &node.span),
            (Shape::Value(Kind::Json), Content::Map(_) | Content::List(_)) => {
                Ok(Data::Value(Value::Text(node.to_json().to_string())))
            }
            (Shape::Value(Kind::Addresses), Content::List(nodes)) => {
                Ok(match self.values(nodes, Kind::Text, subject) {
                    Data::Value(list) => Data::Value(Value::Text(list.items().iter().join(","))),
                    invalid => invalid,
                })
            }
            (Shape::Value(kind), Content::List(nodes)) if kind.item().is_some() => {
                Ok(self.values(nodes, *kind, subject))
            }
            (_, Content::Scalar { text, .. }) if is_same_sort(shape, &node.content) => {
                scalar(text, shape).map(Data::Value)
            }
            (_, content) => Err(mismatch(shape, content)),
        };
        checked.unwrap_or_else(|cause| {
            let help = match (shape, &node.content) {
                (_, Content::Scalar { text, .. }) if is_in_curly_quotes(text) => "use straight quotes, or none".into(),
                (Shape::Value(Kind::Choice(choices)), Content::Scalar { text, .. }) => {
                    suggest(text, choices.iter().copied())
                }
                (Shape::Record(_), Content::Scalar { .. }) => "write `key: value`, with a space after the colon".into(),
                (_, Content::List(_)) if subject == "`host`" => {
                    "for replicas, write a profile for each host, with one `alias`; `extends` shares their keys".into()
                }
                (Shape::Value(Kind::Text), Content::Map(_) | Content::List(_)) => "put quotes around it".into(),
                (Shape::Checked(test), Content::Scalar { text, .. }) if let Err(expected) = test(text) => {
                    format!("write {expected}")
                }
                _ => format!("write {}", shape.describe()),
            };
            self.problems.push(Problem::new(Fault::InvalidValue, &node.span, format!("{subject} {cause}"), help));
            Data::Invalid
        })
    }

    fn list(&mut self, nodes: &[Node], shape: &Shape, subject: &str) -> Data {
        let subject = format!("each item of {subject}");
        Data::List(nodes.iter().map(|node| Item::new(&node.span, self.data(node, shape, &subject))).collect())
    }

    /// A setting that is a list. llama-server cuts text at every comma, so text items are cut there too.
    fn values(&mut self, nodes: &[Node], kind: Kind, subject: &str) -> Data {
        let item = kind.item().filter(|item| matches!(item, Kind::Float(..))).unwrap_or(kind);
        let checked: Vec<Data> = nodes.iter().map(|node| self.data(node, &Shape::Value(item), subject)).collect();
        let values = checked.iter().map(|data| if let Data::Value(value) = data { Some(value.items()) } else { None });
        values.collect::<Option<Vec<_>>>().map_or(Data::Invalid, |lists| Data::Value(Value::List(lists.concat())))
    }

    fn map(&mut self, pairs: &[Pair], shape: &Shape) -> Data {
        let mut map = BTreeMap::new();
        pairs.iter().for_each(|pair| self.add(&mut map, &pair.key, pair, shape));
        Data::Map(map)
    }

    fn record(&mut self, pairs: &[Pair], fields: &[Field]) -> Data {
        let (mut map, mut unknown) = (BTreeMap::new(), Vec::new());
        for pair in pairs {
            match find_field(fields, &pair.key) {
                Some(field) => self.add(&mut map, field.name, pair, &field.shape),
                // As in Compose files, `x-` keys are a place to keep anchors.
                None if pair.key.starts_with("x-") || pair.key == "$schema" => {}
                None => unknown.push(pair),
            }
        }
        for pair in unknown {
            if self.is_flooded() {
                return Data::Invalid;
            }
            let meant = self.unknown_key(pair, fields);
            map.entry(meant).or_insert_with(|| Item::new(&pair.key_span, Data::Invalid));
        }
        Data::Map(map)
    }

    fn add(&mut self, map: &mut BTreeMap<String, Item>, name: &str, pair: &Pair, shape: &Shape) {
        if let Some(first) = map.get(name) {
            if !pair.is_merged {
                let message = format!("`{name}` is set twice");
                self.problems.push(Problem::duplicate(&pair.key_span, &first.key_span, message));
            }
            return;
        }
        let data = match (&pair.value.content, shape) {
            // A rule that is allowed with no reason must not pass for one that is unset.
            (Content::Null, Shape::Reason) if pair.value.span.bytes.is_empty() => {
                let node = Node { span: pair.key_span.clone(), content: Content::Null };
                self.data(&node, shape, &format!("`{name}`"))
            }
            (Content::Null, _) => Data::Unset,
            _ => self.data(&pair.value, shape, &format!("`{name}`")),
        };
        let is_at_key = matches!(data, Data::Map(_)) || pair.value.span.bytes.is_empty();
        let span = if is_at_key { &pair.key_span } else { &pair.value.span };
        map.insert(name.into(), Item { span: span.clone(), key_span: pair.key_span.clone(), data });
    }

    /// Reports the key, and returns the one that it was probably meant to be.
    fn unknown_key(&mut self, pair: &Pair, fields: &[Field]) -> String {
        let key = normalise(&pair.key);
        let names = || fields.iter().map(|field| field.name);
        let near = closest(&key, names());
        let has_settings = fields.iter().any(|field| field.flag.is_some());
        let help = match (profile_shape::advice_for(&key).filter(|_| has_settings), key.split_once(['.', ':', '='])) {
            (Some(advice), _) => advice,
            (_, Some((name, rest))) if names().any(|known| known == name) && key.contains(&format!("{name}.")) => {
                // What follows the inner key is its value, which may be a secret.
                format!("write `{name}: {{{}: ...}}`", rest.split([':', '=']).next().unwrap_or_default())
            }
            (_, Some((name, _))) if names().any(|known| known == name) => format!("write `{name}: ` with the space"),
            _ if has_settings && near.is_none() => "a flag that has no key goes in `extra_args`".into(),
            _ => suggest(&key, names()),
        };
        let message = format!("unknown key `{}`", pair.key);
        self.problems.push(Problem::new(Fault::UnknownKey, &pair.key_span, message, help));
        near.map_or(key, str::to_owned)
    }
}

/// As a word processor or a chat program leaves them.
fn is_in_curly_quotes(text: &str) -> bool {
    text.starts_with(['“', '‘', '„']) && text.ends_with(['”', '’', '“'])
}

fn is_same_sort(shape: &Shape, content: &Content) -> bool {
    match shape {
        Shape::Record(_) | Shape::Map(_) => matches!(content, Content::Map(_)),
        Shape::List(_) => matches!(content, Content::List(_)),
        Shape::Either(shapes) => shapes.iter().any(|shape| is_same_sort(shape, content)),
        _ => matches!(content, Content::Scalar { .. }),
    }
}

fn mismatch(shape: &Shape, content: &Content) -> String {
    let found = match content {
        Content::Null => "empty".into(),
        Content::Scalar { text, .. } => format!("`{}`", text.lines().next().unwrap_or_default()),
        Content::List(_) => "a list".into(),
        Content::Map(_) => "a map".into(),
    };
    format!("must be {}, not {found}", shape.describe())
}

fn scalar(text: &str, shape: &Shape) -> Result<Value, String> {
    match shape {
        Shape::Value(kind) => kind.parse(text),
        Shape::Size => {
            parse_size(text).map(|bytes| Value::Int(bytes as i64)).map_err(|error| format!("must be a size: {error}"))
        }
        Shape::Duration => match humantime::parse_duration(text.trim()) {
            Ok(time) if time.as_millis() <= MAX_MILLISECONDS => Ok(Value::Int(time.as_millis() as i64)),
            Ok(_) => Err("must be at most a year".into()),
            Err(_) if text.parse::<f64>().is_ok() => Err(format!("has no unit; write `{text}s` or `{text}m`")),
            Err(_) => Err(format!("must be {}, not `{text}`", shape.describe())),
        },
        Shape::Reason if text.trim().is_empty() || parse_bool(text).is_some() => {
            Err(format!("must be {}, not `{text}`", shape.describe()))
        }
        Shape::Checked(test) => {
            test(text).map_err(|expected| format!("must be {expected}, not `{text}`"))?;
            Kind::Text.parse(text)
        }
        _ => Kind::Text.parse(text),
    }
}

fn split_words(line: &str, span: &Span) -> Result<Data, String> {
    let words = shlex::split(line).ok_or("has a quote that is never closed")?;
    let item = |word: &String| Ok(Item::new(span, Data::Value(Kind::Text.parse(word)?)));
    words.iter().map(item).collect::<Result<_, String>>().map(Data::List)
}
