//! Files that a host fetches for its servers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Obstacle, Site};

/// A published file, pinned. The lock and generations hold it, so it is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteFile {
    /// `hf:OWNER/REPO@COMMIT/PATH`, or a URL.
    pub source: String,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// Where it goes on the host. May start with `~`.
    pub path: String,
    #[serde(flatten)]
    pub file: RemoteFile,
}

impl Download {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Each model has a folder of its own in this one.
    pub fn download_dir(&self) -> &str {
        self.path.rsplitn(3, '/').nth(2).unwrap_or_default()
    }
}

/// What a host lacks of some downloads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shortfall {
    /// By path, the bytes that are still to be fetched.
    pub missing: BTreeMap<String, u64>,
    /// Why they could not be stored.
    pub obstacles: Vec<Obstacle>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FetchQuery {
    pub site: Site,
    pub downloads: Vec<Download>,
    pub endpoint: String,
    /// Without one, the host uses its own, if it has any.
    pub token: Option<Token>,
}

/// A token for the Hub. It crosses to a host in a request, and is never stored or shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token(pub String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// How the fetching of one file goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transfer {
    /// The part that an earlier attempt left is being read, for the checksum.
    Resuming {
        file: String,
        done: u64,
        total: u64,
    },
    Receiving {
        file: String,
        done: u64,
        total: u64,
    },
    /// Why nothing moves, as a sentence.
    Delayed(String),
    Verified {
        file: String,
        bytes: u64,
    },
}
