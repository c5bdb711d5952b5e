//! Fetches models. This is no part of a transaction: it only adds files, and may be cut short at any moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{AccessFlags, access};

use super::send;
use super::this_host::{ThisHost, home_for};
use crate::base::files::free_space;
use crate::base::machine::expand_home;
use crate::base::units::show_size;
use crate::config::Site;
use crate::deploy::{BuildSpec, Download, FetchQuery, Message, MissingFiles, Obstacle};
use crate::host::hub;
use crate::host::hub::{Account, FileService, Hub};
use crate::host::store::{DISK_NEEDED, Store};

pub fn missing_files(site: Site, downloads: &[Download], builds: &[BuildSpec]) -> Result<MissingFiles> {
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
    let is_absent = |build: &&BuildSpec| {
        build.pin.as_ref().is_some_and(|pin| Store::at(&build.store, &host.home).build(&pin.content).is_none())
    };
    missing.builds = builds.iter().filter(is_absent).filter_map(BuildSpec::folder).collect();
    missing.obstacles.extend(needed.iter().filter_map(|(folder, &bytes)| obstacle(folder, bytes)));
    Ok(missing)
}

fn obstacle(folder: &Path, bytes: u64) -> Option<Obstacle> {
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
        Obstacle::new(None, message, format!("run `fleet prune`, free some space, or {ELSEWHERE}"))
    })
}

/// It ends when the controller goes away, since its progress can then no longer be sent.
pub fn fetch(FetchQuery { site, downloads, endpoint, token }: FetchQuery) -> Result<()> {
    // System units run as other accounts, which must be able to read the files.
    umask(Mode::from_bits_truncate(0o022));
    let home = home_for(site.manager);
    let token = if token.is_some() { token } else { Account::own_token(&home)? };
    let watch = |transfer| send(&Message::<()>::Transfer(transfer));
    let hub = Hub::new(Account { endpoint, token, service: FileService::Hub }, &watch);
    downloads.iter().try_for_each(|download| hub.fetch(&download.file, expand_home(&download.path, &home).as_ref()))
}
