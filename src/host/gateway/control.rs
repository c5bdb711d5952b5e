//! How the agent reaches relays. Each has a socket in the gateway's private folder; whoever connects to it makes the
//! relay read its table again, and is then sent a report.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::deploy::{Layout, RelayReport};
use crate::host::probe::process::Process;

const TIMEOUT: Duration = Duration::from_secs(10);

/// As the gateway's own processes see it.
pub fn own_run_dir(layout: &Layout) -> PathBuf {
    std::env::var_os("RUNTIME_DIRECTORY").map_or_else(|| layout.gateway_run_dir(), PathBuf::from)
}

/// A socket's path may have only 108 bytes, and a state folder's can be longer.
fn socket_in(folder: &File, pid: u32) -> String {
    format!("/proc/self/fd/{}/{pid}", folder.as_raw_fd())
}

pub fn listen(run_dir: &Path) -> io::Result<tokio::net::UnixListener> {
    let folder = File::open(run_dir)?;
    let path = socket_in(&folder, std::process::id());
    let _ = std::fs::remove_file(&path);
    tokio::net::UnixListener::bind(path)
}

/// Once this returns, every relay that answered acts on the table as it is now.
pub fn ask_relays(run_dir: &Path) -> Vec<RelayReport> {
    let Ok(folder) = File::open(run_dir) else { return Vec::new() };
    let ask = |pid: u32| {
        let path = socket_in(&folder, pid);
        if Process::find(pid).is_none() {
            let _ = std::fs::remove_file(&path);
        }
        let stream = UnixStream::connect(path).ok()?;
        stream.set_read_timeout(Some(TIMEOUT)).ok()?;
        serde_json::from_reader(BufReader::new(stream)).ok()
    };
    let entries = std::fs::read_dir(run_dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(ask).collect()
}
