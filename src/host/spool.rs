//! Events on their way to the record, a small file each.
//!
//! A hardened unit can write only its runtime folder, and the record then has one writer and needs no lock.

use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::base::files;
use crate::base::machine::unix_time_us;
use crate::deploy::{EventKind, HostEvent};
use crate::llama::log;

const PREFIX: &str = "event-";
/// In one folder, for a host whose recorder is not running. The oldest go first.
const MOST_EVENTS: usize = 100;
const MOST_CAUSE_CHARS: usize = 1000;
const MOST_BYTES: u64 = 64 << 10;

pub fn event(name: &str, kind: EventKind, cause: &str, lines: &[String]) -> HostEvent {
    let cause = cause.chars().take(MOST_CAUSE_CHARS).collect();
    let lines = lines.iter().filter(|line| log::is_free_of_prompts(line)).cloned().collect();
    HostEvent { time_us: unix_time_us(), name: name.into(), kind, cause, lines }
}

/// A full disk loses the event, and stops nothing.
pub fn add(folder: &Path, event: HostEvent) {
    for old in paths_in(folder).iter().rev().skip(MOST_EVENTS - 1) {
        let _ = std::fs::remove_file(old);
    }
    let path = folder.join(format!("{PREFIX}{:017}-{}", event.time_us, event.name));
    let _ = files::write(&path, &serde_json::to_vec(&event).unwrap_or_default(), files::PRIVATE);
}

/// Each file with its event, unless it is damaged.
pub fn read(folder: &Path) -> impl Iterator<Item = (PathBuf, Option<HostEvent>)> + use<> {
    // The folder may be a server's, whose account is not trusted to name another file.
    let parse = |path: &Path| {
        let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
        let file = std::fs::File::options().read(true).custom_flags(flags).open(path).ok()?;
        serde_json::from_reader(std::io::BufReader::new(file.take(MOST_BYTES))).ok()
    };
    paths_in(folder).into_iter().map(move |path| (path.clone(), parse(&path)))
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    files::entries(folder).filter(|path| files::name_of(path).starts_with(PREFIX)).sorted().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_that_nobody_empties_keeps_its_newest_events() {
        let folder = tempfile::tempdir().unwrap();
        (0..150).for_each(|time_us| add(folder.path(), HostEvent { time_us, ..event("a", EventKind::Ready, "", &[]) }));
        assert!(read(folder.path()).map(|(_, event)| event.unwrap().time_us).eq(50..150));
    }
}
