//! A repository's files at one commit, from the Hub's `/api/models/REPO/revision/REVISION?blobs=true`.

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::Found;
use super::client::HubClient;
use crate::llama::gguf::shard_paths;
use crate::llama::remote::{Choice, HubName, is_hex};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Deserialize)]
pub struct Listing {
    #[serde(skip)]
    repo: String,
    #[serde(rename = "sha")]
    commit: String,
    #[serde(rename = "siblings")]
    files: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "rfilename")]
    path: String,
    size: Option<u64>,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    sha256: Option<String>,
}

impl Listing {
    pub fn ask(client: &HubClient, name: &HubName) -> Result<Listing> {
        let revision = name.revision.as_ref().map(|revision| format!("/revision/{}", encoded(revision)));
        let url = format!("{}/api/models/{}{}?blobs=true", client.endpoint(), name.repo, revision.unwrap_or_default());
        let listing = serde_json::from_slice::<Listing>(&client.read_all(&url)?).ok();
        let listing = listing.filter(|listing| is_hex(&listing.commit, 40)).with_context(|| {
            format!("{} did not answer as the Hub does; check HF_ENDPOINT, and any proxy", client.endpoint())
        })?;
        Ok(Listing { repo: name.repo.clone(), ..listing })
    }

    /// The GGUF files.
    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.path.as_str()).filter(|path| path.ends_with(".gguf")).collect()
    }

    pub fn shards(&self, first: &str) -> Result<Vec<Found>> {
        let found = |path: String| {
            let entry = self.files.iter().find(|file| file.path == path);
            let entry = entry
                .with_context(|| format!("the repository lacks the shard `{path}`; choose another quantization"))?;
            let sha256 = entry.lfs.as_ref().and_then(|large| large.sha256.clone()).filter(|digits| is_hex(digits, 64));
            let name =
                HubName { repo: self.repo.clone(), revision: Some(self.commit.clone()), file: Choice::Path(path) };
            Ok(Found {
                source: name.to_string(),
                bytes: entry.size,
                sha256: sha256.map(|digits| digits.to_lowercase()),
            })
        };
        shard_paths(first).into_iter().map(found).collect()
    }
}

/// `None` unless the name has a revision and a path.
pub fn file_url(endpoint: &str, name: &HubName) -> Option<String> {
    let Choice::Path(path) = &name.file else { return None };
    let path = path.split('/').map(encoded).collect::<Vec<_>>().join("/");
    Some(format!("{endpoint}/{}/resolve/{}/{path}", name.repo, encoded(name.revision.as_ref()?)))
}

fn encoded(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}
