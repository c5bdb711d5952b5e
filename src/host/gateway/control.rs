//! How the agent reaches relays. Each has a socket in the gateway's private folder; whoever connects to it makes the
//! relay read its table again, and is then sent a report.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::deploy::{Layout, RelayReport};
use crate::host::probe::process::Process;
use crate::host::socket;

const TIMEOUT: Duration = Duration::from_secs(10);

/// As the gateway's own processes see it.
pub fn own_run_dir(layout: &Layout) -> PathBuf {
    std::env::var_os("RUNTIME_DIRECTORY").map_or_else(|| layout.gateway_run_dir(), PathBuf::from)
}

pub fn listen(run_dir: &Path) -> io::Result<tokio::net::UnixListener> {
    socket::listen(run_dir, &std::process::id().to_string())
}

/// Once this returns, every other relay that answered acts on the table as it is now.
pub fn ask_relays(run_dir: &Path) -> Vec<RelayReport> {
    let ask = |pid: u32| {
        if Process::find(pid).is_none() {
            let _ = std::fs::remove_file(run_dir.join(pid.to_string()));
        }
        let stream = socket::connect(run_dir, &pid.to_string()).ok()?;
        stream.set_read_timeout(Some(TIMEOUT)).ok()?;
        serde_json::from_reader(BufReader::new(stream)).ok()
    };
    let entries = std::fs::read_dir(run_dir).into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| *pid != std::process::id()).filter_map(ask).collect()
}
