//! The memory of some servers and of their hosts, and the verdict.

use super::rewrite::Rewrite;
use crate::base::as_mib;
use crate::check::lint::Finding;
use crate::check::solve::{Advice, NoSolution, Solution, WhatIf, other_errors};
use crate::config::{Host, ProfileState, Server, Survey};
use crate::estimate::{Demand, Estimate, LayerCache, Ledger, LoadableSets, Retype};
use crate::llama::Layers;
use crate::ops::{Answer, EventSink, Selection};

#[derive(Default)]
pub struct MemoryReport {
    pub hosts: Vec<HostMemory>,
    pub unknown: Vec<Unestimated>,
    pub searched: Searched,
    /// A bare command line's solution, as its flags.
    pub flags: Option<String>,
    /// The profile's file with the solution, not yet saved; or why it must not be.
    pub rewrite: Option<anyhow::Result<Rewrite>>,
    /// The fit table, in Markdown.
    pub table: Option<String>,
}

#[derive(Default)]
pub enum Searched {
    #[default]
    NotAsked,
    /// The search could not start.
    LackedFacts { was_solving: bool },
    /// `estimates` is how many it took.
    Solved { outcome: Result<Solution, NoSolution>, estimates: usize },
}

pub struct HostMemory {
    /// None for a bare command line.
    pub name: Option<String>,
    /// Every running server on the host, whether or not it was asked about, with the largest of those on demand.
    pub ledger: Ledger,
    /// All of its on-demand servers, and those of them that can be loaded together.
    pub on_demand: Vec<String>,
    pub loadable: LoadableSets,
    /// The servers that were asked about.
    pub servers: Vec<ServerMemory>,
}

pub struct ServerMemory {
    pub name: String,
    pub state: ProfileState,
    /// The host's index for each card of the estimate.
    pub gpus: Vec<usize>,
    pub estimate: Estimate,
    /// Whether it fits beside the other running servers.
    pub fits: bool,
    pub advice: Vec<Advice>,
    /// What lint refuses it for, apart from memory.
    pub errors: Vec<Finding>,
}

/// A server whose memory cannot be estimated.
#[derive(serde::Serialize)]
pub struct Unestimated {
    pub name: String,
    pub reason: String,
}

impl MemoryReport {
    pub fn servers(&self) -> impl Iterator<Item = &ServerMemory> {
        self.hosts.iter().flat_map(|host| &host.servers)
    }

    /// The verdict, unless facts are missing.
    pub fn fits(&self) -> Option<bool> {
        self.unknown
            .is_empty()
            .then(|| self.servers().all(|server| server.fits || server.state == ProfileState::Stopped))
    }

    pub fn answer(&self) -> Answer {
        match &self.searched {
            Searched::NotAsked => self.fits().map_or(Answer::CouldNotRun, Answer::from),
            Searched::LackedFacts { .. } => Answer::CouldNotRun,
            Searched::Solved { outcome, .. } => outcome.is_ok().into(),
        }
    }
}

impl HostMemory {
    /// What admission finds lacking of a card, or of RAM for none.
    pub fn shortfall(&self, card: Option<usize>) -> Option<u64> {
        self.ledger.shortfalls().into_iter().find(|short| short.card == card).map(|short| short.bytes)
    }
}

pub(super) fn report(survey: &Survey, selection: &Selection, retypes: &[Retype]) -> MemoryReport {
    let mut report = MemoryReport::default();
    let errors = other_errors(survey);
    for host in &survey.fleet.hosts {
        let chosen = Vec::from_iter(survey.on_host(host).filter(|server| selection.has(server.profile)));
        if chosen.is_empty() {
            continue;
        }
        // A neighbour that cannot be estimated leaves the verdict as open as a chosen server does.
        for server in survey.on_host(host).filter(|server| !server.profile.is_stopped()) {
            if let Err(blocker) = &server.estimate {
                report.unknown.push(Unestimated { name: server.name().into(), reason: blocker.to_string() });
            }
        }
        report.hosts.push(host_memory(survey, host, &chosen, retypes, &errors));
    }
    report
}

fn host_memory(survey: &Survey, host: &Host, chosen: &[&Server], retypes: &[Retype], errors: &[Finding]) -> HostMemory {
    let mut ledger = survey.ledger(host).clone();
    let on_demand = survey.on_host(host).filter(|server| server.profile.is_on_demand());
    let mut on_demand = Vec::from_iter(on_demand.filter_map(|server| Some((server.name(), server.demand()?))));
    let mut estimated = Vec::new();
    for &server in chosen {
        let what_if = WhatIf::of(survey, server).and_then(|what_if| what_if.retyped(retypes));
        let (Ok(mut estimate), Ok(what_if)) = (server.estimate.clone(), what_if) else { continue };
        if !retypes.is_empty() {
            estimate = what_if.estimate(&[]).unwrap_or(estimate);
            if let Some((_, demand)) = on_demand.iter_mut().find(|(name, _)| *name == server.name()) {
                *demand = Demand::of(&estimate, &what_if.gpus);
            } else if server.profile.always_runs() {
                ledger = ledger.without(server.name());
                ledger.charge(server.name(), &estimate, &what_if.gpus);
            }
        }
        estimated.push((server.profile, what_if, estimate));
    }

    let (fullest, mut servers) = (ledger.with_largest_of(on_demand.iter().cloned()), Vec::new());
    for (profile, mut what_if, estimate) in estimated {
        what_if.neighbours = if profile.always_runs() { &fullest } else { &ledger }.without(&profile.name);
        let fits = what_if.has_room_for(&estimate);
        servers.push(ServerMemory {
            name: profile.name.clone(),
            state: profile.state,
            advice: if fits { Vec::new() } else { what_if.advise() },
            errors: errors.iter().filter(|error| error.profiles.contains(&profile.name)).cloned().collect(),
            gpus: what_if.gpus,
            estimate,
            fits,
        });
    }
    HostMemory {
        name: (!host.is_bare).then(|| host.name.clone()),
        servers,
        loadable: ledger.loadable_sets(&on_demand),
        on_demand: on_demand.iter().map(|(name, _)| name.to_string()).collect(),
        ledger: fullest,
    }
}

/// Says which of the chosen servers the report leaves out, or estimates for another build than their own.
pub(super) fn remark_on(survey: &Survey, selection: &Selection, events: &dyn EventSink) {
    for server in survey.servers.iter().filter(|server| selection.has(server.profile)) {
        let name = server.name();
        match (&server.estimate, &server.build) {
            (Err(blocker), _) if server.profile.is_stopped() => {
                events.warning(format!("`{name}` is stopped, and has no estimate: {blocker}"))
            }
            (Ok(_), Err(blocker)) => {
                events.note(format!("`{name}` is estimated for the newest build, since {blocker}"))
            }
            _ => {}
        }
    }
}

/// Layers whose caches are alike.
#[derive(serde::Serialize)]
pub struct CacheGroup<'a> {
    pub layers: Layers,
    pub type_k: &'a str,
    pub type_v: Option<&'a str>,
    pub cells: u64,
    #[serde(rename = "mib", serialize_with = "as_mib")]
    pub bytes: u64,
    #[serde(skip)]
    pub example: &'a LayerCache,
}

impl ServerMemory {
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
            type_k: &caches[0].k.name,
            type_v: caches[0].v.as_ref().map(|kind| kind.name.as_str()),
            cells: caches[0].cells,
            example: caches[0],
            bytes: caches.iter().map(|cache| cache.bytes()).sum(),
        });
        groups.collect()
    }
}
