//! Plans for a host that lacks files which will be fetched before its change begins.

use std::collections::BTreeMap;

use super::types::{PendingDownload, Wanted};
use crate::deploy::{BuildSpec, Download, InputKind, MissingFiles, Observed, ServerSpec};

/// Each once. A server that `fleet stop` holds counts, since `fleet start` fetches nothing.
pub fn downloads_of(servers: &BTreeMap<String, ServerSpec>) -> Vec<Download> {
    let downloads = servers.values().filter(|server| server.is_running).flat_map(|server| &server.downloads);
    let by_path: BTreeMap<&String, &Download> = downloads.map(|download| (&download.path, download)).collect();
    by_path.into_values().cloned().collect()
}

/// The same for the builds that fleet gets.
pub fn builds_of(servers: &BTreeMap<String, ServerSpec>) -> Vec<BuildSpec> {
    let builds = servers.values().filter(|server| server.is_running).filter_map(|server| server.build.as_ref());
    BTreeMap::from_iter(builds.filter_map(|build| Some((build.folder()?, build.clone())))).into_values().collect()
}

fn lacks(missing: &MissingFiles, build: &BuildSpec) -> bool {
    build.folder().is_some_and(|folder| missing.builds.contains(&folder))
}

pub fn pending_builds(wanted: &Wanted, missing: &MissingFiles) -> Vec<BuildSpec> {
    builds_of(&wanted.servers).into_iter().filter(|build| lacks(missing, build)).collect()
}

/// The servers as the host should judge them: a file that is to be fetched is no obstacle.
pub fn before_fetching(servers: &BTreeMap<String, ServerSpec>, missing: &MissingFiles) -> BTreeMap<String, ServerSpec> {
    let mut servers = servers.clone();
    for server in servers.values_mut() {
        let lacks_build = server.build.as_ref().is_some_and(|build| lacks(missing, build));
        server.inputs.retain(|input| {
            !missing.bytes_left.contains_key(&input.path) && (input.kind != InputKind::Program || !lacks_build)
        });
    }
    servers
}

/// The host as the change will find it.
pub fn once_fetched(observed: &Observed, wanted: &Wanted, missing: &MissingFiles) -> Observed {
    let mut observed = observed.clone();
    // A deployed file that was deleted comes back as it was, so it is drift, and no loss.
    for (name, live) in &mut observed.servers {
        live.changed_files.retain(|path| !missing.builds.iter().any(|folder| path.starts_with(folder)));
        for download in wanted.servers.get(name).into_iter().flat_map(|server| &server.downloads) {
            let is_changed = live.changed_files.contains(&download.path);
            if is_changed && missing.bytes_left.contains_key(&download.path) {
                live.changed_files.retain(|path| *path != download.path);
                live.drift.push(format!("{} was deleted or cut short", download.file_name()));
            }
        }
    }
    observed.obstacles.extend(missing.obstacles.iter().cloned());
    observed
}

pub fn pending(wanted: &Wanted, missing: &MissingFiles) -> Vec<PendingDownload> {
    let pending =
        |download: Download| Some(PendingDownload { left: *missing.bytes_left.get(&download.path)?, download });
    downloads_of(&wanted.servers).into_iter().filter_map(pending).collect()
}
