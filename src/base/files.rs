//! Writes that a crash or a power cut cannot leave half done.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

/// Replaces a file in one step, and returns once the disk has it.
pub fn write_durably(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    put(path, bytes, mode, Writing::Durable)
}

/// Writes a file that must not be there yet.
pub fn create(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    put(path, bytes, mode, Writing::New)
}

/// The same unless it already holds these bytes. Returns whether it was written.
pub fn ensure(path: &Path, bytes: &[u8], mode: u32) -> Result<bool> {
    let differs = !read(path).is_ok_and(|held| held == bytes);
    if differs { write_durably(path, bytes, mode).map(|()| true) } else { Ok(false) }
}

/// Replaces a file in one step, for what need not outlast a power cut.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    put(path, bytes, mode, Writing::Quick)
}

#[derive(Clone, Copy, PartialEq)]
enum Writing {
    Quick,
    Durable,
    New,
}

fn put(path: &Path, bytes: &[u8], mode: u32, writing: Writing) -> Result<()> {
    let is_durable = writing != Writing::Quick;
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        create_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        if is_durable {
            file.as_file().sync_all()?;
        }
        if writing == Writing::New { file.persist_noclobber(path) } else { file.persist(path) }?;
        if is_durable { sync_entry(path) } else { Ok(()) }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns once the disk has it, since a power cut would otherwise take the files in it too.
pub fn create_folder(path: &Path) -> std::io::Result<()> {
    let new: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::DirBuilder::new().recursive(true).mode(0o755).create(path)?;
    new.into_iter().try_for_each(sync_entry)
}

/// Returns once the disk has it that this path was made, renamed or removed.
pub fn sync_entry(path: &Path) -> std::io::Result<()> {
    match path.parent() {
        Some(folder) if folder.as_os_str().is_empty() => File::open(".")?.sync_all(),
        Some(folder) => File::open(folder)?.sync_all(),
        None => Ok(()),
    }
}

/// Refuses what is not a regular file, since opening a named pipe or reading a device could wait for ever.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let kind = match path.metadata()?.file_type() {
        kind if kind.is_file() || kind.is_dir() => return File::open(path),
        kind if kind.is_fifo() => "a named pipe",
        kind if kind.is_socket() => "a socket",
        _ => "a device",
    };
    Err(io::Error::new(ErrorKind::InvalidData, format!("it is {kind}; put a regular file in its place")))
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `None` if there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>> {
    match read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse =
        |bytes: Vec<u8>| serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()));
    read_optional(path)?.map(parse).transpose()
}

/// Removes a file, a link or a whole folder, if it is there. A power cut does not bring it back.
pub fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path)
        .and_then(|found| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
        .and_then(|()| sync_entry(path));
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// What is in a folder; nothing if it cannot be listed.
pub fn entries(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// All that is under a folder, at any depth, but for folders. Links are not followed.
pub fn all_under(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    let found = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    found.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The bytes that are free for a folder, which need not exist yet.
pub fn free_space(folder: &Path) -> u64 {
    let space = folder.ancestors().find_map(|folder| nix::sys::statvfs::statvfs(folder).ok());
    space.map_or(0, |space| (u128::from(space.blocks_available()) * u128::from(space.fragment_size())) as u64)
}
