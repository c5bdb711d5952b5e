//! One value of a header's metadata.

use serde::{Deserialize, Serialize};

/// Flags in a list are 0 and 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Metadata {
    Flag(bool),
    Integer(i64),
    Real(f32),
    Text(String),
    List(Vec<i64>),
}

impl Metadata {
    pub fn integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(number) => Some(number),
            Self::Flag(flag) => Some(flag.into()),
            _ => None,
        }
    }

    /// A count that is either the same in every layer or listed for each.
    pub fn in_layer(&self, layer: usize) -> Option<u64> {
        match self {
            Self::List(values) => (*values.get(layer)?).try_into().ok(),
            _ => self.integer()?.try_into().ok(),
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}
