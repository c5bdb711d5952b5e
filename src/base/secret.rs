//! Tells a secret by its name or its look, in raw text.

use std::ops::Range;

const NAME_ENDINGS: [&str; 7] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "API_KEY", "API_KEYS", "ACCESS_KEY"];

/// Whether a variable, key or flag of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase().replace('-', "_");
    let has_ending =
        |ending: &&str| name.strip_suffix(ending).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'));
    name == "_HFT" || NAME_ENDINGS.iter().any(has_ending)
}

/// Whether text holds a well-known kind of token, or a password in a URL.
pub fn looks_secret(text: &str) -> bool {
    words(text).any(|word| is_token(&text[word])) || url_passwords(text).next().is_some()
}

/// Where the secrets in some text are. `is_name` tells the names that one follows.
pub fn places(text: &str, is_name: fn(&str) -> bool) -> Vec<Range<usize>> {
    let at_word = |word: Range<usize>| match &text[word.clone()] {
        token if is_token(token) => Some(word),
        name if is_name(name) => value_after(text, word),
        _ => None,
    };
    words(text).filter_map(at_word).chain(url_passwords(text)).collect()
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte)).filter_map(move |word| {
        let place = start..start + word.len();
        start = place.end + 1;
        (!word.is_empty()).then_some(place)
    })
}

fn is_token(word: &str) -> bool {
    let is_random = word.len() >= 24 && word.contains(|c: char| c.is_ascii_uppercase());
    is_random && ["hf_", "sk-", "ghp_"].iter().any(|prefix| word.starts_with(prefix))
}

fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(scheme_end, separator)| {
        let start = scheme_end + separator.len();
        let authority = text[start..].split(|c: char| c == '/' || c.is_whitespace()).next()?;
        let credentials = authority.rsplit_once('@')?.0;
        Some(start + credentials.find(':')? + 1..start + credentials.len())
    })
}

/// The value of `NAME: value`, `NAME=value` or a flag, on the same line or the next.
fn value_after(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    const LONGEST: usize = 4096;
    let is_flag = text[name.clone()].starts_with('-');
    let after = &text[name.end..text.floor_char_boundary(name.end + LONGEST)];
    let mut value = after.trim_start_matches(|c: char| c.is_whitespace() || ":=,\"'[|>".contains(c));
    while let Some(item) = value.strip_prefix('-').filter(|item| item.starts_with(char::is_whitespace)) {
        value = item.trim_start_matches(|c: char| c.is_whitespace() || "\"'".contains(c));
    }
    let between = &after[..after.len() - value.len()];
    if !(is_flag || between.contains([':', '='])) || value.starts_with('{') || value.starts_with("file:") {
        return None;
    }
    let line = value.lines().next()?;
    let ends: &[&str] = match between.chars().last()? {
        '"' => &["\""],
        '\'' => &["'"],
        _ if is_flag => &[" ", ", ", "]", "\"", "'"],
        _ => &[", ", "]", "}", " #"],
    };
    let length = ends.iter().filter_map(|end| line.find(end)).min().unwrap_or(line.len());
    let start = name.end + between.len();
    Some(start..start + length)
}
