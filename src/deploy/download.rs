//! Files that a host fetches for its servers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Obstacle;
use crate::config::Site;
use crate::config::facts::PinnedModel;
use crate::llama::remote::{Remote, RemoteFile};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// Where it goes on the host. May start with `~`.
    pub path: String,
    #[serde(flatten)]
    pub file: RemoteFile,
}

impl Download {
    /// The files' folder is named by their content, so a new version never replaces one that a rollback needs.
    pub fn of(model: &PinnedModel, download_dir: &str) -> Vec<Download> {
        let folder = format!("{}/{}", download_dir.trim_end_matches('/'), Download::entry_of(model));
        let download =
            |file: &RemoteFile| Download { path: format!("{folder}/{}", plain_name(file)), file: file.clone() };
        model.files.iter().map(download).collect()
    }

    pub fn entry_of(model: &PinnedModel) -> String {
        super::short_hash(model.files.iter().map(|file| file.sha256.as_str()).collect::<String>())
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Each model has a folder of its own in this one.
    pub fn download_dir(&self) -> &str {
        self.path.rsplitn(3, '/').nth(2).unwrap_or_default()
    }
}

/// Someone else chose the name, and it goes into a unit and a command line.
fn plain_name(file: &RemoteFile) -> String {
    let name = Remote::parse(&file.source).ok().and_then(|source| source.file_name()).unwrap_or_default();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    if name.ends_with(".gguf") { name } else { name + ".gguf" }
}

/// What a host lacks of some downloads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MissingFiles {
    /// By path, the bytes that are still to be fetched.
    #[serde(rename = "missing")]
    pub bytes_left: BTreeMap<String, u64>,
    /// The folders of the builds that it lacks.
    #[serde(default)]
    pub builds: Vec<String>,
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

/// A token for the Hub, or another secret. It crosses to a host in a request, and is never stored or shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token(pub String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// How the getting of one file or build goes.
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
    Compiling {
        percent: u64,
    },
    /// Why nothing moves, or what is being done meanwhile.
    Delayed(String),
    Verified {
        file: String,
        bytes: u64,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_published_name_cannot_leave_its_folder() {
        let name = |source: &str| plain_name(&RemoteFile { source: source.into(), bytes: 0, sha256: String::new() });
        assert_eq!(name("hf:o/r@c/d/m $1,%h-00001-of-00002.gguf"), "m__1__h-00001-of-00002.gguf");
        assert_eq!(name("http://h/..%2F..%2Fm.gguf?a=/b"), ".._.._m.gguf");
        assert_eq!(name("http://h/.."), "...gguf");
    }
}
