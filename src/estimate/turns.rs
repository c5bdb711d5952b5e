//! Admission for servers that take turns: each must fit beside the running ones, and some may fit beside each other.

use serde::{Deserialize, Serialize};

use super::{Capacity, Card, Demand, Ledger};
use crate::base::MIB;

/// Their number can grow as a power of the servers'.
const MOST_SETS: usize = 12;
const MOST_STEPS: usize = 4096;

/// What a host's servers may take together. It is all that a gateway is told of the hardware.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub cards: Vec<CardLimit>,
    pub ram_mib: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardLimit {
    pub mib: u64,
    pub is_unified: bool,
}

impl Limits {
    /// With no server running.
    pub fn ledger(&self) -> Ledger {
        let capacity = |limit: &CardLimit| {
            let usable = limit.mib.saturating_mul(MIB);
            let card = Card { usable, is_unified: limit.is_unified, ..Card::of_memory(usable) };
            Capacity { card, other_use: 0, headroom: 0 }
        };
        Ledger::new(self.cards.iter().map(capacity), self.ram_mib.map(|mib| mib.saturating_mul(MIB)))
    }
}

/// The sets of on-demand servers that can be loaded together, and that no other one can join.
#[derive(Debug, Default, PartialEq)]
pub struct LoadableSets {
    pub sets: Vec<Vec<String>>,
    /// Whether there may be more than these.
    pub is_cut_short: bool,
}

impl Ledger {
    /// Of a ledger with no server running.
    pub fn limits(&self) -> Limits {
        let card = |index: usize| CardLimit {
            mib: (self.spare_on(index).max(0) / i128::from(MIB)) as u64,
            is_unified: self.gpus[index].capacity.card.is_unified,
        };
        Limits { cards: (0..self.gpus.len()).map(card).collect(), ram_mib: self.ram.total.map(|bytes| bytes / MIB) }
    }

    /// With the largest of these on each card, and in RAM. It fits just when each of them does.
    pub fn with_largest_of<'a>(&self, on_demand: impl IntoIterator<Item = (&'a str, Demand)>) -> Ledger {
        let mut all = Limits::ledger(&self.limits());
        on_demand.into_iter().for_each(|(name, demand)| all.add(name, demand));
        let mut ledger = self.clone();
        for (account, of_all) in ledger.gpus.iter_mut().zip(all.gpus) {
            account.charges.extend(of_all.charges.into_iter().max_by_key(|(_, device)| device.budget()));
        }
        ledger.ram.charges.extend(all.ram.charges.into_iter().max_by_key(|(_, ram)| ram.required()));
        ledger
    }

    pub fn loadable_sets(&self, on_demand: &[(&str, Demand)]) -> LoadableSets {
        let mut found = LoadableSets::default();
        // Each entry has the servers that are in, their ledger, and the first that is not yet decided on.
        let mut open = vec![(Vec::new(), self.clone(), 0)];
        for _ in 0..MOST_STEPS {
            let Some((members, ledger, next)) = open.pop() else { return found };
            let can_join =
                |index: &usize| !members.contains(index) && ledger.shortfalls_with(&on_demand[*index].1).is_empty();
            match (next..on_demand.len()).find(can_join) {
                Some(index) => {
                    let mut joined = ledger.clone();
                    joined.add(on_demand[index].0, on_demand[index].1.clone());
                    // If it and all after it fit, no set without it is full.
                    if !ledger.has_room_for_all(&on_demand[index..]) {
                        open.push((members.clone(), ledger, index + 1));
                    }
                    open.push(([members, vec![index]].concat(), joined, index + 1));
                }
                None if members.is_empty() || (0..next).any(|index| can_join(&index)) => {}
                None if found.sets.len() == MOST_SETS => break,
                None => found.sets.push(members.iter().map(|index| on_demand[*index].0.into()).collect()),
            }
        }
        LoadableSets { is_cut_short: true, ..found }
    }

    fn has_room_for_all(&self, servers: &[(&str, Demand)]) -> bool {
        let mut ledger = self.clone();
        servers.iter().all(|(name, demand)| {
            let fits = ledger.shortfalls_with(demand).is_empty();
            ledger.add(name, demand.clone());
            fits
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_cards() -> Ledger {
        Limits { cards: vec![CardLimit { mib: 10, is_unified: false }; 2], ram_mib: Some(10) }.ledger()
    }

    fn server(name: &str, card: usize, mib: u64, ram_mib: u64) -> (&str, Demand) {
        (name, Demand::of_totals([(card, mib * MIB)].into_iter(), ram_mib * MIB))
    }

    #[test]
    fn only_full_sets_are_listed_by_card_and_by_ram() {
        let servers = [
            server("a", 0, 9, 1),
            server("b", 0, 5, 1),
            server("c", 0, 5, 8),
            server("d", 1, 9, 2),
            server("e", 1, 11, 1),
        ];
        let found = two_cards().loadable_sets(&servers);
        assert_eq!(found.sets, [["a", "d"], ["b", "c"], ["b", "d"], ["c", "d"]]);
        assert!(!found.is_cut_short);
    }

    #[test]
    fn many_servers_give_one_set_or_the_first_few() {
        assert_eq!(two_cards().loadable_sets(&vec![server("a", 0, 0, 0); 60]).sets.len(), 1);
        let found = two_cards().loadable_sets(&vec![server("a", 0, 2, 0); 60]);
        assert_eq!((found.sets.len(), found.is_cut_short), (MOST_SETS, true));
    }

    #[test]
    fn the_largest_is_taken_on_each_card_and_in_ram() {
        let ledger = two_cards().with_largest_of([server("a", 0, 9, 1), server("b", 0, 5, 12), server("c", 1, 10, 1)]);
        assert_eq!((ledger.spare_on(0), ledger.spare_on(1)), (MIB.into(), 0));
        assert_eq!(Vec::from_iter(ledger.shortfalls().iter().map(ToString::to_string)), ["RAM is 2 MiB short"]);
    }
}
