//! JSON as block YAML that versions 1.1 and 1.2 read alike. Kubernetes reads 1.1, where a bare `on` is true.

use serde_json::Value as Json;

const NOT_TEXT: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

pub fn write(value: &Json) -> String {
    lines(value).map_or_else(|| scalar(value), |lines| lines.join("\n")) + "\n"
}

/// `None` for a value that stays on the line of its key.
fn lines(value: &Json) -> Option<Vec<String>> {
    let indented = |line: String| format!("  {line}");
    let entry = |(key, value): (&String, &Json)| match lines(value) {
        Some(below) => std::iter::once(format!("{}:", text(key))).chain(below.into_iter().map(indented)).collect(),
        None => vec![format!("{}: {}", text(key), scalar(value))],
    };
    let item = |value: &Json| {
        let below = lines(value).unwrap_or_else(|| vec![scalar(value)]).into_iter().enumerate();
        below.map(|(index, line)| if index == 0 { format!("- {line}") } else { indented(line) })
    };
    let all: Vec<String> = match value {
        Json::Object(entries) => entries.iter().flat_map(entry).collect(),
        Json::Array(items) => items.iter().flat_map(item).collect(),
        _ => Vec::new(),
    };
    Some(all).filter(|all| !all.is_empty())
}

fn scalar(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), text)
}

/// Whatever starts with a digit is quoted, which covers every form of number, date and time.
fn text(text: &str) -> String {
    let is_plain = text.strip_prefix("--").unwrap_or(text).starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        && !text.ends_with(':')
        && !NOT_TEXT.contains(&text.to_ascii_lowercase().as_str());
    if is_plain {
        return text.into();
    }
    // JSON's strings are YAML's, but for the characters that YAML refuses or takes for a line's end.
    let escaped = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        c => c.to_string(),
    };
    Json::from(text).to_string().chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use crate::config::{Source, yaml};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn keys_and_items_read_back_as_the_same_text(text in r#"(?s)[-:#'"\\ \n\[{&*a0./\u{85}\u{2028}]{0,5}|.{0,6}|Null|1e3"#) {
            let value = json!({"a": [text, [text], {"b": {}, "c": [1, true]}], "d": {&text: []}});
            let written = super::write(&value);
            let read = yaml::parse(&Source::new("f", &written)).map(|node| node.to_json()).ok();
            prop_assert_eq!(read, Some(value), "{}", written);
        }
    }
}
