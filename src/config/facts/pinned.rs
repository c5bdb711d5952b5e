//! A model that is fetched from elsewhere, as the lock pins it for every host. A stored format.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Profile;
use crate::llama::{Digest, FileRole, RemoteFile, is_remote};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedModel {
    /// Each shard, in order.
    pub files: Vec<RemoteFile>,
    pub digest: Arc<Digest>,
}

impl PinnedModel {
    pub fn has_same_content(&self, other: &PinnedModel) -> bool {
        self.files.iter().map(|file| &file.sha256).eq(other.files.iter().map(|file| &file.sha256))
    }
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
