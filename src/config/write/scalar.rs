//! Text as a YAML scalar, or as a comment.

use crate::config::TODO;

/// What YAML 1.1 or 1.2 takes for something other than text. Our own reader and schemas take `on` and `off` bare.
const RESERVED: [&str; 8] = ["null", "~", "true", "false", "yes", "no", ".inf", ".nan"];

/// Quotes only what needs it. `is_nested` is for the inside of `[...]` and `{...}`.
pub fn scalar(text: &str, is_nested: bool) -> String {
    if is_plain(text, is_nested) {
        text.into()
    } else if text.contains(is_unprintable) {
        let escaped = |c: char| match c {
            '"' | '\\' | '\n' | '\t' => c.escape_default().to_string(),
            c if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
            c => c.to_string(),
        };
        format!("\"{}\"", text.chars().map(escaped).collect::<String>())
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

fn is_plain(text: &str, is_nested: bool) -> bool {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || " -_./~+=:@".contains(c) || (c == ',' && !is_nested);
    let digits = text.replace(['_', ':'], "");
    let is_number = digits.parse::<f64>().is_ok() || ["0x", "0o", "0b"].iter().any(|base| text.starts_with(base));
    text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphanumeric() || "/.~_".contains(c))
        && text.chars().all(is_safe)
        && !(text.ends_with([' ', ':']) || text.contains(": ") || text.starts_with("---") || text.starts_with("..."))
        && !(is_number || text == TODO || RESERVED.contains(&text.to_ascii_lowercase().as_str()))
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// So that a comment cannot end early and leave its rest to be read as YAML.
pub fn one_line(text: &str) -> String {
    text.replace(is_unprintable, " ").trim_end().to_owned()
}
