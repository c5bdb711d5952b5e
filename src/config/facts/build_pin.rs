//! A build that fleet gets, as the lock pins it for one host. Generations hold it too, so it is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Lock;
use crate::base::count;
use crate::config::{Engine, Recipe, Runtime};
use crate::llama::{Backend, RemoteFile};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildPin {
    /// What was declared when it was pinned.
    pub recipe: Recipe,
    pub backend: Backend,
    pub content: BuildContent,
    /// Its path in its entry of the store, or in its image.
    pub program: String,
}

/// All that decides what a build is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuildContent {
    Archives {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tag: Option<String>,
        /// The build's own first.
        files: Vec<RemoteFile>,
    },
    Commit {
        commit: String,
        /// The SHA-256 of each.
        patches: Vec<String>,
        /// All that CMake is given.
        options: BTreeMap<String, String>,
    },
    Image(Image),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub engine: Engine,
    /// `REPOSITORY@DIGEST`, or the id of an image that no registry has.
    pub reference: String,
}

/// What a host must hold to when it gets a build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// It takes what is published now.
    #[default]
    Nothing,
    /// This tag, commit or image, in the form that suits the host.
    Version(String),
    Exactly(BuildContent),
}

pub fn patch_hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

impl BuildPin {
    /// Whether it is still what the runtime declares. `patches` has the text of each that can be read.
    pub fn is_of<'a>(&self, runtime: &Runtime, patches: impl IntoIterator<Item = &'a str>) -> bool {
        runtime.recipe() == Some(&self.recipe)
            && runtime.backend == self.backend
            && patches.into_iter().map(patch_hash).eq(self.content.patches().iter().cloned())
    }

    pub fn image(&self) -> Option<&Image> {
        if let BuildContent::Image(image) = &self.content { Some(image) } else { None }
    }

    /// Enough to tell it from the builds before and after it.
    pub fn in_short(&self) -> String {
        let last_part =
            |path: &str| path.split(['?', '#', '@']).next().and_then(|it| it.rsplit('/').next()).map(String::from);
        let (name, hash) = match (&self.recipe, &self.content) {
            (_, BuildContent::Archives { tag: Some(tag), .. }) => return tag.clone(),
            (Recipe::Url(url), BuildContent::Archives { files, .. }) => {
                (last_part(url), files.first().map(|it| &*it.sha256))
            }
            (Recipe::Source(source), BuildContent::Commit { commit, .. }) => {
                (Some(source.rev.clone()).filter(|rev| rev != commit), Some(&**commit))
            }
            (Recipe::Image { name, .. }, BuildContent::Image(image)) => {
                (last_part(name), image.reference.rsplit(':').next())
            }
            _ => (None, None),
        };
        let mut text = name.map(|name| name + "@").unwrap_or_default() + &format!("{:.8}", hash.unwrap_or_default());
        if let patches @ [_, ..] = self.content.patches() {
            let patches = count(patches.len(), "patch").replace("patchs", "patches");
            text += &format!(" with {patches} ({:.6})", patch_hash(&self.content.patches().concat()));
        }
        text
    }
}

impl BuildContent {
    /// Names its entry of the store.
    pub fn id(&self) -> String {
        let identity = match self {
            // A mirror, or a newer signature in the address, makes it no other build.
            BuildContent::Archives { files, .. } => files.iter().map(|file| file.sha256.as_str()).collect(),
            other => serde_json::to_string(other).unwrap_or_default(),
        };
        hex::encode(&Sha256::digest(identity)[..8])
    }

    pub fn patches(&self) -> &[String] {
        if let BuildContent::Commit { patches, .. } = self { patches } else { &[] }
    }
}

impl Lock {
    /// Without `--update`, a pin stays, and a host that has none takes the version that another has.
    pub fn hold_for(&self, host: &str, runtime: &Runtime) -> Hold {
        let of = |host: &super::lock::LockedHost| -> Vec<BuildPin> {
            let pins =
                host.facts.runtimes.iter().filter_map(|(key, facts)| Some((*key != runtime.key, facts.pin.clone()?)));
            let mut pins = Vec::from_iter(
                pins.filter(|(_, pin)| runtime.recipe().is_some_and(|it| it.has_origin_of(&pin.recipe))),
            );
            pins.sort_by_key(|(is_of_another, _)| *is_of_another);
            pins.into_iter().map(|(_, pin)| pin).collect()
        };
        let own = self.hosts.get(host).into_iter().flat_map(of).map(|pin| (true, pin));
        let mut pins = own.chain(self.hosts.values().flat_map(of).map(|pin| (false, pin)));
        let hold = |(is_own, pin): (bool, BuildPin)| match pin.content {
            BuildContent::Archives { tag: Some(tag), .. } if !is_own || pin.backend != runtime.backend => {
                Some(Hold::Version(tag))
            }
            archives @ BuildContent::Archives { .. } => Some(Hold::Exactly(archives)),
            BuildContent::Commit { commit, .. } => Some(Hold::Version(commit)),
            image @ BuildContent::Image(_) if is_own && runtime.recipe() == Some(&pin.recipe) => {
                Some(Hold::Exactly(image))
            }
            BuildContent::Image(Image { reference, .. }) => reference.contains('@').then_some(Hold::Version(reference)),
        };
        pins.find_map(hold).unwrap_or_default()
    }
}
