//! This host's copies of the controller's secrets. The copy that a new one replaces is kept until the next change.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::this_host::ThisHost;
use crate::base::{expand_home, files};
use crate::deploy::{LocalSecret, Token};

fn located(host: &ThisHost, path: &str) -> Result<[PathBuf; 2]> {
    ensure!(is_copy(host, path), "{path} is not in the fleet's folder of secrets");
    let path = expand_home(path, &host.home);
    Ok([path.clone().into(), (path + ".before").into()])
}

pub fn is_copy(host: &ThisHost, path: &str) -> bool {
    Path::new(&expand_home(path, &host.home)).parent() == Some(&host.layout.secrets())
}

pub fn digest(host: &ThisHost, path: &str) -> Option<String> {
    let [path, _] = located(host, path).ok()?;
    std::fs::read(path).ok().map(|content| LocalSecret::digest_of(&content))
}

/// As a link, so that the file that comes back is the very one that a server was started with.
pub fn keep_old(host: &ThisHost, path: &str) -> Result<()> {
    let [path, before] = located(host, path)?;
    files::remove(&before)?;
    let keep = || std::fs::hard_link(&path, &before).and_then(|()| files::sync_entry(&before));
    if path.exists() { keep().with_context(|| format!("cannot write {}", before.display())) } else { Ok(()) }
}

pub fn write(host: &ThisHost, path: &str, content: &Token) -> Result<()> {
    let [path, _] = located(host, path)?;
    let folder = host.layout.secrets();
    let make = files::create_folder(&folder)
        .and_then(|()| std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)));
    make.with_context(|| format!("cannot create {}", folder.display()))?;
    files::write_durably(&path, content.0.as_bytes(), files::PRIVATE)
}

pub fn restore(host: &ThisHost, path: &str) -> Result<()> {
    let [path, before] = located(host, path)?;
    let put_back = || std::fs::rename(&before, &path).and_then(|()| files::sync_entry(&path));
    if before.exists() { put_back().with_context(|| format!("cannot write {}", path.display())) } else { Ok(()) }
}

pub fn forget_old(host: &ThisHost) -> Result<()> {
    let paths = std::fs::read_dir(host.layout.secrets()).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "before"))
        .try_for_each(|path| files::remove(&path))
}
