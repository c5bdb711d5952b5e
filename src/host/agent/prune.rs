//! Finds the entries of a store that no fleet needs, and deletes them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};

use super::locks;
use super::records::Records;
use super::this_host::ThisHost;
use crate::config::Site;
use crate::deploy::{EntryKind, Generation, Layout, PruneQuery, Run, ServerSpec, UnusedEntry};
use crate::host::probe::process::Process;
use crate::host::store::Store;

/// Returns what is unused or, when it is told what to delete, what it deleted.
pub fn prune(query: PruneQuery) -> Result<Vec<UnusedEntry>> {
    let host = ThisHost::open(query.site.clone())?;
    let run = Run { command: "prune".into(), ..Run::default() };
    let locks =
        (!query.delete.is_empty() && host.layout.data().exists()).then(|| locks::acquire(&host.layout, &run, |_| {}));
    let _locks = locks.transpose()?.transpose().map_err(|holder| anyhow!("it is being changed by {holder}"))?;
    let (store, own) = (Store::at(&query.store, &host.home), real_site(&host));
    let mut used = BTreeSet::from_iter(query.pinned);
    used.extend(entries_of(&own, query.generations)?);
    let mut found = unused(&store, &own, used)?;
    if !query.delete.is_empty() {
        found.retain(|(_, entry)| query.delete.contains(&entry.path));
        found.iter().try_for_each(|(name, _)| store.delete(name))?;
    }
    Ok(found.into_iter().map(|(_, entry)| entry).collect())
}

/// `used` is what this fleet needs. Other fleets, and whatever runs now, keep theirs too.
fn unused(store: &Store, own: &Site, mut used: BTreeSet<String>) -> Result<Vec<(String, UnusedEntry)>> {
    for other in store.users()?.iter().filter(|site| site.state_dir != own.state_dir) {
        used.extend(
            entries_of(other, None).with_context(|| format!("the fleet `{}` uses this store too", other.fleet))?,
        );
    }
    let running = Vec::from_iter(Process::all().filter_map(|process| process.strings("cmdline")).flatten());
    let is_needed = |name: &str| {
        used.contains(name.trim_end_matches(EntryKind::UNFINISHED))
            || running.iter().any(|word| word.contains(&format!("/{name}/")))
            || store.is_being_filled(name)
    };
    let mut found = Vec::from_iter(store.entries().filter(|(name, _)| !is_needed(name)));
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

/// Those of a fleet's latest generations, and of one that is being made.
fn entries_of(site: &Site, latest: Option<u64>) -> Result<Vec<String>> {
    let records = Records::new(Layout::new(&site.state_dir));
    let (record, _) = records.record(site)?;
    let kept = records.history(record.generation.as_ref()).generations.into_iter().rev();
    let coming = records.generation(record.state.generation + 1).ok().flatten();
    let generations = kept.take(latest.map_or(usize::MAX, |count| count as usize)).chain(coming);
    Ok(generations.flat_map(|it| it.servers.into_values()).flat_map(|server| server.entries()).collect())
}

fn real_site(host: &ThisHost) -> Site {
    Site { state_dir: host.layout.root().display().to_string(), card_order: None, ..host.site.clone() }
}

fn stores_of<'a>(host: &ThisHost, servers: impl Iterator<Item = &'a ServerSpec>) -> Vec<Store> {
    let users = servers.filter(|server| !server.entries().is_empty());
    let paths = BTreeSet::from_iter(users.filter_map(|server| Some(&server.build.as_ref()?.store)));
    paths.into_iter().map(|path| Store::at(path, &host.home)).collect()
}

/// Tells other fleets that a generation has entries in a store.
pub fn join_stores(host: &ThisHost, generation: &Generation) -> Result<()> {
    stores_of(host, generation.servers.values()).iter().try_for_each(|store| store.add_user(&real_site(host)))
}

/// For a fleet that is taken down. Its copies go, since they are of no use without its generations.
pub fn leave_stores(host: &ThisHost) -> Result<()> {
    let (own, history) = (real_site(host), host.records.history(host.generation.as_ref()));
    for store in stores_of(host, history.generations.iter().flat_map(|generation| generation.servers.values())) {
        let found = unused(&store, &own, BTreeSet::new()).unwrap_or_default();
        found.iter().filter(|(_, entry)| entry.kind == EntryKind::Copy).try_for_each(|(name, _)| store.delete(name))?;
        store.remove_user(&own)?;
    }
    Ok(())
}
