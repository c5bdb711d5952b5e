//! What an import has to tell its user.

use serde::Serialize;

pub use self::NoteKind::{Assumed, Dropped, Review, Todo};
use super::InputPlace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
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
pub struct ImportNote {
    pub place: InputPlace,
    pub kind: NoteKind,
    pub message: String,
}

impl ImportNote {
    pub fn new(kind: NoteKind, place: &InputPlace, message: impl AsRef<str>) -> ImportNote {
        let message = super::secrets::starred(&super::unknown::shown(message.as_ref()));
        ImportNote { place: place.clone(), kind, message: message.split_whitespace().collect::<Vec<_>>().join(" ") }
    }
}

/// Why a file cannot be read at all.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct InputError {
    pub place: String,
    pub message: String,
}

impl InputError {
    pub fn new(place: &InputPlace, message: impl Into<String>) -> InputError {
        InputError { place: place.to_string(), message: message.into() }
    }
}

pub type Result<T> = std::result::Result<T, InputError>;
