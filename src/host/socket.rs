//! Unix sockets between a fleet's own processes. Each lies in a folder that other accounts cannot enter.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;

/// A socket's path may have only 108 bytes, and a state folder's can be longer.
fn short_path(folder: &File, name: &str) -> String {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())
}

pub fn listen(folder: &Path, name: &str) -> io::Result<tokio::net::UnixListener> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = File::open(folder)?;
    let path = short_path(&folder, name);
    let _ = fs::remove_file(&path);
    let listener = tokio::net::UnixListener::bind(&path)?;
    // A relay that has given up root can still enter any folder, but has no other right to the socket.
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}

pub fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(short_path(&File::open(folder)?, name))
}

/// The same, but it fails rather than wait for a process that has stopped accepting.
pub async fn connect_at_once(folder: &Path, name: &str) -> io::Result<tokio::net::UnixStream> {
    let folder = File::open(folder)?;
    tokio::net::UnixStream::connect(short_path(&folder, name)).await
}
