//! Sizes as operators write and read them. Every unit is binary, as on a card's box.

use serde::{Serialize, Serializer};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Far above any machine, and low enough that sums of sizes cannot overflow.
const LARGEST: f64 = (1u64 << 50) as f64;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    #[error("`{0}` has no unit; write `{0}GiB` or `{0}MiB`")]
    NoUnit(String),
    #[error("`{0}` has a comma; write a decimal point, and no separators")]
    Comma(String),
    #[error("`{0}` is not a size; write it like `24GiB` or `768MiB`")]
    Malformed(String),
}

/// Reads `24GiB`, `2.2 G` or `768MB` as bytes. Only zero may go without a unit.
pub fn parse_size(text: &str) -> Result<u64, SizeError> {
    let text = text.trim();
    if text.contains(',') {
        return Err(SizeError::Comma(text.to_owned()));
    }
    let malformed = || SizeError::Malformed(text.to_owned());
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number: f64 = number.parse().map_err(|_| malformed())?;
    let unit = match unit.trim().to_ascii_lowercase().as_str() {
        "" if number == 0.0 => 0,
        "" => return Err(SizeError::NoUnit(text.to_owned())),
        "m" | "mb" | "mib" => MIB,
        "g" | "gb" | "gib" => GIB,
        "t" | "tb" | "tib" => GIB << 10,
        _ => return Err(malformed()),
    };
    let bytes = number * unit as f64;
    if bytes > LARGEST { Err(malformed()) } else { Ok(bytes.round() as u64) }
}

pub fn to_mib(bytes: u64) -> f64 {
    bytes as f64 / MIB as f64
}

/// Bytes, which serialize as MiB to a hundredth, as llama-server logs sizes.
#[derive(Clone, Copy, derive_more::From)]
#[from(i128, u64)]
pub struct Mib(pub i128);

impl Serialize for Mib {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        as_number(&((self.0 as f64 * 100.0 / MIB as f64).round() / 100.0), serializer)
    }
}

/// The same, for `serialize_with`.
pub fn as_mib<S: Serializer>(bytes: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    Mib::from(*bytes).serialize(serializer)
}

/// A whole number is written without `.0`.
pub fn as_number<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.fract() == 0.0 { serializer.serialize_i64(*number as i64) } else { serializer.serialize_f64(*number) }
}

/// `768 MiB` or `22.4 GiB`, for sentences.
pub fn show_size(bytes: u64) -> String {
    if bytes < 10 * GIB { format!("{:.0} MiB", to_mib(bytes)) } else { format!("{:.1} GiB", bytes as f64 / GIB as f64) }
}

/// The same for a figure in MiB, with a bare `0` for none.
pub fn show_mib(mib: u64) -> String {
    if mib == 0 { "0".into() } else { show_size(mib.saturating_mul(MIB)) }
}

/// `1221` or `48.7`: about as many digits as a measurement is good for.
pub fn show_speed(tokens_per_second: f64) -> String {
    format!("{tokens_per_second:.*}", speed_decimals(tokens_per_second))
}

pub fn speed_decimals(tokens_per_second: f64) -> usize {
    [100.0, 1.0].into_iter().filter(|&limit| tokens_per_second < limit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_is_binary() {
        for text in ["24GiB", "24G", "24 GB", "24gb", "24576MiB", "24576M", "24576MB"] {
            assert_eq!(parse_size(text), Ok(24 * GIB), "{text}");
        }
        assert_eq!(parse_size("0.5GiB"), Ok(512 * MIB));
        assert_eq!(parse_size("0"), Ok(0));
    }

    #[test]
    fn ambiguous_sizes_name_their_cause() {
        assert_eq!(parse_size("24"), Err(SizeError::NoUnit("24".into())));
        assert_eq!(parse_size("2,2GiB"), Err(SizeError::Comma("2,2GiB".into())));
        for text in ["", "GiB", "-1GiB", "1e3GiB", "99999999999TiB", "3 cards"] {
            assert_eq!(parse_size(text), Err(SizeError::Malformed(text.into())));
        }
    }
}
