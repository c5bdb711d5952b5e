//! Adds up the servers on one host, card by card and in RAM.

use super::{DeviceUse, Estimate, RamUse};
use crate::estimate::cards::Card;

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
        if self.charges.is_empty() { 0 } else { (-self.spare()).clamp(0, u64::MAX.into()) as u64 }
    }

    pub fn fits(&self) -> bool {
        self.shortfall() == 0
    }

    fn spare(&self) -> i128 {
        self.free() - i128::from(self.capacity.headroom)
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

#[derive(Clone, Debug, PartialEq)]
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
        let Some(total) = self.total else { return RamVerdict::Unknown };
        match total.checked_sub(sum.required()) {
            None => RamVerdict::DoesNotFit,
            Some(left) if sum.growth > left => RamVerdict::GrowthExceeds,
            Some(left) if sum.mapped > left => RamVerdict::MappedExceeds,
            Some(_) => RamVerdict::Fits,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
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
        let ram = self.ram_use(estimate, gpus);
        self.ram.charges.push((name.into(), ram));
        for device in &estimate.devices {
            if let Some(account) = gpus.get(device.gpu).and_then(|&index| self.gpus.get_mut(index)) {
                account.charges.push((name.into(), device.clone()));
            }
        }
    }

    /// Too little RAM for growth or for mapped weights is a matter for warnings, not for this verdict.
    pub fn fits(&self) -> bool {
        self.gpus.iter().all(GpuAccount::fits) && self.ram.verdict() != RamVerdict::DoesNotFit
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
        estimate.devices.iter().all(|device| self.spare_on(gpus[device.gpu]) >= device.budget().into())
            && self.ram_spare_beside(estimate, gpus).is_none_or(|spare| spare >= 0)
    }

    /// What is left of a card beyond its headroom.
    pub fn spare_on(&self, index: usize) -> i128 {
        self.gpus.get(index).map_or(0, GpuAccount::spare)
    }

    /// What would be left of the RAM, if that is known, with one more server running.
    pub fn ram_spare_beside(&self, estimate: &Estimate, gpus: &[usize]) -> Option<i128> {
        let required = self.ram.sum().required().saturating_add(self.ram_use(estimate, gpus).required());
        Some(i128::from(self.ram.total?) - i128::from(required))
    }

    fn accounts<'a>(
        &'a self,
        estimate: &'a Estimate,
        gpus: &[usize],
    ) -> impl Iterator<Item = (&'a GpuAccount, &'a DeviceUse)> {
        estimate.devices.iter().filter_map(|device| Some((self.gpus.get(*gpus.get(device.gpu)?)?, device)))
    }

    fn ram_use(&self, estimate: &Estimate, gpus: &[usize]) -> RamUse {
        let unified = self.accounts(estimate, gpus).filter(|(account, _)| account.capacity.card.is_unified);
        RamUse {
            resident: estimate.ram.resident + unified.map(|(_, device)| device.budget()).sum::<u64>(),
            ..estimate.ram
        }
    }
}
