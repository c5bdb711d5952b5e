//! The folders that servers save their slots in. They hold prompts, so none outlives its profile's `keep_cache`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::this_host::ThisHost;
use crate::base::files;
use crate::config::Manager;
use crate::deploy::Generation;

/// With `DynamicUser`, an entry of the first is a link into the second.
const OF_SYSTEM_UNITS: [&str; 2] = ["/var/cache", "/var/cache/private"];

pub fn tidy(host: &ThisHost, current: Option<&Generation>) -> Result<()> {
    let servers = current.iter().flat_map(|generation| &generation.servers);
    let keeping = servers.filter(|(_, server)| server.launch.keep_cache.is_some());
    let kept = Vec::from_iter(keeping.flat_map(|(name, _)| [name.clone(), host.renames.process_of(name)]));
    let roots: Vec<PathBuf> = match host.site.manager {
        Manager::System => OF_SYSTEM_UNITS.map(|root| Path::new(root).join(host.site.cache_name())).into(),
        _ => vec![host.layout.caches()],
    };
    for root in roots {
        let entries = std::fs::read_dir(&root).into_iter().flatten().flatten();
        let mut unwanted = entries.filter(|entry| kept.iter().all(|name| entry.file_name() != name.as_str()));
        unwanted.try_for_each(|entry| files::remove(&entry.path()))?;
        // This fails, rightly, on a folder that still holds one.
        let _ = std::fs::remove_dir(root);
    }
    Ok(())
}
