//! Tells a secret by its name or its look, and keeps secrets out of reports.
//!
//! This reads raw text, because a file that does not parse is shown too.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Finding;
use crate::config::{Source, Span, is_host_path};

const NAME_ENDINGS: [&str; 7] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "API_KEY", "API_KEYS", "ACCESS_KEY"];
/// A shorter value would also be found inside a message's own words.
const SHORTEST_SOUGHT: usize = 4;

/// These are secrets whatever they hold. Under another name, a short value or a path is more likely a setting.
const ALWAYS: [&str; 2] = ["LLAMA_API_KEY", "HF_TOKEN"];
const SHORTEST_SECRET: usize = 8;

/// Whether a variable or a flag with this value is a secret.
pub fn is_secret(name: &str, text: &str) -> bool {
    let is_by_name = match ALWAYS.contains(&name) {
        true => !text.is_empty(),
        false => is_secret_name(name) && text.len() >= SHORTEST_SECRET && !is_host_path(text),
    };
    is_by_name || looks_secret(text)
}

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

/// Points each finding at a copy of its file with the secrets starred out, and takes them out of its words.
pub fn conceal(findings: &mut [Finding]) {
    let mut files: HashMap<*const Source, Concealed> = HashMap::new();
    for Finding { span, related, message, help, .. } in findings {
        for span in std::iter::once(span).chain(related.iter_mut().map(|(span, _)| span)) {
            let file = files.entry(Arc::as_ptr(&span.source)).or_insert_with(|| Concealed::new(&span.source));
            for secret in file.secrets() {
                (*message, *help) = (message.replace(secret, "***"), help.replace(secret, "***"));
            }
            *span = Span::new(&file.starred, span.bytes.clone());
        }
    }
}

struct Concealed {
    original: Arc<Source>,
    /// Of the same length, so that spans still hold.
    starred: Arc<Source>,
    places: Vec<Range<usize>>,
}

impl Concealed {
    fn new(source: &Arc<Source>) -> Concealed {
        let text = source.text.as_str();
        let at_word = |word: Range<usize>| match &text[word.clone()] {
            token if is_token(token) => Some(word),
            name if is_secret_name(name) => value_after(text, word),
            _ => None,
        };
        let places: Vec<_> = words(text).filter_map(at_word).chain(url_passwords(text)).collect();
        let mut bytes = text.as_bytes().to_vec();
        places.iter().for_each(|place| bytes[place.clone()].fill(b'*'));
        let starred = Source::new(&source.name, String::from_utf8_lossy(&bytes));
        Concealed { original: source.clone(), starred, places }
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.places
            .iter()
            .filter(|place| place.len() >= SHORTEST_SOUGHT)
            .map(|place| &self.original.text[place.clone()])
    }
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
    let gap = &after[..after.len() - value.len()];
    if !(is_flag || gap.contains([':', '='])) || value.starts_with('{') || value.starts_with("file:") {
        return None;
    }
    let line = value.lines().next()?;
    let ends: &[&str] = match gap.chars().last()? {
        '"' => &["\""],
        '\'' => &["'"],
        _ if is_flag => &[" ", ", ", "]", "\"", "'"],
        _ => &[", ", "]", "}", " #"],
    };
    let length = ends.iter().filter_map(|end| line.find(end)).min().unwrap_or(line.len());
    let start = name.end + gap.len();
    Some(start..start + length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starred(text: &str) -> String {
        Concealed::new(&Source::new("f", text)).starred.text.clone()
    }

    #[test]
    fn a_secret_is_starred_out_however_it_is_written() {
        for text in [
            "env: {HF_TOKEN: s3cret, A: 1}",
            "LLAMA_API_KEY: \"s3cret\"",
            "api-key: >\n  s3cret\n",
            "extra_args: [--api-key, s3cret, -c]",
            "extra_args:\n  - --api-key\n  - 's3cret'\n",
            "extra_args: --api-key=s3cret -c 8",
            "extra_args: '-hft s3cret'",
            "HTTPS_PROXY: http://op:s3cret@proxy:3128/",
        ] {
            assert_eq!(starred(text), text.replace("s3cret", "******"));
        }
    }

    #[test]
    fn the_name_of_a_file_is_not_a_secret() {
        let text = "api_key_file: /etc/k\nimage_max_tokens: 9\nenv: {HF_TOKEN: {file: /t}}\nssh: ssh://op@den:22\n";
        assert_eq!(starred(text), text);
    }
}
