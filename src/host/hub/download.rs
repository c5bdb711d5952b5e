//! Fetches a pinned file. It grows as `NAME.part`, and gets its own name only once its checksum is right.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use sha2::{Digest as _, Sha256};

use super::reader::RangeReader;
use super::{Hub, label};
use crate::base::files;
use crate::deploy::Transfer;
use crate::llama::remote::RemoteFile;

const BUFFER_BYTES: usize = 1 << 20;
const BETWEEN_REPORTS: Duration = Duration::from_millis(200);

pub fn is_complete(file: &RemoteFile, path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() == file.bytes)
}

/// What is still to be fetched of a file that is not complete.
pub fn bytes_left(file: &RemoteFile, path: &Path) -> u64 {
    let held = part_of(path).metadata().map_or(0, |found| found.len());
    file.bytes.checked_sub(held).unwrap_or(file.bytes)
}

fn part_of(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

impl Hub<'_> {
    pub fn fetch(&self, file: &RemoteFile, path: &Path) -> Result<()> {
        if is_complete(file, path) {
            return Ok(());
        }
        let (name, folder) = (file_name(&path.to_string_lossy()), path.parent().unwrap_or(path));
        let cannot_write = || format!("cannot write {}", part_of(path).display());
        let open = || File::options().read(true).append(true).create(true).open(part_of(path));
        let mut part = files::create_folder(folder).and_then(|()| open()).with_context(cannot_write)?;
        if part.try_lock().is_err() {
            (self.client.watch)(Transfer::Delayed(format!("waiting for another run, which is fetching {name}")))?;
            part.lock()?;
            if is_complete(file, path) {
                return Ok(());
            }
        }
        // A power cut can leave a part with holes in it, so a resumed file gets a second chance from its start.
        loop {
            let is_resumed = part.metadata()?.len() > 0;
            let sha256 = self
                .complete(file, &mut part, &name)
                .with_context(|| format!("cannot fetch {}", label(&file.source)))?;
            if sha256 == file.sha256 {
                break;
            }
            part.set_len(0).with_context(cannot_write)?;
            if !is_resumed {
                let (source, pinned) = (label(&file.source), &file.sha256);
                bail!(
                    "{source} came with the SHA-256 {sha256}, and {pinned} is pinned, so it was discarded; if the file was replaced on purpose, run `fleet lock --update`"
                );
            }
            (self.client.watch)(Transfer::Delayed(format!("the earlier part of {name} was damaged; starting again")))?;
        }
        let finish = || {
            part.sync_all().and_then(|()| fs::rename(part_of(path), path)).and_then(|()| File::open(folder)?.sync_all())
        };
        finish().with_context(cannot_write)?;
        (self.client.watch)(Transfer::Verified { file: name, bytes: file.bytes })
    }

    /// Adds what a part lacks, and returns the checksum of the whole.
    fn complete(&self, file: &RemoteFile, part: &mut File, name: &str) -> Result<String> {
        let (held, total, mut hash) = (part.metadata()?.len(), file.bytes, Sha256::new());
        part.rewind()?;
        if held > 0 {
            self.copy(&mut *part, io::sink(), &mut hash, |done| Transfer::Resuming {
                file: name.into(),
                done,
                total: held,
            })?;
        }
        let rest = RangeReader::for_rest(&self.client, self.url(&file.source)?, held, total);
        self.copy(rest, part, &mut hash, |done| Transfer::Receiving { file: name.into(), done: held + done, total })?;
        Ok(hex::encode(hash.finalize()))
    }

    pub(super) fn checksum(&self, source: &str, total: u64) -> Result<String> {
        let (file, mut hash) = (file_name(label(source)), Sha256::new());
        (self.client.watch)(Transfer::Delayed(format!(
            "no checksum is published for {file}, so it is read whole, once"
        )))?;
        let whole = RangeReader::for_rest(&self.client, self.url(source)?, 0, total);
        self.copy(whole, io::sink(), &mut hash, |done| Transfer::Receiving { file: file.clone(), done, total })?;
        Ok(hex::encode(hash.finalize()))
    }

    fn copy(
        &self,
        mut from: impl Read,
        mut to: impl Write,
        hash: &mut Sha256,
        report: impl Fn(u64) -> Transfer,
    ) -> Result<()> {
        let (mut buffer, mut done, mut next_report) = (vec![0; BUFFER_BYTES], 0, Instant::now());
        loop {
            if Instant::now() >= next_report {
                (self.client.watch)(report(done))?;
                next_report = Instant::now() + BETWEEN_REPORTS;
            }
            let count = from.read(&mut buffer)?;
            if count == 0 {
                return Ok(());
            }
            to.write_all(&buffer[..count]).context("cannot write it; what has come so far is kept")?;
            hash.update(&buffer[..count]);
            done += count as u64;
        }
    }
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or_default().into()
}
