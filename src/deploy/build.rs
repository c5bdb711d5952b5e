//! The build that a server runs, and its place in the host's store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Stamps, Token};
use crate::config::facts::{BuildContent, BuildPin, Hold};
use crate::config::{Recipe, Site, SourceRecipe};
use crate::llama::Backend;
use crate::llama::remote::is_hex;

/// Part of a generation, so a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildSpec {
    /// The runtime's name, and which build of it this is.
    pub label: String,
    /// The host's `download_dir`. May start with `~`.
    pub store: String,
    /// For a build that fleet gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<BuildPin>,
    /// For a `bin`. The host fills it in when it starts the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<KeptCopy>,
}

/// A copy of a `bin` with its own libraries, which runs once the original has changed. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptCopy {
    pub program: String,
    /// What leads the copy to its libraries. Each goes before what the server's own variable has.
    pub search_paths: BTreeMap<String, String>,
    /// The original and its libraries, as they were.
    pub stamps: Stamps,
}

/// What a folder of the store holds. Its name is this kind's prefix and 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    Model,
    Build,
    /// Of a `bin`.
    Copy,
    /// The source and the objects of the latest build from one repository.
    Work,
}

impl EntryKind {
    /// What ends the name of a folder that is not complete yet.
    pub const UNFINISHED: &str = ".part";

    fn prefix(self) -> &'static str {
        ["", "build-", "copy-", "work-"][self as usize]
    }

    pub fn name(self, id: &str) -> String {
        format!("{}{id}", self.prefix())
    }

    /// `None` for anything that fleet did not put in the store.
    pub fn of(name: &str) -> Option<EntryKind> {
        let name = name.strip_suffix(EntryKind::UNFINISHED).unwrap_or(name);
        let kinds = [EntryKind::Model, EntryKind::Build, EntryKind::Copy, EntryKind::Work];
        kinds.into_iter().find(|kind| name.strip_prefix(kind.prefix()).is_some_and(|id| is_hex(id, 16)))
    }
}

pub fn build_entry(content: &BuildContent) -> String {
    EntryKind::Build.name(&content.id())
}

pub fn work_entry(source: &SourceRecipe, backend: Backend) -> String {
    EntryKind::Work.name(&super::short_hash(format!("{} {}", source.git, backend.name())))
}

/// The entries that are there for a pin's sake.
pub fn entries_of(pin: &BuildPin) -> Vec<String> {
    let work = if let Recipe::Source(source) = &pin.recipe { Some(work_entry(source, pin.backend)) } else { None };
    work.into_iter().chain([build_entry(&pin.content)]).collect()
}

impl BuildSpec {
    /// The entry that must be in the store before the server can start.
    pub fn folder(&self) -> Option<String> {
        Some(format!("{}/{}", self.store.trim_end_matches('/'), build_entry(&self.pin.as_ref()?.content)))
    }
}

/// Asks a host to get a build, unless it has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildQuery {
    pub site: Site,
    pub store: String,
    pub recipe: Recipe,
    pub backend: Backend,
    pub hold: Hold,
    /// The text of each of the recipe's.
    pub patches: Vec<String>,
    /// For the build's tools, and for running it.
    pub env: BTreeMap<String, String>,
    /// Those to ask it about.
    pub architectures: Vec<String>,
    /// Where releases are listed, and a token for that address.
    pub github: (String, Option<Token>),
}

/// Asks a host what its store holds for nothing, or has it delete that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PruneQuery {
    pub site: Site,
    pub store: String,
    /// The entries that the lock pins.
    pub pinned: Vec<String>,
    /// How many of the latest generations keep their entries. `None` is all that the host has.
    pub generations: Option<u64>,
    /// Those to delete, if they are still unused. With none, it only looks.
    pub delete: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnusedEntry {
    pub path: String,
    pub kind: EntryKind,
    /// What it holds, for people.
    pub label: String,
    pub bytes: u64,
}
