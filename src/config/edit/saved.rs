//! How a file was saved, so that it is saved the same way again.

use crate::base::text;

const MARK: char = '\u{feff}';

type WriteUnit = fn(u16) -> [u8; 2];

pub struct Saved {
    /// How each UTF-16 unit is written, unless the file is UTF-8.
    unit: Option<WriteUnit>,
    marks: String,
}

impl Saved {
    /// The text keeps its line endings, and loses its byte-order mark.
    pub fn decode(bytes: &[u8]) -> Result<(Saved, String), String> {
        let as_read = text::decode(bytes)?;
        let (pairs, _) = bytes.as_chunks();
        let utf16 =
            |read: fn([u8; 2]) -> u16| String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(read))).ok();
        let readings: [(_, Option<WriteUnit>); 3] = [
            (String::from_utf8(bytes.to_vec()).ok(), None),
            (utf16(u16::from_le_bytes), Some(u16::to_le_bytes)),
            (utf16(u16::from_be_bytes), Some(u16::to_be_bytes)),
        ];
        let agreeing = readings.into_iter().find_map(|(whole, unit)| {
            let whole = whole?;
            let (marks, text) = whole.split_at(whole.len() - whole.trim_start_matches(MARK).len());
            let agrees = text.replace("\r\n", "\n").replace('\r', "\n") == as_read;
            agrees.then(|| (Saved { unit, marks: marks.into() }, text.to_owned()))
        });
        agreeing.ok_or("its encoding cannot be kept; save it as UTF-8".into())
    }

    pub fn encode(&self, text: &str) -> Vec<u8> {
        let whole = format!("{}{text}", self.marks);
        self.unit.map_or_else(|| whole.as_bytes().to_vec(), |unit| whole.encode_utf16().flat_map(unit).collect())
    }
}
