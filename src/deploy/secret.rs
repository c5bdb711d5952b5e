//! Secret files that the controller has, and copies to hosts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Obstacle, Token};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalSecret {
    /// As the YAML names it.
    pub source: String,
    pub content: Token,
}

impl LocalSecret {
    /// It crosses the link, and is never stored or shown.
    pub fn digest_of(content: &[u8]) -> String {
        hex::encode(Sha256::digest(content))
    }
}

/// What a host says of a wanted gateway, and of its copies of secrets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Groundwork {
    pub obstacles: Vec<Obstacle>,
    /// By path, for those that it has.
    pub digests: BTreeMap<String, String>,
}
