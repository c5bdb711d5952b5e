//! A host's cards and RAM, each split by server and by kind of memory.

use serde::Serialize;

use crate::base::MIB;
use crate::estimate::Ledger;

#[derive(Serialize)]
pub struct MemoryBar {
    /// None for RAM.
    card: Option<usize>,
    name: String,
    /// Unknown for RAM that is neither declared nor locked.
    total_mib: Option<u64>,
    other_use_mib: u64,
    headroom_mib: u64,
    /// What admission finds lacking, or else has left.
    short_mib: u64,
    spare_mib: Option<u64>,
    shares: Vec<BarShare>,
}

#[derive(Serialize)]
struct BarShare {
    server: String,
    /// Of a card: weights, cache, compute, and the driver with the margin. Of RAM: resident, cache, mapped and growth.
    kinds_mib: [u64; 4],
}

pub fn bars(ledger: &Ledger) -> Vec<MemoryBar> {
    let shortfalls = ledger.shortfalls();
    let short_mib = |card| shortfalls.iter().find(|short| short.card == card).map_or(0, |short| short.bytes / MIB);
    let share = |server: &String, kinds: [u64; 4]| BarShare {
        server: server.clone(),
        kinds_mib: kinds.map(|bytes| bytes.div_ceil(MIB)),
    };
    let card = |(index, account): (usize, &crate::estimate::GpuAccount)| MemoryBar {
        card: Some(index),
        name: account.capacity.card.name.clone(),
        total_mib: Some(account.capacity.card.usable / MIB),
        other_use_mib: account.capacity.other_use / MIB,
        headroom_mib: account.capacity.headroom / MIB,
        short_mib: short_mib(Some(index)),
        spare_mib: u64::try_from(ledger.spare_on(index)).ok().map(|bytes| bytes / MIB),
        shares: account.charges.iter().map(|(server, device)| share(server, device.by_kind())).collect(),
    };
    let ram = MemoryBar {
        card: None,
        name: "RAM".into(),
        total_mib: ledger.ram.total.map(|bytes| bytes / MIB),
        other_use_mib: 0,
        headroom_mib: 0,
        short_mib: short_mib(None),
        spare_mib: None,
        shares: ledger.ram.charges.iter().map(|(server, ram)| share(server, ram.by_kind())).collect(),
    };
    ledger.gpus.iter().enumerate().map(card).chain([ram]).collect()
}
