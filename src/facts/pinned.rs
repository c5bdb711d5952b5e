//! A model that is fetched from elsewhere, as the lock pins it for every host. A stored format.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::config::Profile;
use crate::gguf::Digest;
use crate::llama::FileRole;
use crate::llama::remote::{Remote, is_remote};
use crate::protocol::{Download, RemoteFile};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedModel {
    /// Each shard, in order.
    pub files: Vec<RemoteFile>,
    pub digest: Arc<Digest>,
}

impl PinnedModel {
    /// The files' folder is named by their content, so a new version never replaces one that a rollback needs.
    pub fn downloads(&self, download_dir: &str) -> Vec<Download> {
        let content = Sha256::digest(self.files.iter().map(|file| file.sha256.as_str()).collect::<String>());
        let folder = format!("{}/{}", download_dir.trim_end_matches('/'), hex::encode(&content[..8]));
        let download =
            |file: &RemoteFile| Download { path: format!("{folder}/{}", plain_name(file)), file: file.clone() };
        self.files.iter().map(download).collect()
    }

    pub fn has_same_content(&self, other: &PinnedModel) -> bool {
        self.files.iter().map(|file| &file.sha256).eq(other.files.iter().map(|file| &file.sha256))
    }
}

/// Someone else chose the name, and it goes into a unit and a command line.
fn plain_name(file: &RemoteFile) -> String {
    let name = Remote::parse(&file.source).ok().and_then(|source| source.file_name()).unwrap_or_default();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    if name.ends_with(".gguf") { name } else { name + ".gguf" }
}

/// The models that these profiles name on the Hub or by URL.
pub fn remote_names<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for settings in profiles.into_iter().map(|profile| profile.resolve(None, &[]).effective) {
        let remote = settings.files().filter(|(_, role, name)| *role == FileRole::Gguf && is_remote(name));
        names.extend(remote.map(|(.., name)| name.to_owned()));
    }
    names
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
