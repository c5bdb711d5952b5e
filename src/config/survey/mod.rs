//! A whole fleet with its estimates: each server's memory, and each host's total. Nothing here does I/O.

mod measured;
mod probed;
mod subject;

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Blocker, Facts, Fleet, Host, Instance, Profile};
use crate::estimate::{self, Demand, Estimate, Ledger, Workload};
use crate::llama::{Key, Meaning, Value};

pub struct Survey<'a> {
    pub fleet: &'a Fleet,
    pub facts: &'a Facts,
    /// In the order of their names.
    pub servers: Vec<Server<'a>>,
    ledgers: BTreeMap<&'a str, Ledger>,
    /// The same, for hosts that have on-demand servers, with the largest of those.
    fullest: BTreeMap<&'a str, Ledger>,
}

#[derive(Clone, derive_more::Deref)]
pub struct Server<'a> {
    #[deref]
    pub instance: Instance<'a>,
    pub estimate: Result<Estimate, Blocker>,
}

impl<'a> Survey<'a> {
    pub fn new(fleet: &'a Fleet, facts: &'a Facts) -> Survey<'a> {
        Survey::of(fleet, facts, fleet.profiles.iter().map(|profile| Server::new(profile, facts)).collect())
    }

    fn of(fleet: &'a Fleet, facts: &'a Facts, servers: Vec<Server<'a>>) -> Survey<'a> {
        let mut ledgers: BTreeMap<&str, Ledger> =
            fleet.hosts.iter().map(|host| (host.name.as_str(), facts.empty_ledger(&host.name))).collect();
        for server in servers.iter().filter(|server| server.profile.always_runs()) {
            if let (Ok(estimate), Ok(gpus), Some(ledger)) =
                (&server.estimate, &server.gpus, ledgers.get_mut(server.profile.host.name.as_str()))
            {
                ledger.charge(server.name(), estimate, gpus);
            }
        }
        let on_demand = servers.iter().filter(|server| server.profile.is_on_demand());
        let demands =
            on_demand.filter_map(|server| Some((server.profile.host.name.as_str(), (server.name(), server.demand()?))));
        let with_largest =
            |(host, demands): (&'a str, Vec<_>)| Some((host, ledgers.get(host)?.with_largest_of(demands)));
        let fullest = demands.into_group_map().into_iter().filter_map(with_largest).collect();
        Survey { fleet, facts, servers, ledgers, fullest }
    }

    pub fn server(&self, name: &str) -> Option<&Server<'a>> {
        self.servers.binary_search_by_key(&name, |server| server.name()).ok().map(|index| &self.servers[index])
    }

    pub fn on_host(&self, host: &Host) -> impl Iterator<Item = &Server<'a>> {
        self.servers.iter().filter(move |server| server.profile.host.name == host.name)
    }

    /// The running servers of a host that could be estimated.
    ///
    /// # Panics
    /// If the host is not of this fleet.
    pub fn ledger(&self, host: &Host) -> &Ledger {
        &self.ledgers[host.name.as_str()]
    }

    /// The same, with its largest on-demand server on each card and in RAM.
    pub fn fullest(&self, host: &Host) -> &Ledger {
        self.fullest.get(host.name.as_str()).unwrap_or_else(|| self.ledger(host))
    }

    /// What a server must fit beside. A running one must leave room for each that is on demand.
    pub fn neighbours_of(&self, profile: &Profile) -> Ledger {
        if profile.always_runs() { self.fullest(&profile.host) } else { self.ledger(&profile.host) }
            .without(&profile.name)
    }

    /// One host as it would be with this server in the place of its namesake. Other hosts' servers are left out.
    pub fn with<'b>(&'b self, server: Server<'b>) -> Survey<'b> {
        let (name, host) = (server.name(), &server.profile.host);
        let neighbours = self.on_host(host).filter(|other| other.name() != name);
        let mut servers: Vec<Server> = neighbours.cloned().chain([server]).collect();
        servers.sort_by_key(|server| server.name());
        Survey::of(self.fleet, self.facts, servers)
    }
}

impl<'a> Server<'a> {
    pub fn demand(&self) -> Option<Demand> {
        Some(Demand::of(self.estimate.as_ref().ok()?, self.gpus.as_ref().ok()?))
    }

    pub fn new(profile: &'a Profile, facts: &'a Facts) -> Server<'a> {
        let instance = Instance::new(profile, facts);
        let estimate = instance.with_workload(estimate::estimate).and_then(|estimate| {
            let at = |error: &estimate::EstimateError| instance.place(error.key().unwrap_or(Key::Model));
            estimate.map_err(|error| {
                Blocker::fault(at(&error), error.to_string(), "correct it, so that its memory can be estimated")
            })
        });
        let estimate = estimate.map(|estimate| measured::prefer(probed::prefer(estimate, &instance), &instance));
        Server { estimate, instance }
    }
}

impl Instance<'_> {
    /// A workload borrows lists that are made here, so it is lent to a closure.
    pub fn with_workload<T>(&self, act: impl FnOnce(&Workload) -> T) -> Result<T, Blocker> {
        let (profile, resolved) = (self.profile, &self.resolved);
        let arguments = resolved.arguments.iter().map(|argument| &argument.meaning);
        let mut meanings = arguments.chain(resolved.variables.iter().map(|(_, meaning)| meaning));
        if !profile.is_whole || meanings.any(|meaning| matches!(meaning, Meaning::Invalid(_))) {
            return Err(Blocker::reported(profile.start(), format!("profile `{}` has errors", profile.name)));
        }
        let cards: Vec<_> = self.cards()?.into_iter().map(|gpu| &gpu.card).collect();
        let model = self.model()?;
        let loras = [self.digests(Key::Lora)?, self.digests(Key::LoraScaled)?].concat();
        let shards = self.digests(Key::Shards)?;
        let workload = Workload {
            build: self.build.as_deref().ok(),
            backend: profile.runtime.backend,
            cache_types: &profile.runtime.cache_types,
            draft: self.digest(Key::DraftModel)?,
            projector: self.digest(Key::Mmproj)?,
            loras: &loras,
            shards: &shards,
            extra_gpu: &profile.extra_memory.gpus,
            extra_ram: profile.extra_memory.ram,
            ..Workload::new(self.settings(), model, &cards)
        };
        // A command line may leave the number of slots to its build, so only now is its total known.
        if let Some(per_slot) = profile.ctx_per_slot.filter(|_| profile.host.is_bare)
            && let Ok(extent) = estimate::extent(&workload)
        {
            let mut settings = workload.settings.clone();
            settings.set(Key::CtxSize, Value::Int((per_slot * extent.slots) as i64));
            return Ok(act(&Workload { settings: &settings, ..workload }));
        }
        Ok(act(&workload))
    }
}
