//! YAML into a tree that keeps its spans and each scalar's text. Aliases and merge keys are expanded.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle};

use super::syntax::{MAX_DEPTH, explain, refuse_pasted_marks, syntax, too_deep};
use super::{Problem, Source, Span};

/// Counts what aliases expand to, so a small file cannot grow without bound.
const MAX_NODES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    Scalar { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<Pair>),
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
    /// It came through `<<`, so a key written beside it wins.
    pub is_merged: bool,
}

/// The file's one document. An empty file is `Null`.
pub fn parse(source: &Arc<Source>) -> Result<Node, Box<Problem>> {
    refuse_pasted_marks(source)?;
    let mut builder = Builder { open: Vec::new(), anchors: HashMap::new(), total: Weight::default(), root: None };
    for event in Parser::new_from_str(&source.text) {
        let (event, span) = event.map_err(|error| explain(source, &error))?;
        builder.take(event, Span::new(source, span.byte_range().unwrap_or_default()))?;
    }
    Ok(builder.root.unwrap_or(Node { span: Span::start_of(source), content: Content::Null }))
}

#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    text_bytes: usize,
    depth: usize,
}

struct Open {
    span: Span,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
}

struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    total: Weight,
    root: Option<Node>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Box<Problem>> {
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(syntax(&span, "YAML tags are not supported", "put quotes around a value that starts with `!`"));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let quoted =
                    !matches!(style, ScalarStyle::Plain { .. }) || tag.is_some_and(|tag| tag.suffix() == "str");
                let is_null = !quoted && ["", "~", "null", "Null", "NULL"].contains(&value.as_ref());
                let content = if is_null { Content::Null } else { Content::Scalar { text: value.into(), quoted } };
                self.finish(Node { span, content }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => self.start(span, anchor_id, false),
            Event::MappingStart { anchor_id, .. } => self.start(span, anchor_id, true),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close(&span),
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(syntax(&span, "this alias is inside its own anchor", "write the value out"));
                };
                self.spend(weigh(&node), &span)?;
                self.finish(node, 0)
            }
            _ => Ok(()),
        }
    }

    fn start(&mut self, span: Span, anchor: usize, is_map: bool) -> Result<(), Box<Problem>> {
        self.spend(Weight { depth: 1, ..Weight::default() }, &span)?;
        self.open.push(Open { span, anchor, is_map, children: Vec::new() });
        Ok(())
    }

    fn close(&mut self, end: &Span) -> Result<(), Box<Problem>> {
        let Some(Open { span, anchor, is_map, children }) = self.open.pop() else { return Ok(()) };
        // A block's end event is empty, and lies past any comments that follow it.
        let last = children.last().filter(|_| end.bytes.is_empty()).map_or(end, |child| &child.span);
        let span = Span::new(&span.source, span.bytes.start..last.bytes.end);
        let content = if is_map { Content::Map(pair_up(children)?) } else { Content::List(children) };
        self.finish(Node { span, content }, anchor)
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), Box<Problem>> {
        self.spend(Weight { nodes: 1, ..Weight::default() }, &node.span)?;
        if anchor != 0 {
            self.spend(weigh(&node), &node.span)?;
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &node.content) {
            (Some(parent), _) => parent.children.push(node),
            (None, Content::Null) => {}
            (None, _) if self.root.is_none() => self.root = Some(node),
            (None, _) => {
                return Err(syntax(&node.span, "a second YAML document starts here", "give each its own file"));
            }
        }
        Ok(())
    }

    fn spend(&mut self, weight: Weight, span: &Span) -> Result<(), Box<Problem>> {
        self.total.nodes += weight.nodes;
        self.total.text_bytes += weight.text_bytes;
        if self.open.len() + weight.depth > MAX_DEPTH {
            return Err(too_deep(span));
        }
        if self.total.nodes > MAX_NODES || self.total.text_bytes > MAX_TEXT_BYTES {
            let limit = format!("{MAX_NODES} values or {} MiB", MAX_TEXT_BYTES >> 20);
            let message = format!("with its aliases expanded, this file passes the limit of {limit}");
            return Err(syntax(span, message, "use fewer aliases, or share values through `extends`"));
        }
        Ok(())
    }
}

fn weigh(node: &Node) -> Weight {
    let sum = |total: Weight, (key_bytes, child): (usize, &Node)| {
        let child = weigh(child);
        Weight {
            nodes: total.nodes + child.nodes,
            text_bytes: total.text_bytes + key_bytes + child.text_bytes,
            depth: total.depth.max(child.depth + 1),
        }
    };
    let own = Weight { nodes: 1, ..Weight::default() };
    match &node.content {
        Content::Null => own,
        Content::Scalar { text, .. } => Weight { text_bytes: text.len(), ..own },
        Content::List(items) => items.iter().map(|item| (0, item)).fold(own, sum),
        Content::Map(pairs) => pairs.iter().map(|pair| (pair.key.len(), &pair.value)).fold(own, sum),
    }
}

/// Pairs keys with values. Merged pairs come last, earlier sources first, so the first of a name is the one in force.
fn pair_up(children: Vec<Node>) -> Result<Vec<Pair>, Box<Problem>> {
    let (mut pairs, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match key.content {
            Content::Scalar { text, quoted: false } if text == "<<" => merge_from(value, &mut merged)?,
            Content::Scalar { text, .. }
                if let Some(last) = pairs.last_mut().filter(|last| is_cut_number(last, &key.span, &value)) =>
            {
                last.value.span.bytes.end = key.span.bytes.end;
                if let Content::Scalar { text: start, .. } = &mut last.value.content {
                    *start += &format!(",{text}");
                }
            }
            Content::Scalar { text, .. } => pairs.push(Pair { key: text, key_span: key.span, value, is_merged: false }),
            _ => {
                return Err(syntax(
                    &key.span,
                    "a key must be a word",
                    "put quotes around a value that starts with `{`",
                ));
            }
        }
    }
    pairs.extend(merged);
    Ok(pairs)
}

/// YAML reads `{top_p: 0,95}` as 0, and a key `95` with no value. It is put together again, to be judged as written.
fn is_cut_number(before: &Pair, key: &Span, value: &Node) -> bool {
    let comma = before.value.span.bytes.end;
    let around = key.source.text.as_bytes().get(comma.saturating_sub(1)..comma + 2);
    matches!((&before.value.content, &value.content), (Content::Scalar { .. }, Content::Null))
        && key.bytes.start == comma + 1
        && matches!(around, Some([b'0'..=b'9', b',', b'0'..=b'9']))
}

fn merge_from(node: Node, merged: &mut Vec<Pair>) -> Result<(), Box<Problem>> {
    match node.content {
        Content::Map(pairs) => merged.extend(pairs.into_iter().map(|pair| Pair { is_merged: true, ..pair })),
        Content::List(sources) => sources.into_iter().try_for_each(|source| merge_from(source, merged))?,
        _ => return Err(syntax(&node.span, "`<<` can only merge maps", "give it an alias of a map, such as `*base`")),
    }
    Ok(())
}

impl Node {
    /// The same value as JSON, with plain scalars typed as YAML 1.2 types them.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.content {
            Content::Null => serde_json::Value::Null,
            Content::Scalar { text, quoted } => {
                let typed = serde_json::from_str(&text.to_lowercase()).ok().filter(|_| !quoted);
                typed.unwrap_or_else(|| text.as_str().into())
            }
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(pairs) => {
                let mut map = serde_json::Map::new();
                for pair in pairs {
                    map.entry(&pair.key).or_insert_with(|| pair.value.to_json());
                }
                map.into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<serde_json::Value, String> {
        parse(&Source::new("f", text)).map(|node| node.to_json()).map_err(|problem| problem.message)
    }

    #[test]
    fn a_written_key_beats_a_merged_one_wherever_it_stands() {
        let value = read("x: &x {a: 1, b: 1}\ny: &y {b: 2, c: 2}\nz: {a: 3, <<: [*x, *y]}").unwrap();
        assert_eq!(value["z"], json!({"a": 3, "b": 1, "c": 2}));
    }

    #[test]
    fn document_markers_change_nothing_but_a_second_document_is_refused() {
        assert_eq!(read("%YAML 1.2\n---\na: 1\n...\n---\n"), Ok(json!({"a": 1})));
        assert!(read("a: 1\n---\na: 2").unwrap_err().contains("second YAML document"));
    }

    #[test]
    fn an_alias_bomb_and_deep_nesting_are_refused() {
        let level = |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(","));
        let bomb: String = (1..30).map(level).collect();
        assert!(read(&format!("l0: &l0 x\n{bomb}")).unwrap_err().contains("aliases expanded"));
        assert!(read(&("[".repeat(100) + &"]".repeat(100))).unwrap_err().contains("nested"));
        let chain: String = (1..100).map(|n| format!("l{n}: &l{n} [*l{}]\n", n - 1)).collect();
        assert!(read(&format!("l0: &l0 x\n{chain}")).unwrap_err().contains("nested"));
    }

    #[test]
    fn a_tab_is_named() {
        assert_eq!(read("a:\n\tb: 1"), Err("this line is indented with a tab".into()));
    }
}
