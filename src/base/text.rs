//! Text files as people save them, and small helpers for messages.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Reads a text file of at most `max_bytes`, whatever its byte-order mark and line endings.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    read_from(super::files::open_regular(path)?, max_bytes)
}

/// The same for an input that is named on the command line, and so may be a pipe.
pub fn read_argument(path: &Path, max_bytes: u64) -> io::Result<String> {
    read_from(File::open(path)?, max_bytes)
}

fn read_from(file: File, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        let cause = format!("it is larger than the limit of {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    decode(&bytes).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

/// Decodes UTF-8 or UTF-16, without the byte-order mark and with `\n` ending each line.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (_, text) = SavedAs::decode(bytes)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// What ends the lines of a text that is as it was saved.
pub fn line_ending(text: &str) -> &'static str {
    ["\r\n", "\r"].into_iter().find(|ending| text.contains(ending)).unwrap_or("\n")
}

/// How a file was saved, so that it is saved the same way again.
pub struct SavedAs {
    encoding: &'static Encoding,
    byte_order_marks: String,
}

impl SavedAs {
    /// The text keeps its line endings, and loses its byte-order mark.
    pub fn decode(bytes: &[u8]) -> Result<(SavedAs, String), String> {
        let encoding = match bytes {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => UTF_16LE,
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => UTF_16BE,
            _ => UTF_8,
        };
        let Some(whole) = encoding.decode_without_bom_handling_and_without_replacement(bytes) else {
            if encoding != UTF_8 {
                return Err("it is not whole UTF-16; save the file as UTF-8".into());
            }
            let line = bytes[..Encoding::utf8_valid_up_to(bytes)].split(|&byte| byte == b'\n').count();
            return Err(format!("line {line} is not UTF-8; save the file as UTF-8"));
        };
        let text = whole.trim_start_matches('\u{feff}');
        Ok((SavedAs { encoding, byte_order_marks: whole[..whole.len() - text.len()].into() }, text.into()))
    }

    /// `encoding_rs` reads UTF-16, but does not write it.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let whole = format!("{}{text}", self.byte_order_marks);
        if self.encoding == UTF_8 {
            return whole.into_bytes();
        }
        let bytes_of = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        whole.encode_utf16().flat_map(bytes_of).collect()
    }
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
    fn encodings_and_line_endings_read_alike_and_are_saved_as_they_were() {
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let saved = [
            "\u{feff}a: é\r\nb: 2\r".as_bytes().to_vec(),
            utf16("\u{feff}a: é\r\nb: 2\r\n", u16::to_le_bytes),
            utf16("\u{feff}a: é\nb: 2\n", u16::to_be_bytes),
            utf16("a: é\nb: 2\n", u16::to_le_bytes),
            utf16("a: é\nb: 2\n", u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes).unwrap(), "a: é\nb: 2\n");
            let (saved_as, text) = SavedAs::decode(&bytes).unwrap();
            assert_eq!(saved_as.encode(&text), bytes);
        }
    }

    #[test]
    fn another_encoding_is_reported_with_its_line() {
        assert!(decode(b"a: 1\nb: caf\xe9\n").unwrap_err().starts_with("line 2 "));
        assert!(decode(b"\xff\xfea\0b").unwrap_err().contains("not whole UTF-16"));
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("ctx_sise", ["ctx_size", "port"]), Some("ctx_size"));
        assert_eq!(closest("banana", ["ctx_size", "port"]), None);
    }
}
