//! Admission: whether these servers fit this host, card by card and in RAM. Every command's verdict comes from here.
//!
//! It counts whole MiB, as a host's state does, so that a server is judged alike as a profile and as it is deployed.

use std::fmt;
use std::iter::once;

use super::{Buffers, DeviceUse, Estimate, RamUse};
use crate::base::units::{MIB, show_size};
use crate::estimate::cards::Card;

/// What one running server takes of its host.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// By the host's index for each card.
    pub cards: Vec<(usize, DeviceUse)>,
    pub ram: RamUse,
}

impl Demand {
    /// `gpus` gives the host's index for each card of the estimate's workload.
    pub fn of(estimate: &Estimate, gpus: &[usize]) -> Demand {
        let cards = estimate.devices.iter().filter_map(|device| Some((*gpus.get(device.gpu)?, device.clone())));
        Demand { cards: cards.collect(), ram: estimate.ram }
    }

    /// From totals alone, which is all that a host keeps. `budgets` are by card index.
    pub fn of_totals(budgets: impl Iterator<Item = (usize, u64)>, required_ram: u64) -> Demand {
        let device =
            |budget| DeviceUse { buffers: Buffers { other: budget, ..Buffers::default() }, ..DeviceUse::default() };
        let cards = budgets.map(|(index, budget)| (index, device(budget))).collect();
        Demand { cards, ram: RamUse { resident: required_ram, ..RamUse::default() } }
    }
}

/// What has to be saved of a card or of RAM before the servers fit. A card's headroom counts as taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// The card's index, or none for RAM.
    pub card: Option<usize>,
    pub bytes: u64,
}

impl Shortfall {
    fn of(card: Option<usize>, spare: i128) -> Option<Shortfall> {
        (spare < 0).then(|| Shortfall { card, bytes: u64::try_from(-spare).unwrap_or(u64::MAX) })
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.card {
            Some(index) => write!(f, "card {index} is {} short", show_size(self.bytes)),
            None => write!(f, "RAM is {} short", show_size(self.bytes)),
        }
    }
}

/// What is left of `room` once each of these is taken, in whole MiB. It is negative when they are too much.
fn spare(room: i128, taken: impl Iterator<Item = u64>) -> i128 {
    room - room.rem_euclid(MIB.into()) - taken.map(|bytes| i128::from(whole_mib(bytes))).sum::<i128>()
}

fn whole_mib(bytes: u64) -> u64 {
    bytes.div_ceil(MIB).saturating_mul(MIB)
}

/// A card, and what is not to be spent of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    pub card: Card,
    /// Held by a desktop or other programs.
    pub other_use: u64,
    /// To be left free.
    pub headroom: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GpuAccount {
    pub capacity: Capacity,
    /// Each server's name and share.
    pub charges: Vec<(String, DeviceUse)>,
}

impl GpuAccount {
    pub fn budget(&self) -> u64 {
        self.charges.iter().map(|(_, device)| device.budget()).fold(0, u64::saturating_add)
    }

    /// Negative when the card is overfilled.
    pub fn free(&self) -> i128 {
        i128::from(self.capacity.card.usable) - i128::from(self.capacity.other_use) - i128::from(self.budget())
    }

    /// The bytes to save before the headroom is free. A card that no server uses is never short.
    pub fn shortfall(&self) -> u64 {
        Shortfall::of(None, self.spare()).filter(|_| !self.charges.is_empty()).map_or(0, |short| short.bytes)
    }

    pub fn fits(&self) -> bool {
        self.shortfall() == 0
    }

    fn spare(&self) -> i128 {
        let Capacity { card, other_use, headroom } = &self.capacity;
        let room = i128::from(card.usable) - i128::from(*other_use) - i128::from(*headroom);
        spare(room, self.charges.iter().map(|(_, device)| device.budget()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RamVerdict {
    Fits,
    /// The host's RAM is not known.
    Unknown,
    /// Mapped weights will be read from disk again and again. It works, slowly.
    MappedExceeds,
    /// It starts, but prompt caches and checkpoints can outgrow RAM.
    GrowthExceeds,
    DoesNotFit,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RamAccount {
    pub total: Option<u64>,
    /// Each server's name and share. What it takes of a card with unified memory counts as resident.
    pub charges: Vec<(String, RamUse)>,
}

impl RamAccount {
    pub fn sum(&self) -> RamUse {
        let sum = |part: fn(&RamUse) -> u64| self.charges.iter().map(|(_, ram)| part(ram)).fold(0, u64::saturating_add);
        RamUse {
            resident: sum(|ram| ram.resident),
            mapped: sum(|ram| ram.mapped),
            kv: sum(|ram| ram.kv),
            growth: sum(|ram| ram.growth),
        }
    }

    pub fn verdict(&self) -> RamVerdict {
        let sum = self.sum();
        match self.spare() {
            None => RamVerdict::Unknown,
            Some(..0) => RamVerdict::DoesNotFit,
            Some(left) if i128::from(sum.growth) > left => RamVerdict::GrowthExceeds,
            Some(left) if i128::from(sum.mapped) > left => RamVerdict::MappedExceeds,
            Some(_) => RamVerdict::Fits,
        }
    }

    fn spare(&self) -> Option<i128> {
        Some(spare(self.total?.into(), self.charges.iter().map(|(_, ram)| ram.required())))
    }
}

/// A host, and the servers that run on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// In the order of the host's cards.
    pub gpus: Vec<GpuAccount>,
    pub ram: RamAccount,
}

impl Ledger {
    pub fn new(gpus: impl IntoIterator<Item = Capacity>, ram: Option<u64>) -> Self {
        let gpus = gpus.into_iter().map(|capacity| GpuAccount { capacity, charges: Vec::new() }).collect();
        Self { gpus, ram: RamAccount { total: ram, charges: Vec::new() } }
    }

    /// Adds a running server. `gpus` gives the host's index for each card of its workload.
    pub fn charge(&mut self, name: &str, estimate: &Estimate, gpus: &[usize]) {
        self.add(name, Demand::of(estimate, gpus));
    }

    pub fn add(&mut self, name: &str, demand: Demand) {
        self.ram.charges.push((name.into(), self.ram_use(&demand)));
        for (index, device) in demand.cards {
            if let Some(account) = self.gpus.get_mut(index) {
                account.charges.push((name.into(), device));
            }
        }
    }

    /// What the host lacks for its servers. Too little RAM for growth or for mapped weights is only worth a warning.
    pub fn shortfalls(&self) -> Vec<Shortfall> {
        let used = self.gpus.iter().enumerate().filter(|(_, account)| !account.charges.is_empty());
        self.shortfalls_on(used.map(|(index, _)| (index, 0)), self.ram.spare())
    }

    /// What it would lack with one more server, on that server's cards and in RAM. A card that it lacks has nothing.
    pub fn shortfalls_with(&self, demand: &Demand) -> Vec<Shortfall> {
        let more = demand.cards.iter().map(|(index, device)| (*index, device.budget()));
        self.shortfalls_on(more, self.ram_spare_with(demand))
    }

    /// What would be left of its tightest card; or of the RAM, where it has no card or that is short.
    pub fn least_spare_with(&self, demand: &Demand) -> Option<i128> {
        let cards = demand.cards.iter().map(|(index, device)| spare(self.spare_on(*index), once(device.budget())));
        cards.chain(self.ram_spare_with(demand).filter(|&ram| ram < 0 || demand.cards.is_empty())).min()
    }

    fn shortfalls_on(&self, more: impl Iterator<Item = (usize, u64)>, ram_spare: Option<i128>) -> Vec<Shortfall> {
        let cards = more.map(|(index, bytes)| (Some(index), spare(self.spare_on(index), once(bytes))));
        let ram = ram_spare.map(|spare| (None, spare));
        cards.chain(ram).filter_map(|(card, spare)| Shortfall::of(card, spare)).collect()
    }

    pub fn fits(&self) -> bool {
        self.shortfalls().is_empty()
    }

    /// The host as one server finds it: with only its neighbours running.
    pub fn without(&self, name: &str) -> Self {
        let mut ledger = self.clone();
        ledger.gpus.iter_mut().for_each(|account| account.charges.retain(|(other, _)| other != name));
        ledger.ram.charges.retain(|(other, _)| other != name);
        ledger
    }

    /// Whether one more server would fit on its cards and in RAM.
    pub fn has_room_for(&self, estimate: &Estimate, gpus: &[usize]) -> bool {
        self.shortfalls_with(&Demand::of(estimate, gpus)).is_empty()
    }

    /// What is left of a card beyond its headroom.
    pub fn spare_on(&self, index: usize) -> i128 {
        self.gpus.get(index).map_or(0, GpuAccount::spare)
    }

    /// What would be left of the RAM, if that is known, with one more server running.
    pub fn ram_spare_beside(&self, estimate: &Estimate, gpus: &[usize]) -> Option<i128> {
        self.ram_spare_with(&Demand::of(estimate, gpus))
    }

    fn ram_spare_with(&self, demand: &Demand) -> Option<i128> {
        Some(spare(self.ram.spare()?, once(self.ram_use(demand).required())))
    }

    fn ram_use(&self, demand: &Demand) -> RamUse {
        let is_unified = |index: usize| self.gpus.get(index).is_some_and(|account| account.capacity.card.is_unified);
        let unified = demand.cards.iter().filter(|(index, _)| is_unified(*index));
        let budgets = unified.map(|(_, device)| whole_mib(device.budget()));
        RamUse { resident: budgets.fold(demand.ram.resident, u64::saturating_add), ..demand.ram }
    }
}
