//! JSON laid out for diffs: whatever is small stays on one line, and the rest has one member a line.

use serde_json::Value;

const LINE_WIDTH: usize = 160;

pub fn to_diffable(value: &Value) -> String {
    let mut text = String::new();
    write(value, 0, &mut text);
    text + "\n"
}

fn write(value: &Value, indent: usize, text: &mut String) {
    let members = members(value);
    let line = one_line(value);
    if members.is_empty() || (indent > 0 && indent + line.len() <= LINE_WIDTH) {
        return text.push_str(&line);
    }
    if value.is_array() && members.iter().all(|(_, member)| member.is_number() || member.is_boolean()) {
        return text.push_str(&line);
    }
    let (open, close) = brackets(value);
    text.push(open);
    for (index, (label, member)) in members.iter().enumerate() {
        text.push_str(if index == 0 { "\n" } else { ",\n" });
        text.push_str(&" ".repeat(indent + 2));
        text.push_str(label);
        write(member, indent + 2, text);
    }
    text.push('\n');
    text.push_str(&" ".repeat(indent));
    text.push(close);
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
