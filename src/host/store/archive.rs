//! Unpacks a build's archives. Whoever made one chose its paths, so nothing in it may lead out of its folder.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{About, DISK_NEEDED, Supplier};
use crate::base::{GIB, files, show_size};
use crate::host::hub::{bytes_left, label};
use crate::host::probe::libraries;
use crate::host::probe::runtime::Program;
use crate::llama::{Backend, RemoteFile, argv};

const MAX_UNPACKED_BYTES: u64 = 16 * GIB;
const MAX_FILES: usize = 100_000;

impl Supplier<'_> {
    pub(super) fn unpack(&self, archives: &[RemoteFile], part: &Path, tree: &Path) -> Result<About> {
        let place = |file: &RemoteFile| {
            let name = label(&file.source).rsplit('/').next().unwrap_or_default();
            part.join("archives").join(name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_"))
        };
        self.store.ensure_room("the download", archives.iter().map(|file| bytes_left(file, &place(file))).sum())?;
        let (hub, mut program) = (self.hub(), None::<PathBuf>);
        for file in archives {
            hub.fetch(file, &place(file))?;
            let folder = if program.is_none() { tree.into() } else { part.join("libraries") };
            let room = files::free_space(tree).saturating_sub(DISK_NEEDED);
            let cannot = || format!("cannot unpack {}", label(&file.source));
            files::remove(&part.join("libraries"))?;
            unpack(&place(file), &folder, room).with_context(cannot)?;
            match &program {
                None => program = Some(find_program(tree).with_context(cannot)?),
                // CUDA's libraries come in a folder of their own.
                Some(program) => files::all_under(&folder)
                    .try_for_each(|library| fs::rename(&library, program.with_file_name(files::name_of(&library))))?,
            }
        }
        let program = program.context("it has no archive")?;
        // A zip file may have lost the mode.
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
        Ok(About { program: program.strip_prefix(tree)?.display().to_string(), ..About::default() })
    }
}

fn find_program(tree: &Path) -> Result<PathBuf> {
    let named = |name| files::all_under(tree).find(|path| path.ends_with(name) && path.is_file());
    let program = argv::PROGRAMS.into_iter().find_map(named).context("it holds no llama-server")?;
    // Its path goes into a unit, and its folder into a list of folders.
    let is_plain = |path: &str| !path.contains(|c: char| c.is_control() || ":;$".contains(c));
    ensure!(
        program.strip_prefix(tree)?.to_str().is_some_and(is_plain),
        "its llama-server is in a folder with an odd name"
    );
    Ok(program)
}

/// A build skips a back end that it cannot load, and would then be found to lack its cards.
pub fn check_backend_loads(program: &Program, backend: Backend) -> Result<()> {
    let name = backend.cmake_option().to_lowercase().replace('_', "-");
    let library = Path::new(&program.path).with_file_name(format!("lib{name}.so"));
    let said = libraries::listing(&library, &program.env);
    libraries::outdated_system(&said)
        .map_or(Ok(()), |cause| bail!("its {} back end cannot be loaded: {cause}", backend.name()))
}

/// It takes no more of the disk than `room`.
fn unpack(archive: &Path, folder: &Path, room: u64) -> Result<()> {
    let (mut file, mut start) = (BufReader::new(File::open(archive)?), Vec::new());
    file.by_ref().take(2).read_to_end(&mut start)?;
    file.rewind()?;
    files::create_folder(folder)?;
    let mut out = Unpacking { folder: folder.canonicalize()?, room, bytes: 0, count: 0, links: Vec::new() };
    match start[..] {
        [0x1f, 0x8b] => out.take_tar(tar::Archive::new(flate2::bufread::MultiGzDecoder::new(file)))?,
        [b'P', b'K'] => out.take_zip(zip::ZipArchive::new(file)?)?,
        _ => bail!("it is neither a .tar.gz nor a .zip"),
    }
    out.make_links()
}

struct Unpacking {
    folder: PathBuf,
    room: u64,
    bytes: u64,
    count: usize,
    /// They are made last, so that nothing is written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Unpacking {
    fn take_tar(&mut self, mut archive: tar::Archive<impl Read>) -> Result<()> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (name, kind, mode) = (entry.path()?.into_owned(), entry.header().entry_type(), entry.header().mode());
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let (path, size) = (self.place(&name)?, entry.size());
            match kind {
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => {}
                tar::EntryType::Symlink => self.links.push((path, target)),
                tar::EntryType::Link => fs::hard_link(self.place(&target)?, path)?,
                tar::EntryType::Regular | tar::EntryType::GNUSparse => self.write(&path, mode?, size, &mut entry)?,
                _ => bail!("{} is neither a file, a folder nor a link", name.display()),
            }
        }
        Ok(())
    }

    fn take_zip(&mut self, mut archive: zip::ZipArchive<impl Read + Seek>) -> Result<()> {
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let path = self.place(String::from_utf8_lossy(entry.name_raw()).as_ref().as_ref())?;
            if entry.is_symlink() {
                self.links.push((path, io::read_to_string(entry.take(4096))?.into()));
            } else if !entry.is_dir() {
                self.write(&path, entry.unix_mode().unwrap_or(0), entry.size(), &mut entry)?;
            }
        }
        Ok(())
    }

    /// Where a name goes. Its folder is made.
    fn place(&mut self, name: &Path) -> Result<PathBuf> {
        self.count += 1;
        ensure!(self.count <= MAX_FILES, "it holds more than {MAX_FILES} files");
        let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "the path {} leads out of its folder", name.display());
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(path)
    }

    fn write(&mut self, path: &Path, mode: u32, size: u64, content: &mut impl Read) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        ensure!(
            self.bytes <= MAX_UNPACKED_BYTES,
            "it unpacks to more than the limit of {}",
            show_size(MAX_UNPACKED_BYTES)
        );
        ensure!(self.bytes <= self.room, "the disk has no room for it; run `fleet prune`, or free some space");
        let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
        let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(path)?;
        ensure!(io::copy(&mut content.take(size), &mut file)? == size, "it is cut short");
        Ok(())
    }

    fn make_links(&self) -> Result<()> {
        self.links.iter().try_for_each(|(path, target)| std::os::unix::fs::symlink(target, path))?;
        // Only now, since one may lead through another.
        for (path, target) in &self.links {
            let is_harmless = || target.is_relative() && !target.components().any(|part| part == Component::ParentDir);
            let stays_inside =
                path.canonicalize().map_or_else(|_| is_harmless(), |real| real.starts_with(&self.folder));
            let name = path.strip_prefix(&self.folder)?.display();
            ensure!(stays_inside && target.is_relative(), "the link {name} leads out of its folder");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tar::EntryType::{self, Fifo, Link, Regular, Symlink};

    use super::*;

    /// Each entry is its kind, its name and its target. The result is the error, or else what was unpacked.
    fn unpacked(entries: &[(EntryType, &str, &str)], size: u64) -> String {
        let mut bytes = Vec::new();
        for (kind, name, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o4755);
            header.set_size(size);
            header.set_cksum();
            bytes.extend(header.as_bytes());
        }
        let scratch = tempfile::tempdir().unwrap();
        let (archive, folder) = (scratch.path().join("archive"), scratch.path().join("in/tree"));
        let mut packed = flate2::read::GzEncoder::new(&bytes[..], flate2::Compression::fast());
        io::copy(&mut packed, &mut File::create(&archive).unwrap()).unwrap();
        let result = unpack(&archive, &folder, u64::MAX);
        assert!(files::all_under(scratch.path()).all(|path| path == archive || path.starts_with(&folder)));
        let described = |path: PathBuf| {
            format!("{} {:o} ", files::name_of(&path), path.metadata().unwrap().permissions().mode() & 0o7700)
        };
        result.map_or_else(|error| error.to_string(), |()| files::all_under(&folder).map(described).collect())
    }

    #[test]
    fn links_inside_the_folder_are_kept_and_setuid_is_not() {
        let entries = [(Symlink, "a/l.so", "../b/l.so.1"), (Regular, "./b/l.so.1", ""), (Link, "b/m", "b/l.so.1")];
        assert_eq!(unpacked(&entries, 0), "l.so 700 l.so.1 700 m 700 ");
    }

    #[test]
    fn nothing_leads_out_of_the_folder() {
        for entries in [
            &[(Regular, "../x", "")][..],
            &[(Regular, "/x", "")],
            &[(Link, "x", "../../archive")],
            &[(Symlink, "x", "/etc")],
            &[(Symlink, "x", "../absent")],
            &[(Symlink, "a/up", ".."), (Symlink, "x", "a/up/..")],
        ] {
            assert!(unpacked(entries, 0).contains("leads out of its folder"), "{entries:?}");
        }
        assert!(unpacked(&[(Symlink, "x", ".."), (Regular, "x/y", "")], 0).contains("exists"));
    }

    #[test]
    fn a_pipe_a_bomb_and_a_cut_archive_are_refused() {
        assert!(unpacked(&[(Fifo, "x", "")], 0).contains("neither a file"));
        assert!(unpacked(&[(Regular, "x", "")], MAX_UNPACKED_BYTES + 1).contains("limit of 16"));
        assert!(unpacked(&[(Regular, "x", "")], 5000).contains("cut short"));
    }
}
