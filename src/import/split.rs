//! Splits a line into arguments where there is no shell: quotes count, and nothing is expanded.

use super::{InputError, Result, Word};

#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    /// As Compose and llama-swap read a command.
    Posix,
    /// C's, in any quotes. See "Quoting" in systemd.syntax(7).
    Systemd,
}

pub fn split(line: &Word, escapes: Escapes) -> Result<Vec<Word>> {
    let (mut words, mut open, mut quote) = (Vec::new(), None::<Word>, None::<(char, usize)>);
    let mut characters = line.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        let inside = quote.map(|(mark, _)| mark);
        let is_escaped = |next: char| match inside {
            _ if escapes == Escapes::Systemd => true,
            Some(mark) => mark == '"' && "\"\\\n".contains(next),
            None => true,
        };
        let range = if c == '\\'
            && let Some((_, next)) = characters.next_if(|(_, next)| is_escaped(*next))
        {
            if next == '\n' {
                continue;
            }
            at + usize::from(escapes == Escapes::Posix)..at + 1 + next.len_utf8()
        } else if inside == Some(c) || (inside.is_none() && "'\"".contains(c)) {
            quote = inside.is_none().then_some((c, at));
            at..at
        } else if inside.is_none() && (c.is_ascii_whitespace() || c == '\u{a0}') {
            words.extend(open.take());
            continue;
        } else {
            at..at + c.len_utf8()
        };
        open.get_or_insert_default().push(&line.slice(range));
    }
    if let Some((mark, at)) = quote {
        return Err(InputError::new(&line.slice(at..at).place(), format!("this `{mark}` is never closed")));
    }
    let decoded = |word: Word| {
        if escapes == Escapes::Systemd && word.contains('\\') { word.with_text(unescape(&word)) } else { word }
    };
    Ok(words.into_iter().chain(open).map(decoded).collect())
}

/// C's escapes, as in `$'...'` and in systemd's words. One that is not known is left as it is.
pub fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let coded = after.strip_prefix('x').and_then(|digits| u8::from_str_radix(digits.get(..2)?, 16).ok());
        let (byte, length) = match (coded.filter(|byte| *byte != 0), after.bytes().next()) {
            (Some(byte), _) => (byte, 3),
            (_, Some(b'n')) => (b'\n', 1),
            (_, Some(b't')) => (b'\t', 1),
            (_, Some(b'r')) => (b'\r', 1),
            (_, Some(b's')) => (b' ', 1),
            (_, Some(same @ (b'\\' | b'\'' | b'"'))) => (same, 1),
            _ => (b'\\', 0),
        };
        bytes.push(byte);
        rest = &after[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned() + rest
}

/// Where a comment starts on a line, outside quotes. `marks` are the characters that start one.
pub fn comment_start(line: &str, marks: &str) -> Option<usize> {
    let (mut quote, mut previous) = (None, ' ');
    for (at, c) in line.char_indices() {
        match quote {
            _ if previous == '\\' => {}
            Some(open) if open == c => quote = None,
            None if "'\"".contains(c) && line[at + 1..].contains(c) => quote = Some(c),
            None if marks.contains(c) && (previous.is_whitespace() || previous == '`') => return Some(at),
            _ => {}
        }
        previous = if previous == '\\' { '-' } else { c };
    }
    None
}

/// The line without its comment and the spaces around it.
pub fn before_comment<'a>(line: &'a str, marks: &str) -> &'a str {
    line[..comment_start(line, marks).unwrap_or(line.len())].trim()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::word::InputPlace;

    fn words(line: &str, escapes: Escapes) -> Vec<String> {
        split(&Word::new(line, &InputPlace::whole("f")), escapes).unwrap().iter().map(|word| word.to_string()).collect()
    }

    #[test]
    fn each_dialect_has_its_own_escapes() {
        assert_eq!(words(r#"a\ b '\.' "\.\"" '' \."#, Escapes::Posix), ["a b", r"\.", r#"\.""#, "", "."]);
        assert_eq!(words(r#"'a\'b' "\x0a\\n" \. x="y z""#, Escapes::Systemd), ["a'b", "\n\\n", r"\.", "x=y z"]);
    }

    #[test]
    fn a_mark_in_quotes_or_in_a_word_starts_no_comment() {
        assert_eq!(before_comment(r#"A="a # b" c#d  # why"#, "#"), r#"A="a # b" c#d"#);
        assert_eq!(before_comment("A=bob's ; why", "#;"), "A=bob's");
    }
}
