//! Carries the server's lines, and our own, to the journal or to a capped file.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use crate::base::files;
use crate::llama::log;
use crate::llama::log::{Level, LoggedSpeed};

/// A log is cut at this size, and one older part is kept.
const FILE_LIMIT: u64 = 8 << 20;
/// A longer line is passed on in pieces.
const LINE_LIMIT: u64 = 16 << 10;
const TAIL_LINES: usize = 60;
const TAIL_LINE_CHARS: usize = 400;

#[derive(Clone)]
pub struct Log(Arc<Mutex<Sink>>);

enum Sink {
    Journal,
    Stream,
    File { file: File, size: u64, paths: [PathBuf; 2] },
}

impl Log {
    /// Writes to the first of `paths`, or to stderr without them.
    pub fn open(paths: Option<[PathBuf; 2]>) -> Result<Log> {
        let sink = match paths {
            Some(paths) => {
                let open = || {
                    paths[0].parent().map_or(Ok(()), files::create_folder)?;
                    append(&paths[0]).and_then(|file| Ok((file.metadata()?.len(), file)))
                };
                let (size, file) = open().with_context(|| format!("cannot write {}", paths[0].display()))?;
                Sink::File { file, size, paths }
            }
            None if std::env::var_os("JOURNAL_STREAM").is_some() => Sink::Journal,
            None => Sink::Stream,
        };
        Ok(Log(Arc::new(Mutex::new(sink))))
    }

    pub fn say(&self, level: Level, text: &str) {
        self.write(level, &format!("fleet: {text}"));
    }

    fn write(&self, level: Level, line: &str) {
        // A full disk must not stop the server, and there is nowhere else to report it.
        let _ = lock(&self.0).write(level as u8, line);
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
            Sink::Journal => std::io::stderr().write_all(format!("<{priority}>{line}\n").as_bytes()),
            Sink::Stream => std::io::stderr().write_all(format!("{line}\n").as_bytes()),
            Sink::File { file, size, paths } => {
                if *size >= FILE_LIMIT {
                    *size = 0;
                    fs::rename(&paths[0], &paths[1])?;
                    *file = append(&paths[0])?;
                }
                let record = format!("{} <{priority}>{line}\n", humantime::format_rfc3339_micros(SystemTime::now()));
                *size += record.len() as u64;
                file.write_all(record.as_bytes())
            }
        }
    }
}

fn append(path: &PathBuf) -> std::io::Result<File> {
    File::options().create(true).append(true).mode(files::PRIVATE).open(path)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What one server's output has shown so far.
#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<(VecDeque<String>, Timings)>>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    pub count: u64,
    /// Tokens a second.
    pub slowest: Option<f64>,
    pub latest_generation: Option<f64>,
}

impl Output {
    fn note(&self, line: &str) {
        let (tail, timings) = &mut *lock(&self.0);
        if tail.len() == TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(line.chars().take(TAIL_LINE_CHARS).collect());
        if let Some(speed @ (LoggedSpeed::Prefill(rate) | LoggedSpeed::Generation(rate))) = log::speed(line) {
            timings.count += 1;
            timings.slowest = Some(timings.slowest.map_or(rate, |slowest| slowest.min(rate)));
            if let LoggedSpeed::Generation(rate) = speed {
                timings.latest_generation = Some(rate);
            }
        }
    }

    pub fn tail(&self) -> Vec<String> {
        lock(&self.0).0.iter().cloned().collect()
    }

    pub fn timings(&self) -> Timings {
        lock(&self.0).1
    }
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
}
