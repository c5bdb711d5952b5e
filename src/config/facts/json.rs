//! JSON laid out for diffs: whatever is small stays on one line, and the rest has one member a line.

use itertools::Itertools;
use serde_json::Value;

const LINE_WIDTH: usize = 160;

pub fn to_diffable(value: &Value) -> String {
    laid_out(value, 0) + "\n"
}

/// Adds the members of one object to another.
pub fn merge(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

fn laid_out(value: &Value, indent: usize) -> String {
    let (members, line) = (members(value), one_line(value));
    let is_figures = value.is_array() && members.iter().all(|(_, member)| member.is_number() || member.is_boolean());
    if members.is_empty() || is_figures || (indent > 0 && indent + line.len() <= LINE_WIDTH) {
        return line;
    }
    let ((open, close), margin) = (brackets(value), " ".repeat(indent));
    let mut lines = members.iter().map(|(label, member)| format!("{margin}  {label}{}", laid_out(member, indent + 2)));
    format!("{open}\n{}\n{margin}{close}", lines.join(",\n"))
}

fn one_line(value: &Value) -> String {
    if !value.is_array() && !value.is_object() {
        return value.to_string();
    }
    let (open, close) = brackets(value);
    let members: Vec<String> = members(value).into_iter().map(|(label, member)| label + &one_line(member)).collect();
    format!("{open}{}{close}", members.join(", "))
}

/// Each member, with the text that goes before it.
fn members(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Array(items) => items.iter().map(|item| (String::new(), item)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (format!("{}: ", Value::from(key.as_str())), item)).collect()
        }
        _ => Vec::new(),
    }
}

fn brackets(value: &Value) -> (char, char) {
    if value.is_array() { ('[', ']') } else { ('{', '}') }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn small_members_keep_to_one_line_and_nothing_is_lost() {
        let value = json!({"a\"": {"b": [1, 2], "c": {}}, "long": ["x".repeat(90), "y".repeat(90)]});
        let text = to_diffable(&value);
        assert!(text.starts_with("{\n  \"a\\\"\": {\"b\": [1, 2], \"c\": {}},\n  \"long\": [\n"), "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}
