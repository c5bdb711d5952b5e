//! `keep_cache`: saves a server's slots when it ends, and gives them back to the next one that is like it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use twox_hash::XxHash3_128;

use super::log::Log;
use super::prepare::Prepared;
use super::probe::Probe;
use crate::base::{files, show_size};
use crate::deploy::{Launch, Layout};
use crate::host::probe::stamps;
use crate::llama::http::SlotAction;
use crate::llama::log::Level;
use crate::llama::{FileRole, Key, Meaning, argv};

const INDEX: &str = "index.json";

/// One folder for each model, build and cache settings. The last one before it is kept too, for an undo.
pub struct SavedSlots {
    folder: PathBuf,
    slots: u64,
    most_bytes: u64,
    log: Log,
}

/// It is written last, so a file that it does not list was never whole.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    slots: Vec<SavedSlot>,
    misses: u32,
}

#[derive(Serialize, Deserialize)]
struct SavedSlot {
    id: u64,
    checksum: String,
}

impl SavedSlots {
    /// Tells the server where the files go. Without a folder for them, it serves all the same.
    pub fn arrange(launch: &Launch, layout: &Layout, prepared: &mut Prepared, log: &Log) -> Option<SavedSlots> {
        let most_bytes = launch.keep_cache?;
        let root =
            std::env::var_os("CACHE_DIRECTORY").map_or_else(|| layout.caches().join(&launch.name), PathBuf::from);
        let folder = root.join(key_of(launch, prepared));
        if let Err(error) = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder) {
            log.say(Level::Warning, &format!("its cache is not kept, for want of {}: {error}", folder.display()));
            return None;
        }
        prepared.argv.extend(["--slot-save-path".into(), folder.display().to_string()]);
        let slots = prepared.settings.int(Key::Parallel).unwrap_or(1) as u64;
        Some(SavedSlots { folder, slots, most_bytes, log: log.clone() })
    }

    /// The server must be idle.
    pub async fn save(&self, probe: &Probe) {
        let misses = probe.output.kept_cache().map_or(0, |kept| kept.misses);
        let (mut index, mut tokens) = (Index { slots: Vec::new(), misses }, 0);
        let _ = files::remove(&self.folder.join(INDEX));
        let save_all = async {
            for id in 0..self.slots {
                match self.save_slot(probe, id, &mut index).await {
                    Ok(saved) => tokens += saved,
                    Err(error) => self.log.say(Level::Warning, &format!("slot {id} is not saved: {error:#}")),
                }
                self.remove_unless_listed(id, &index);
            }
        };
        if timeout(Launch::CACHE_TIMEOUT, save_all).await.is_err() {
            self.log.say(Level::Warning, "saving its slots took too long, so the rest are lost");
        }
        self.write(&index);
        self.forget_older();
        self.log.say(Level::Info, &format!("saved {tokens} tokens, in {}", show_size(size_of(&self.folder))));
    }

    async fn save_slot(&self, probe: &Probe, id: u64, index: &mut Index) -> Result<u64> {
        let tokens = probe.act_on_slot(SlotAction::Save, id, &file_name(id)).await?;
        let path = self.folder.join(file_name(id));
        fs::set_permissions(&path, fs::Permissions::from_mode(files::PRIVATE))?;
        let ids = index.slots.iter().map(|slot| slot.id).chain([id]);
        let bytes: u64 = ids.filter_map(|id| Some(self.folder.join(file_name(id)).metadata().ok()?.len())).sum();
        ensure!(bytes <= self.most_bytes, "it would pass `service.keep_cache_limit`, {}", show_size(self.most_bytes));
        if tokens > 0 {
            index.slots.push(SavedSlot { id, checksum: checksum(path).await? });
        }
        Ok(tokens)
    }

    /// The files stay, for a server that crashes before it can save newer ones.
    pub async fn restore(&self, probe: &Probe) {
        let index: Index = files::read_json(&self.folder.join(INDEX)).ok().flatten().unwrap_or_default();
        // If these files end the server, the next one is not given them.
        let _ = files::remove(&self.folder.join(INDEX));
        let (mut restored, mut tokens) = (Index { slots: Vec::new(), misses: index.misses }, 0);
        let restore_all = async {
            for slot in index.slots {
                match self.restore_slot(probe, &slot).await {
                    Ok(count) => {
                        tokens += count;
                        restored.slots.push(slot);
                    }
                    Err(error) => {
                        self.log.say(Level::Warning, &format!("saved slot {} is dropped: {error:#}", slot.id))
                    }
                }
            }
        };
        let _ = timeout(Launch::CACHE_TIMEOUT, restore_all).await;
        self.write(&restored);
        if tokens > 0 {
            self.log.say(Level::Info, &format!("restored {tokens} tokens"));
            probe.output.note_restore(tokens, restored.misses);
        }
    }

    /// llama-server checks a file's lengths, and would take damaged numbers for a cache.
    async fn restore_slot(&self, probe: &Probe, slot: &SavedSlot) -> Result<u64> {
        ensure!(checksum(self.folder.join(file_name(slot.id))).await? == slot.checksum, "its file is damaged");
        probe.act_on_slot(SlotAction::Restore, slot.id, &file_name(slot.id)).await
    }

    fn write(&self, index: &Index) {
        (0..self.slots).for_each(|id| self.remove_unless_listed(id, index));
        let written =
            files::write(&self.folder.join(INDEX), &serde_json::to_vec(index).unwrap_or_default(), files::PRIVATE);
        written.unwrap_or_else(|error| self.log.say(Level::Warning, &format!("{error:#}")));
    }

    fn remove_unless_listed(&self, id: u64, index: &Index) {
        if index.slots.iter().all(|slot| slot.id != id) {
            let _ = files::remove(&self.folder.join(file_name(id)));
        }
    }

    fn forget_older(&self) {
        let mut others = Vec::from_iter(
            self.folder.parent().into_iter().flat_map(files::entries).filter(|other| *other != self.folder),
        );
        others.sort_by_key(|other| other.join(INDEX).metadata().and_then(|found| found.modified()).ok());
        others.pop_if(|newest| size_of(newest) + size_of(&self.folder) <= self.most_bytes);
        others.iter().for_each(|other| drop(files::remove(other)));
    }
}

fn file_name(id: u64) -> String {
    format!("slot-{id}.bin")
}

fn size_of(folder: &Path) -> u64 {
    files::entries(folder).filter_map(|path| Some(path.metadata().ok()?.len())).sum()
}

/// A flag or a variable that we do not know may change what a slot means, so each counts.
fn key_of(launch: &Launch, prepared: &Prepared) -> String {
    let (program, args) = (&prepared.argv[0], &prepared.argv[1..]);
    let counts =
        |argument: &argv::Argument| !matches!(argument.meaning, Meaning::Set(key, _) if !key.shapes_saved_slots());
    let flags =
        Vec::from_iter(argv::parse(args, None).into_iter().filter(counts).map(|argument| &args[argument.words]));
    let settings = argv::settings(&argv::parse(args, None));
    let models = settings.files().filter(|(_, role, _)| *role == FileRole::Gguf);
    let weights = Vec::from_iter(models.map(|(_, _, path)| stamps::of_file(path.as_ref())));
    let parts = (flags, weights, stamps::of_program(program, &prepared.env), &launch.env, &launch.image);
    format!("{:032x}", XxHash3_128::oneshot(&serde_json::to_vec(&parts).unwrap_or_default()))
}

async fn checksum(path: PathBuf) -> Result<String> {
    let read = move || -> io::Result<String> {
        let (mut file, mut hasher) = (BufReader::with_capacity(256 << 10, File::open(path)?), XxHash3_128::new());
        while let bytes @ [_, ..] = file.fill_buf()? {
            hasher.write(bytes);
            let count = bytes.len();
            file.consume(count);
        }
        Ok(format!("{:032x}", hasher.finish_128()))
    };
    tokio::task::spawn_blocking(read).await?.context("its file cannot be read")
}
