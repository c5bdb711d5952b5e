//! Fetches models. This is no part of a transaction: it only adds files, and may be cut short at any moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{AccessFlags, access};

use super::doctor::{DISK_NEEDED, free_space};
use super::send;
use super::this_host::{ThisHost, home_for};
use crate::base::machine::expand_home;
use crate::base::units::show_size;
use crate::config::Site;
use crate::deploy::{Download, FetchQuery, Message, MissingFiles, Obstacle};
use crate::host::hub;
use crate::host::hub::{Account, Hub};

pub fn missing_files(site: Site, downloads: &[Download]) -> Result<MissingFiles> {
    let host = ThisHost::open(site)?;
    let mut missing = MissingFiles::default();
    let mut needed: BTreeMap<PathBuf, u64> = BTreeMap::new();
    for download in downloads {
        let path = PathBuf::from(expand_home(&download.path, &host.home));
        if !hub::is_complete(&download.file, &path) {
            let left = hub::bytes_left(&download.file, &path);
            missing.bytes_left.insert(download.path.clone(), left);
            *needed.entry(expand_home(download.download_dir(), &host.home).into()).or_default() += left;
        }
    }
    let deployed = host.servers().map(|(_, server)| server.clone());
    let in_use = deployed.flat_map(|server| server.downloads).chain(downloads.iter().cloned());
    let in_use: Vec<PathBuf> = in_use.map(|download| expand_home(&download.path, &host.home).into()).collect();
    missing.obstacles.extend(needed.iter().filter_map(|(folder, &bytes)| obstacle(folder, bytes, &in_use)));
    Ok(missing)
}

fn obstacle(folder: &Path, bytes: u64, in_use: &[PathBuf]) -> Option<Obstacle> {
    const ELSEWHERE: &str = "give the host another `download_dir`";
    let existing = folder.ancestors().find(|folder| folder.exists())?;
    if let Err(cause) = access(existing, AccessFlags::W_OK | AccessFlags::X_OK) {
        let message = format!("cannot download into {}: {}", existing.display(), cause.desc().to_lowercase());
        return Some(Obstacle::new(None, message, format!("let this account write there, or {ELSEWHERE}")));
    }
    let free = free_space(folder);
    (free < bytes.saturating_add(DISK_NEEDED)).then(|| {
        let (needed, spare, free) = (show_size(bytes), show_size(DISK_NEEDED), show_size(free));
        let message =
            format!("the downloads need {needed}, and {spare} to spare, and {} has {free} free", folder.display());
        let unused = match unused(folder, in_use).as_slice() {
            [] => String::new(),
            folders => format!("; no deployed server of this fleet uses {}", folders.join(", ")),
        };
        Obstacle::new(None, message, format!("free some space, or {ELSEWHERE}{unused}"))
    })
}

/// The folders of earlier downloads, each with its size.
fn unused(download_dir: &Path, in_use: &[PathBuf]) -> Vec<String> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_ours = |entry: &std::fs::DirEntry| crate::llama::remote::is_hex(&entry.file_name().to_string_lossy(), 16);
    let folders = entries(download_dir).filter(is_ours).map(|entry| entry.path());
    let with_size = |folder: PathBuf| {
        let bytes = entries(&folder).filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        format!("{} ({})", folder.display(), show_size(bytes))
    };
    folders.filter(|folder| !in_use.iter().any(|path| path.starts_with(folder))).map(with_size).collect()
}

/// It ends when the controller goes away, since its progress can then no longer be sent.
pub fn fetch(FetchQuery { site, downloads, endpoint, token }: FetchQuery) -> Result<()> {
    // System units run as other accounts, which must be able to read the files.
    umask(Mode::from_bits_truncate(0o022));
    let home = home_for(site.manager);
    let token = if token.is_some() { token } else { Account::own_token(&home)? };
    let watch = |transfer| send(&Message::<()>::Transfer(transfer));
    let hub = Hub::new(Account { endpoint, token }, &watch);
    downloads.iter().try_for_each(|download| hub.fetch(&download.file, expand_home(&download.path, &home).as_ref()))
}
