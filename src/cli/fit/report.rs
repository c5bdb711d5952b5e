//! What `fit` found, in either of its forms, before it is printed.

use crate::check::solve::Change;
use crate::estimate::{Estimate, LayerCache, Ledger};
use crate::llama::gguf::Layers;

#[derive(Default)]
pub struct Report {
    pub hosts: Vec<HostReport>,
    pub unknown: Vec<Unknown>,
}

pub struct HostReport {
    /// None for a bare command line.
    pub name: Option<String>,
    /// Every running server on the host, whether or not it was asked about.
    pub ledger: Ledger,
    /// The servers that were asked about.
    pub servers: Vec<ServerReport>,
}

pub struct ServerReport {
    pub name: String,
    pub is_running: bool,
    /// The host's index for each card of the estimate.
    pub gpus: Vec<usize>,
    pub estimate: Estimate,
    /// Whether it fits beside the other running servers.
    pub fits: bool,
    pub advice: Vec<Change>,
}

/// A server whose memory cannot be estimated.
pub struct Unknown {
    pub name: String,
    pub reason: String,
}

impl Report {
    /// The verdict, unless facts are missing.
    pub fn fits(&self) -> Option<bool> {
        let mut servers = self.hosts.iter().flat_map(|host| &host.servers);
        self.unknown.is_empty().then(|| servers.all(|server| server.fits || !server.is_running))
    }
}

/// Layers whose caches are alike.
pub struct CacheGroup<'a> {
    pub layers: Layers,
    pub example: &'a LayerCache,
    pub bytes: u64,
}

impl ServerReport {
    pub fn cache_groups(&self) -> Vec<CacheGroup<'_>> {
        let traits = |cache: &LayerCache| (cache.k.clone(), cache.v.clone(), cache.cells, cache.head_k, cache.bytes());
        let mut groups: Vec<Vec<&LayerCache>> = Vec::new();
        for cache in &self.estimate.caches {
            match groups.iter_mut().find(|group| traits(group[0]) == traits(cache)) {
                Some(group) => group.push(cache),
                None => groups.push(vec![cache]),
            }
        }
        let groups = groups.into_iter().map(|caches| CacheGroup {
            layers: caches.iter().map(|cache| cache.layer as u16).collect(),
            example: caches[0],
            bytes: caches.iter().map(|cache| cache.bytes()).sum(),
        });
        groups.collect()
    }
}
