//! A file of JSON lines that is cut at a size, with one older part kept.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::files;

pub struct RollingFile {
    pub path: PathBuf,
    pub part_bytes: u64,
}

impl RollingFile {
    fn older(&self) -> PathBuf {
        self.path.with_added_extension("1")
    }

    /// Returns the file, for a caller that needs the line to outlast a power cut.
    pub fn append(&self, value: &impl Serialize) -> io::Result<File> {
        let line = serde_json::to_string(value)? + "\n";
        match self.path.symlink_metadata() {
            Ok(found) if !found.is_file() => files::remove(&self.path).map_err(io::Error::other)?,
            Ok(found) if found.len() + line.len() as u64 >= self.part_bytes => fs::rename(&self.path, self.older())?,
            Ok(_) => {}
            Err(_) => self.path.parent().map_or(Ok(()), files::create_folder)?,
        }
        let mut file = File::options().create(true).read(true).append(true).mode(files::PRIVATE).open(&self.path)?;
        // A line that a full disk or a power cut left unfinished must not take this one with it.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        file.write_all(format!("{}{line}", if last == [b'\n'] { "" } else { "\n" }).as_bytes())?;
        Ok(file)
    }

    /// The latest lines that pass the test, oldest first. Damaged ones are passed over.
    pub fn read_while<T: DeserializeOwned>(&self, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let parts = [&self.path, &self.older()].map(|path| files::read(path).unwrap_or_default());
        let lines = parts.iter().flat_map(|bytes| bytes.rsplit(|&byte| byte == b'\n'));
        let mut values =
            Vec::from_iter(lines.filter_map(|line| serde_json::from_slice(line).ok()).take_while(is_wanted));
        values.reverse();
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_keeps_the_newest_and_goes_on_after_damage() {
        let folder = tempfile::tempdir().unwrap();
        let file = RollingFile { path: folder.path().join("new/log"), part_bytes: 100 };
        (100..200).for_each(|number| drop(file.append(&number).unwrap()));
        file.append(&200).unwrap().write_all(b"\0\xff{\"cut").unwrap();
        file.append(&201).unwrap();
        assert!([&file.path, &file.older()].iter().all(|path| path.metadata().unwrap().len() <= 100));
        assert_eq!(file.read_while(|number: &u32| *number >= 180), Vec::from_iter(180..=201));
    }
}
