//! Plans for a host that lacks files which will be fetched before its change begins.

use std::collections::BTreeMap;

use super::{Plan, Wanted};
use crate::deploy::{Download, MissingFiles, Observed, Server};

/// A download, and the bytes of it that the host still lacks.
#[derive(Clone, Debug)]
pub struct Due {
    pub download: Download,
    pub left: u64,
}

/// Each once. A server that `fleet stop` holds counts, since `fleet start` fetches nothing.
pub fn downloads_of(servers: &BTreeMap<String, Server>) -> Vec<Download> {
    let downloads = servers.values().filter(|server| server.is_running).flat_map(|server| &server.downloads);
    let by_path: BTreeMap<&String, &Download> = downloads.map(|download| (&download.path, download)).collect();
    by_path.into_values().cloned().collect()
}

/// The servers as the host should judge them: a file that is to be fetched is no obstacle.
pub fn before_fetching(servers: &BTreeMap<String, Server>, shortfall: &MissingFiles) -> BTreeMap<String, Server> {
    let mut servers = servers.clone();
    for server in servers.values_mut() {
        server.inputs.retain(|input| !shortfall.missing.contains_key(&input.path));
    }
    servers
}

pub fn plan_with_downloads(observed: &Observed, wanted: &Wanted, shortfall: MissingFiles) -> Plan {
    let mut observed = observed.clone();
    // A deployed file that was deleted comes back as it was, so it is drift, and no loss.
    for (name, live) in &mut observed.servers {
        for download in wanted.servers.get(name).into_iter().flat_map(|server| &server.downloads) {
            let is_changed = live.changed_files.contains(&download.path);
            if is_changed && shortfall.missing.contains_key(&download.path) {
                live.changed_files.retain(|path| *path != download.path);
                live.drift.push(format!("{} was deleted or cut short", download.file_name()));
            }
        }
    }
    observed.obstacles.extend(shortfall.obstacles);
    let due = |download: Download| Some(Due { left: *shortfall.missing.get(&download.path)?, download });
    let downloads = downloads_of(&wanted.servers).into_iter().filter_map(due).collect();
    Plan { downloads, ..super::plan(&observed, wanted) }
}
