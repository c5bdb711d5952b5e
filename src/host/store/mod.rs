//! A host's models and builds. An entry is named by its pin, and is complete or absent.

mod archive;
mod builder;
mod bundle;
mod checkout;
mod compile;
mod image;
mod obtain;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::builder::build_source;
pub use self::bundle::put_first;
pub use self::compile::missing_tools;
pub use self::obtain::Supplier;
use crate::base::{MIB, expand_home, files, show_size};
use crate::config::facts::{BuildContent, Image};
use crate::config::{Engine, Site};
use crate::deploy::{EntryKind, UnusedEntry, build_entry, short_hash};
use crate::host::engine;

/// What is left free for the binary, its next version, and both halves of a few capped logs.
pub const DISK_NEEDED: u64 = 256 * MIB;
const ABOUT: &str = "fleet-entry.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Store(PathBuf);

/// What an entry says of itself. A model's has none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub label: String,
    /// In the entry, or in its image.
    pub program: String,
    /// Where the libraries are that it needs and does not hold, if the loader would not look there.
    library_folders: Vec<String>,
    /// Its own libraries, if its program would find the originals first.
    preloaded: Vec<String>,
    /// The tag that keeps its image from the engine's own pruning, and that image's size.
    image: Option<(Engine, String, u64)>,
}

impl Store {
    pub fn at(path: &str, home: &str) -> Store {
        Store(expand_home(path, home).into())
    }

    pub fn path(&self, entry: &str) -> PathBuf {
        self.0.join(entry)
    }

    pub fn about(&self, entry: &str) -> Option<About> {
        files::read_json(&self.path(entry).join(ABOUT)).ok().flatten()
    }

    /// `None` unless the build is there to be run.
    pub fn build(&self, content: &BuildContent) -> Option<About> {
        let entry = build_entry(content);
        self.about(&entry).filter(|about| match content {
            BuildContent::Image(Image { engine, reference }) => image::inspect(*engine, reference).is_ok(),
            _ => self.path(&entry).join(&about.program).is_file(),
        })
    }

    /// Makes an entry, in place of a damaged one. `work` fills the second folder. The first is for its downloads, which
    /// outlast a failure.
    fn fill(&self, entry: &str, work: impl FnOnce(&Path, &Path) -> Result<About>) -> Result<About> {
        let part = self.path(&format!("{entry}{}", EntryKind::UNFINISHED));
        let cannot_write = || format!("cannot write {}", part.display());
        let lock = files::create_folder(&part).and_then(|()| File::open(&part)).with_context(cannot_write)?;
        if lock.try_lock().is_err() {
            lock.lock()?;
            return self.about(entry).with_context(|| format!("another run failed to make {entry}; try again"));
        }
        let tree = part.join("tree");
        let make = || {
            files::remove(&tree)?;
            files::create_folder(&tree).with_context(cannot_write)?;
            let about = work(&part, &tree)?;
            files::write(&tree.join(ABOUT), &serde_json::to_vec_pretty(&about)?, files::PUBLIC)?;
            sync_all_under(&tree).with_context(cannot_write)?;
            files::remove(&self.path(entry))?;
            fs::rename(&tree, self.path(entry)).with_context(cannot_write)?;
            files::remove(&part).map(|()| about)
        };
        // The second fails, rightly, while it holds a download.
        make().inspect_err(|_| drop((files::remove(&tree), fs::remove_dir(&part))))
    }

    /// A full disk would harm the servers that run.
    fn ensure_room(&self, what: &str, bytes: u64) -> Result<()> {
        let free = files::free_space(&self.0);
        ensure!(
            free >= bytes.saturating_add(DISK_NEEDED),
            "{what} needs {}, and {} to spare, and {} has {} free; run `fleet prune`, or give the host another `download_dir`",
            show_size(bytes),
            show_size(DISK_NEEDED),
            self.0.display(),
            show_size(free)
        );
        Ok(())
    }

    /// Each entry's name, with what a person would want to know before it is deleted.
    pub fn entries(&self) -> impl Iterator<Item = (String, UnusedEntry)> {
        files::entries(&self.0).filter_map(|path| {
            let name = files::name_of(&path);
            let (kind, about) = (EntryKind::of(&name)?, self.about(&name).unwrap_or_default());
            let held = files::all_under(&path).filter_map(|file| Some(file.symlink_metadata().ok()?.len()));
            let bytes = held.sum::<u64>() + about.image.map_or(0, |(.., bytes)| bytes);
            let label = match kind {
                EntryKind::Work => "source and objects, for the next build".into(),
                _ if about.label.is_empty() => {
                    files::all_under(&path).next().map(|it| files::name_of(&it)).unwrap_or_default()
                }
                _ => about.label,
            };
            Some((name, UnusedEntry { path: path.display().to_string(), kind, label, bytes }))
        })
    }

    /// Whether a run is fetching or building into it now.
    pub fn is_being_filled(&self, entry: &str) -> bool {
        let path = self.path(entry);
        let mut locks = [path.clone()].into_iter().chain(files::entries(&path).filter(|path| path.is_file()));
        locks.any(|path| File::open(path).is_ok_and(|file| file.try_lock().is_err()))
    }

    /// The engine frees an image once no other name or container has it.
    pub fn delete(&self, entry: &str) -> Result<()> {
        if let Some((engine, tag, _)) = self.about(entry).and_then(|about| about.image)
            && image::inspect(engine, &tag).is_ok()
        {
            engine::ask(engine, &["rmi", &tag])?;
        }
        // This first, so that half an entry is never taken for a whole one.
        files::remove(&self.path(entry).join(ABOUT))?;
        files::remove(&self.path(entry))
    }

    /// Several fleets may have one store. `site` has the state folder's real path.
    fn mark_of(&self, site: &Site) -> PathBuf {
        self.0.join("users").join(short_hash(&site.state_dir))
    }

    pub fn add_user(&self, site: &Site) -> Result<()> {
        files::ensure(&self.mark_of(site), &serde_json::to_vec(site)?, files::PUBLIC).map(drop)
    }

    pub fn remove_user(&self, site: &Site) -> Result<()> {
        files::remove(&self.mark_of(site))?;
        // These fail, rightly, on a folder that holds anything.
        let _ = fs::remove_dir(self.0.join("users")).and_then(|()| fs::remove_dir(&self.0));
        Ok(())
    }

    pub fn users(&self) -> Result<Vec<Site>> {
        files::entries(&self.0.join("users")).filter_map(|path| files::read_json(&path).transpose()).collect()
    }
}

/// Returns once the disk has each file, and each folder's list of them.
fn sync_all_under(folder: &Path) -> std::io::Result<()> {
    let found =
        walkdir::WalkDir::new(folder).into_iter().filter(|entry| !entry.as_ref().is_ok_and(|it| it.path_is_symlink()));
    found.into_iter().try_for_each(|entry| File::open(entry?.path())?.sync_all())
}
