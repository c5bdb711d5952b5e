//! Text files as people save them, and small helpers for messages.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a text file of at most `max_bytes`, whatever its byte-order mark and line endings.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    decode(&read_bytes(path, max_bytes)?).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

pub fn read_bytes(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        let cause = format!("it is larger than the limit of {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// Decodes UTF-8 or UTF-16, without the byte-order mark and with `\n` ending each line.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => decode_utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => decode_utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let before = &bytes[..error.utf8_error().valid_up_to()];
            let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
            format!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() })
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    let text = String::from_utf16(&units).ok().filter(|_| odd.is_empty());
    text.ok_or_else(|| "it is not whole UTF-16; save the file as UTF-8".into())
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).clamp(1, 4);
    let near = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(word.len()) <= allowed);
    let ranked = near.map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate));
    ranked.filter(|(distance, _)| *distance <= allowed).min_by_key(|(distance, _)| *distance).map(|(_, best)| best)
}

/// "did you mean ...?" if one of the names is close, and otherwise the names themselves.
pub fn suggest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let names: Vec<&str> = names.into_iter().collect();
    match closest(word, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if names.is_empty() => "there are none to choose from".into(),
        None if names.len() > SHOWN => format!("choose from {}, ...", names[..SHOWN].join(", ")),
        None => format!("choose from {}", names.join(", ")),
    }
}

/// `1 error`, `2 errors`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Escapes control characters, so that text from a file or a host cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let shown =
        |c: char| if c.is_control() && c != '\n' && c != '\t' { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings_and_line_endings_read_alike() {
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let saved = [
            "\u{feff}a: é\r\nb: 2\r".as_bytes().to_vec(),
            utf16("\u{feff}a: é\r\nb: 2\r\n", u16::to_le_bytes),
            utf16("\u{feff}a: é\nb: 2\n", u16::to_be_bytes),
            utf16("a: é\nb: 2\n", u16::to_le_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes).unwrap(), "a: é\nb: 2\n");
        }
    }

    #[test]
    fn another_encoding_is_reported_with_its_line() {
        assert!(decode(b"a: 1\nb: caf\xe9\n").unwrap_err().starts_with("line 2 "));
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("ctx_sise", ["ctx_size", "port"]), Some("ctx_size"));
        assert_eq!(closest("banana", ["ctx_size", "port"]), None);
    }
}
