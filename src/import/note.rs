//! What an import has to tell its user.

use serde::Serialize;

use super::word::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A value that the profile has as `TODO`.
    #[serde(rename = "gap")]
    Todo,
    /// The profile may not do what the original did, and a person must decide.
    Review,
    /// Something in the original that the profile does not have.
    Dropped,
    /// Something in the profile that the original did not say in so many words.
    Assumed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Note {
    pub place: Place,
    pub kind: Kind,
    pub message: String,
}

impl Note {
    pub fn new(kind: Kind, place: &Place, message: impl AsRef<str>) -> Note {
        let message = super::secrets::starred(&super::unknown::shown(message.as_ref()));
        Note { place: place.clone(), kind, message: message.split_whitespace().collect::<Vec<_>>().join(" ") }
    }
}

/// Why a file cannot be read at all.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Error {
    pub place: String,
    pub message: String,
}

impl Error {
    pub fn new(place: &Place, message: impl Into<String>) -> Error {
        Error { place: place.to_string(), message: message.into() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
