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

/// The same for what is shown or exported, where hiding too much costs little: a slip or a looser name counts too.
pub fn may_name_secret(name: &str) -> bool {
    const LONG_NAMES: [&str; 6] = ["apikey", "hftoken", "password", "passwd", "passphrase", "credential"];
    const LAST_WORDS: [&str; 7] = ["key", "keys", "pass", "pw", "auth", "authorization", "bearer"];
    let name = name.to_ascii_lowercase();
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| letters.ends_with(ending));
    if name.starts_with("tokenizer.") || ends_with_any(&["file", "path", "dir"]) {
        return false;
    }
    let is_slip_for = |meant: &str| {
        let ending = |length: usize| &letters[letters.len().saturating_sub(length)..];
        (meant.len() - 1..=meant.len() + 1).any(|length| strsim::osa_distance(ending(length), meant) <= 1)
    };
    let last_word = name.rsplit(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty());
    is_secret_name(&name)
        || ends_with_any(&["token", "secret", "secrets", "secretkey", "accesskey", "privatekey"])
        || last_word.is_some_and(|word| LAST_WORDS.contains(&word))
        || LONG_NAMES.iter().any(|meant| letters.contains(meant) || is_slip_for(meant))
}

/// The first name in some text that may be a secret's, with what parts it from its value. Nothing tells where that
/// value ends, so all the rest is taken for it.
pub fn first_label(text: &str) -> Option<Range<usize>> {
    let mut start = 0;
    for name in text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)) {
        let after = &text[start + name.len()..];
        let gap = after.len() - after.trim_start_matches(['"', '\'']).len();
        let spaces = after[gap..].len() - after[gap..].trim_start().len();
        let sign = usize::from(after[gap + spaces..].starts_with([':', '=']));
        if (sign > 0 || (name.starts_with('-') && spaces > 0)) && may_name_secret(name) {
            return Some(start..start + name.len() + gap + if sign > 0 { spaces + sign } else { 1 });
        }
        start += name.len() + after.chars().next().map_or(0, char::len_utf8);
    }
    None
}

/// Where the well-known kinds of token, and the passwords in URLs, are.
pub fn places_by_look(text: &str) -> impl Iterator<Item = Range<usize>> {
    words(text).filter(|word| is_token(&text[word.clone()])).chain(url_passwords(text))
}

/// A message without what gives itself away as a secret, or follows a secret's name in a URL.
pub fn hide_by_look(text: &str) -> String {
    let mut places = Vec::from_iter(places_by_look(text));
    for (start, _) in text.match_indices("://") {
        let url = text[start..].split(|c: char| c == '`' || c.is_whitespace()).next().unwrap_or_default();
        let query = url.find('?').unwrap_or(url.len());
        places.extend(first_label(&url[query..]).map(|label| start + query + label.end..start + url.len()));
    }
    starred(text, places)
}

/// The text with a star for each byte in these places, but for the ends of lines, so that other places still hold.
pub fn starred(text: &str, places: impl IntoIterator<Item = Range<usize>>) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for place in places {
        let place = text.floor_char_boundary(place.start)..text.ceil_char_boundary(place.end);
        bytes[place].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Whether text holds a well-known kind of token, or a password in a URL.
pub fn looks_secret(text: &str) -> bool {
    places_by_look(text).next().is_some()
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
        let url = text[start..].split(char::is_whitespace).next()?;
        let authority = url.split('/').next()?;
        let colon = authority.find(':').filter(|_| !authority.starts_with('['))?;
        // People leave a `/` in a password as it is, and then what follows the colon is no port.
        let is_port = authority[colon + 1..].starts_with(|c: char| c.is_ascii_digit())
            && !authority[colon + 1..].contains(|c: char| c.is_ascii_alphabetic());
        let has_login = authority[..colon].contains('@');
        let end = if is_port || has_login { authority } else { url }.rfind('@').filter(|&end| end > colon)?;
        Some(start + colon + 1..start + end)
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
