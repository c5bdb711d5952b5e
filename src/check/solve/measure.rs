//! What a search charges a server.

use super::WhatIf;
use crate::estimate::{Demand, DeviceUse, Estimate};

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Budget,
    /// The budget, were there no gaps in compute buffers.
    Floor,
}

impl Measure {
    pub fn of(self, device: &DeviceUse) -> u64 {
        device.budget() - if self == Measure::Floor { device.waste } else { 0 }
    }

    pub fn fits(self, what_if: &WhatIf, estimate: &Estimate) -> bool {
        let cards = estimate.devices.iter().map(|device| (what_if.gpus[device.gpu], self.of(device)));
        let forgiven = if self == Measure::Floor { estimate.ram_waste } else { 0 };
        let demand = Demand::of_totals(cards, estimate.ram.required().saturating_sub(forgiven));
        what_if.neighbours.shortfalls_with(&demand).is_empty()
    }
}
