//! The types that a setting can have, and their values.

use itertools::Itertools;

use super::{Remote, is_remote, successors};
use crate::base::{MIB, as_number, parse_size};

/// It is displayed as llama-server reads it.
#[derive(Clone, Debug, PartialEq, derive_more::Display, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Int(i64),
    #[serde(serialize_with = "as_number")]
    Float(f64),
    Text(String),
    #[display("{}", _0.iter().join(","))]
    List(Vec<Value>),
}

/// What a path is for, which decides how it is found and how it reaches the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    /// Weights on the host. A relative path starts at the host's `model_dir`. It may be a `Remote` instead.
    Gguf,
    /// The same, written `FILE:SCALE`.
    ScaledGguf,
    /// A small text file, shipped with the deployment when its path is relative.
    Shipped,
    /// A file on the host whose content never leaves it.
    Secret,
    /// Any other file on the host that the server reads.
    Input,
    /// A folder on the host that the server writes to.
    Output,
}

impl FileRole {
    /// A value's path, and its `:SCALE` if this role has one.
    pub fn split_scale(self, value: &str) -> (&str, &str) {
        value.split_at(value.rfind(':').filter(|_| self == FileRole::ScaledGguf).unwrap_or(value.len()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Switch,
    Int(i64, i64),
    /// A token count with this minimum. A profile may write `32k`.
    Tokens(i64),
    /// Mebibytes with this minimum. A profile may write a size.
    Mib(i64),
    Float(f64, f64),
    /// A layer count, or `all`.
    Layers,
    Choice(&'static [&'static str]),
    /// Any name, since forks add their own.
    CacheType,
    Text,
    /// Text, which a profile may write as a list.
    Addresses,
    Json,
    File(FileRole),
    /// One flag, its items joined by commas.
    Joined(&'static Kind),
    /// The flag once for each item.
    Repeated(&'static Kind),
}

/// llama-server reads every integer as a C `int`.
pub const INT_MAX: i64 = i32::MAX as i64;

impl Kind {
    /// The type of each item, if this is a list.
    pub fn item(self) -> Option<Kind> {
        if let Kind::Joined(item) | Kind::Repeated(item) = self { Some(*item) } else { None }
    }

    pub fn file_role(self) -> Option<FileRole> {
        if let Kind::File(role) = self.item().unwrap_or(self) { Some(role) } else { None }
    }

    /// Reads a value as a person writes it. The error completes "`KEY` ...".
    pub fn parse(self, text: &str) -> Result<Value, String> {
        if text.contains('\0') {
            return Err("holds a NUL character, which no command line can carry".into());
        }
        let word = text.trim();
        match self {
            Kind::Switch => parse_bool(word).map(Value::Bool).ok_or_else(|| self.mismatch(word)),
            Kind::Int(min, max) => self.int_within(word, word.parse().ok(), min, max),
            Kind::Tokens(min) => self.int_within(word, parse_tokens(word), min, INT_MAX),
            Kind::Mib(min) => {
                let sized = || parse_size(word).ok().map(|bytes| bytes.div_ceil(MIB) as i64);
                self.int_within(word, word.parse().ok().or_else(sized), min, INT_MAX)
            }
            Kind::Float(min, max) => match word.parse::<f64>() {
                Ok(number) if number.is_finite() && (min..=max).contains(&number) => Ok(Value::Float(number)),
                _ => Err(self.mismatch(word)),
            },
            Kind::Layers => match word.to_ascii_lowercase().as_str() {
                // With `--fit off`, llama-server reads all of these as every layer.
                "all" | "auto" | "-1" | "-2" => Ok(Value::text("all")),
                _ => self.int_within(word, word.parse().ok(), 0, INT_MAX),
            },
            Kind::Choice(choices) => parse_choice(word, choices).map(Value::text).ok_or_else(|| self.mismatch(word)),
            Kind::CacheType if is_name(word) => Ok(Value::Text(word.to_ascii_lowercase())),
            Kind::CacheType => Err(self.mismatch(word)),
            Kind::Json => match serde_json::from_str::<serde_json::Value>(text) {
                Ok(_) => Ok(Value::text(text)),
                Err(error) => Err(format!("is not valid JSON: {error}")),
            },
            Kind::File(_) if word.is_empty() => Err("is empty, and must name a file".into()),
            Kind::File(FileRole::ScaledGguf) if !has_scale(word) => Err(self.mismatch(word)),
            Kind::File(FileRole::Gguf) if is_remote(word) => Remote::parse(word).map(|_| Value::text(word)),
            Kind::Text | Kind::Addresses | Kind::File(_) => Ok(Value::text(text)),
            Kind::Joined(item) | Kind::Repeated(item) => {
                // `--tensor-split 3/1` is as good as `3,1`.
                let is_separator = |c| c == ',' || (c == '/' && matches!(item, Kind::Float(..)));
                text.split(is_separator).map(|part| item.parse(part)).collect::<Result<_, _>>().map(Value::List)
            }
        }
    }

    /// Reads a value as llama-server does, which knows no suffixes and minds letter case.
    pub fn parse_argument(self, text: &str) -> Result<Value, String> {
        let value = self.parse(text)?;
        if matches!(self, Kind::Tokens(_) | Kind::Mib(_)) && text.trim().parse::<i64>().is_err() {
            return Err(format!(
                "must be plain digits: llama-server stops reading `{text}` at its unit; write {value}"
            ));
        }
        let is_exact = match self.item().unwrap_or(self) {
            Kind::Choice(choices) if choices.contains(&"on") => text == "auto" || parse_server_bool(text).is_some(),
            Kind::Choice(_) | Kind::CacheType => text == value.to_string(),
            Kind::Layers => !text.contains(|c: char| c.is_ascii_uppercase()),
            _ => true,
        };
        if is_exact { Ok(value) } else { Err(format!("must be spelled `{value}` for llama-server, not `{text}`")) }
    }

    /// The values that are allowed, in words.
    pub fn describe(self) -> String {
        match self {
            Kind::Switch => "true or false".into(),
            Kind::Int(min, INT_MAX) => format!("a whole number, {min} or more"),
            Kind::Int(min, max) => format!("a whole number from {min} to {max}"),
            Kind::Tokens(min) => format!("a token count such as 4096 or 32k, {min} or more"),
            Kind::Mib(min) => format!("a number of MiB or a size, {min} or more"),
            Kind::Float(f64::MIN, f64::MAX) => "a number".into(),
            Kind::Float(min, f64::MAX) => format!("a number, {min} or more"),
            Kind::Float(min, max) => format!("a number from {min} to {max}"),
            Kind::Layers => "a number of layers or all".into(),
            Kind::Choice(choices) => format!("one of {}", choices.join(", ")),
            Kind::CacheType => "a cache type such as f16 or q8_0".into(),
            Kind::Text => "text".into(),
            Kind::Addresses => "an address, or a list of them".into(),
            Kind::Json => "JSON".into(),
            Kind::File(FileRole::ScaledGguf) => "FILE:SCALE".into(),
            Kind::File(_) => "a path".into(),
            Kind::Joined(item) | Kind::Repeated(item) => format!("a list, each {}", item.describe()),
        }
    }

    fn int_within(self, word: &str, number: Option<i64>, min: i64, max: i64) -> Result<Value, String> {
        match number {
            Some(number) if (min..=max).contains(&number) => Ok(Value::Int(number)),
            Some(number) if number > max => Err(format!("must be at most {max}, not `{word}`")),
            _ => Err(self.mismatch(word)),
        }
    }

    fn mismatch(self, word: &str) -> String {
        if let Kind::Choice(choices) = self
            && let Some(new) = successors::of_word(word).filter(|new| choices.contains(new))
        {
            return format!("must be `{new}`, which is what llama.cpp now calls `{word}`");
        }
        let is_number = matches!(self, Kind::Int(..) | Kind::Tokens(_) | Kind::Mib(_) | Kind::Float(..));
        let has_comma = is_number && word.contains(',') && word.replace(',', "").parse::<f64>().is_ok();
        let cause = if has_comma { " (a comma is ambiguous: write a decimal point, and no separators)" } else { "" };
        format!("must be {}, not `{word}`{cause}", self.describe())
    }
}

pub fn parse_bool(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" | "enabled" => Some(true),
        "false" | "off" | "no" | "0" | "disabled" => Some(false),
        _ => None,
    }
}

/// See `is_truthy` and `is_falsey` in `common/arg.cpp`.
pub(super) fn parse_server_bool(word: &str) -> Option<bool> {
    parse_bool(word).filter(|_| !["yes", "no"].contains(&word) && !word.contains(|c: char| c.is_ascii_uppercase()))
}

fn parse_tokens(word: &str) -> Option<i64> {
    let digits = word.replace('_', "");
    match digits.strip_suffix(['k', 'K']) {
        Some(thousands) => thousands.trim_end().parse::<i64>().ok()?.checked_mul(1024),
        None => digits.parse().ok(),
    }
}

fn parse_choice(word: &str, choices: &[&'static str]) -> Option<&'static str> {
    let find = |word: &str| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(word));
    find(&word.replace('_', "-")).or_else(|| find(if parse_bool(word)? { "on" } else { "off" }))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn has_scale(word: &str) -> bool {
    word.rsplit_once(':').is_some_and(|(file, scale)| !file.is_empty() && scale.parse::<f64>().is_ok())
}

impl Value {
    pub fn text(text: impl Into<String>) -> Value {
        Value::Text(text.into())
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Value::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Value::Float(value) = self { Some(*value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(value) = self { Some(value) } else { None }
    }

    /// The same list, or the same single value, with each item changed.
    pub fn map_items<E>(&self, mut change: impl FnMut(&Value) -> Result<Value, E>) -> Result<Value, E> {
        let Value::List(items) = self else { return change(self) };
        items.iter().map(change).try_collect().map(Value::List)
    }

    /// A list's items, or a single value as a list of one.
    pub fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { std::slice::from_ref(self) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_may_write_what_llama_server_would_misread() {
        assert_eq!(Kind::Tokens(1).parse("32k"), Ok(Value::Int(32768)));
        assert_eq!(Kind::Mib(-1).parse("2GiB"), Ok(Value::Int(2048)));
        assert!(Kind::Tokens(1).parse_argument("32k").unwrap_err().ends_with("write 32768"));
    }

    #[test]
    fn spellings_of_one_value_agree() {
        for word in ["on", "ON", "true", "Yes", "1"] {
            assert_eq!(Kind::Choice(&["on", "off", "auto"]).parse(word), Ok(Value::text("on")));
        }
        assert_eq!(Kind::CacheType.parse("Q8_0"), Ok(Value::text("q8_0")));
        let shares = Kind::Joined(&Kind::Float(0.0, f64::MAX));
        assert_eq!(shares.parse("3/1"), shares.parse("3, 1"));
    }

    #[test]
    fn numbers_outside_their_range_are_refused() {
        assert!(Kind::Float(0.0, 1.0).parse("0,95").unwrap_err().contains("comma"));
        assert!(Kind::Float(0.0, f64::MAX).parse("NaN").is_err());
        assert_eq!(Kind::Int(1, 256).parse("257"), Err("must be at most 256, not `257`".into()));
        assert!(Kind::Tokens(1).parse("9999999999999999k").is_err());
    }
}
