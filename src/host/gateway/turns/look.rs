//! Reads what other programs leave to our servers.

use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::reach::Reachable;
use super::steering;
use crate::base::MIB;
use crate::deploy::{CardReading, GatewayTable, Order, Tenant};
use crate::host::gateway::servers::read_status;
use crate::host::probe::available_ram;
use crate::host::probe::process::Process;

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_BYTES: u64 = 1 << 20;

pub async fn look(table: &GatewayTable) -> Reachable {
    let on_demand = Vec::from_iter(table.gates.values().filter_map(|gate| gate.as_tenant()));
    let mut cards = Vec::new();
    for server in on_demand.iter().filter(|server| !server.footprint.cards.is_empty()) {
        if let Ok(Some(read)) = tokio::time::timeout(TIMEOUT, read_cards(&server.run_dir)).await {
            cards = read;
            break;
        }
    }
    let others = table.tenants.iter().filter(|tenant| on_demand.iter().all(|server| server.process != tenant.process));
    let with_pid = |server: &'_ Tenant| Some((read_status(&server.run_dir)?.pid?, server.footprint.clone()));
    let ours = Vec::from_iter(on_demand.iter().chain(others).filter_map(with_pid));

    let of_card = |(index, card): (usize, &CardReading)| {
        // Where the driver cannot tell a server from other processes, it is taken to hold its budget.
        let held = ours.iter().filter_map(|(pid, footprint)| {
            let is_its =
                |(holder, _): &&(u32, u64)| Process::find(*holder).is_some_and(|process| process.group == *pid);
            let measured = card.processes.iter().filter(is_its).map(|(_, mib)| *mib).reduce(u64::saturating_add);
            measured.or(footprint.cards.get(&index).copied())
        });
        held.fold(card.free_mib.unwrap_or(u64::MAX), u64::saturating_add)
    };
    let is_unified = table.spec.limits.iter().flat_map(|limits| &limits.cards).any(|card| card.is_unified);
    let held_ram: u64 =
        ours.iter().flat_map(|(pid, _)| Process::family(*pid)).map(|process| process.private_bytes()).sum();
    // What a server holds of a unified card shows in none of its own figures.
    let on_cards = ours.iter().filter(|_| is_unified).flat_map(|(_, footprint)| footprint.cards.values()).sum::<u64>();
    Reachable {
        cards: cards.iter().enumerate().map(of_card).collect(),
        ram: (available_ram() + held_ram) / MIB + on_cards,
    }
}

async fn read_cards(run_dir: &Path) -> Option<Vec<CardReading>> {
    let mut answer = Vec::new();
    steering::open(run_dir, Order::Look).await.ok()?.take(MOST_BYTES).read_to_end(&mut answer).await.ok()?;
    serde_json::from_slice(&answer).ok()
}
