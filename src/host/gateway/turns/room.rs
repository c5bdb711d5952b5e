//! The scheduler's questions to admission. Servers are known by their index, and a claim by the one after the last.

use std::collections::BTreeSet;

use super::scheduler::Situation;
use crate::deploy::Footprint;
use crate::estimate::{Ledger, Limits, Shortfall};

pub struct Room<'a> {
    /// With the servers that always run.
    ledger: Ledger,
    footprints: Vec<&'a Footprint>,
}

impl<'a> Room<'a> {
    pub fn new(limits: &Limits, host: &'a Situation) -> Room<'a> {
        let mut ledger = limits.ledger();
        host.tenants.iter().for_each(|tenant| ledger.add("", tenant.demand()));
        Room { ledger, footprints: host.contenders.iter().map(|server| &server.footprint).chain(host.claim).collect() }
    }

    fn shortfalls(&self, server: usize, beside: &BTreeSet<usize>) -> Vec<Shortfall> {
        let mut ledger = self.ledger.clone();
        beside.iter().for_each(|other| ledger.add("", self.footprints[*other].demand()));
        ledger.shortfalls_with(&self.footprints[server].demand())
    }

    pub fn shortfalls_alone(&self, server: usize) -> Vec<Shortfall> {
        self.shortfalls(server, &BTreeSet::new())
    }

    /// Those of the others that hold some of a card, or of the RAM, that would be short.
    pub fn in_the_way(&self, server: usize, beside: &BTreeSet<usize>) -> BTreeSet<usize> {
        let shortfalls = self.shortfalls(server, beside);
        let holds = |other: usize, short: &Shortfall| {
            short.card.is_none_or(|card| self.footprints[other].cards.contains_key(&card))
        };
        beside.iter().copied().filter(|other| shortfalls.iter().any(|short| holds(*other, short))).collect()
    }

    /// Whether unloading none of the others would help it.
    pub fn fits(&self, server: usize, beside: &BTreeSet<usize>) -> bool {
        self.in_the_way(server, beside).is_empty()
    }

    /// A card that has room for it as declared, and not here. RAM is left to the kernel, which can make some.
    pub fn taken_by_others(&self, server: usize, declared: &Room) -> Option<Shortfall> {
        let overruled = declared.shortfalls_alone(server);
        let is_taken = |short: &Shortfall| short.card.is_some() && overruled.iter().all(|it| it.card != short.card);
        self.shortfalls_alone(server).into_iter().find(is_taken)
    }

    pub fn can_load_now(&self, server: usize, beside: &BTreeSet<usize>, declared: &Room) -> bool {
        self.fits(server, beside) && self.taken_by_others(server, declared).is_none()
    }
}
