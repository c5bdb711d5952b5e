//! Carries the server's lines, and our own, to the journal or to a capped file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::output::Output;
use crate::base::files;
use crate::llama::log;
use crate::llama::log::Level;

/// A log is cut at this size, and one older part is kept.
const FILE_LIMIT: u64 = 8 << 20;
/// A longer line is passed on in pieces.
const LINE_LIMIT: u64 = 16 << 10;

#[derive(Clone)]
pub struct Log(Arc<Mutex<Sink>>);

enum Sink {
    Nowhere,
    Journal,
    Stream,
    File { file: File, paths: [PathBuf; 2] },
}

impl Log {
    /// Writes to the first of `paths`, or to stderr without them.
    pub fn open(paths: Option<[PathBuf; 2]>) -> Result<Log> {
        let sink = match paths {
            Some(paths) => {
                let file = append(&paths[0]).with_context(|| format!("cannot write {}", paths[0].display()))?;
                Sink::File { file, paths }
            }
            None if std::env::var_os("JOURNAL_STREAM").is_some() => Sink::Journal,
            None => Sink::Stream,
        };
        Ok(Log(Arc::new(Mutex::new(sink))))
    }

    pub fn nowhere() -> Log {
        Log(Arc::new(Mutex::new(Sink::Nowhere)))
    }

    pub fn say(&self, level: Level, text: &str) {
        self.write(level, &format!("fleet: {text}"));
    }

    fn write(&self, level: Level, line: &str) {
        // A full disk must not stop the server, and there is nowhere else to report it.
        let _ = self.0.lock().unwrap_or_else(PoisonError::into_inner).write(level as u8, line);
    }

    /// Passes on a server's output until it closes.
    pub fn follow(&self, reader: PipeReader) -> (Output, oneshot::Receiver<()>) {
        let (log, output, (ended, on_end)) = (self.clone(), Output::default(), oneshot::channel::<()>());
        let seen = output.clone();
        std::thread::spawn(move || {
            let _closes_with_this_thread = ended;
            let (mut reader, mut bytes) = (BufReader::new(reader), Vec::new());
            while reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
                let text = String::from_utf8_lossy(&bytes);
                let line = text.trim_end();
                if !line.is_empty() && !log::is_probe_noise(line) {
                    seen.note(line);
                    log.write(log::split_level(line).0, line);
                }
                bytes.clear();
            }
        });
        (output, on_end)
    }
}

impl Sink {
    fn write(&mut self, priority: u8, line: &str) -> std::io::Result<()> {
        match self {
            Sink::Nowhere => Ok(()),
            Sink::Journal => std::io::stderr().write_all(format!("<{priority}>{line}\n").as_bytes()),
            Sink::Stream => std::io::stderr().write_all(format!("{line}\n").as_bytes()),
            Sink::File { file, paths } => {
                let held = file.metadata()?;
                let is_in_place = paths[0].metadata().is_ok_and(|named| named.ino() == held.ino());
                if is_in_place && held.len() >= FILE_LIMIT {
                    fs::rename(&paths[0], &paths[1])?;
                }
                // One that was deleted or moved would grow where nobody sees it.
                if !is_in_place || held.len() >= FILE_LIMIT {
                    *file = append(&paths[0])?;
                }
                let time = humantime::format_rfc3339_micros(SystemTime::now());
                file.write_all(format!("{time} <{priority}>{line}\n").as_bytes())
            }
        }
    }
}

fn append(path: &Path) -> std::io::Result<File> {
    path.parent().map_or(Ok(()), files::create_folder)?;
    File::options().create(true).append(true).mode(files::PRIVATE).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_file_is_capped_and_keeps_the_newest_lines() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["a.log", "a.log.1"].map(|name| folder.path().join(name));
        let log = Log::open(Some(paths.clone())).unwrap();
        let line = "x".repeat(10_000);
        (0..3000).for_each(|_| log.write(Level::Info, &line));
        log.say(Level::Error, "last");
        assert!(paths.iter().all(|path| fs::metadata(path).unwrap().len() < FILE_LIMIT + 20_000));
        assert!(fs::read_to_string(&paths[0]).unwrap().ends_with("<3>fleet: last\n"));
    }

    #[test]
    fn a_log_that_is_deleted_begins_again() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["logs/a.log", "logs/a.log.1"].map(|name| folder.path().join(name));
        let log = Log::open(Some(paths.clone())).unwrap();
        fs::remove_dir_all(folder.path().join("logs")).unwrap();
        log.say(Level::Info, "next");
        assert!(fs::read_to_string(&paths[0]).unwrap().ends_with("fleet: next\n"));
    }
}
