//! Asking a host's build for a server's buffers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Launch, Observed, ServerSpec, Share};
use crate::base::MIB;
use crate::estimate::{Demand, Ledger, Shortfall};
use crate::llama::{Breakdown, Sizing};

/// A process with a vocabulary and the driver's libraries.
const PASS_RAM_MIB: u64 = 768;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeQuery {
    /// The server's command, without its secrets, its address and its other files.
    pub launch: Launch,
    pub sizing: Sizing,
    /// What asking takes of each card, by index, and of RAM.
    pub needs_mib: BTreeMap<usize, u64>,
    pub ram_mib: u64,
    /// The most that the buffers may take of each card before the server is refused. Empty where its profile overrules that.
    pub room_mib: BTreeMap<usize, u64>,
}

/// How asking ended, unless it failed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probed {
    Said(Breakdown),
    /// Why it must wait for an apply.
    Postponed(String),
}

impl ProbeQuery {
    pub fn new(launch: Launch, sizing: Sizing, server: &ServerSpec) -> ProbeQuery {
        let (need, ram_mib): (fn(&Share) -> u64, _) = match sizing {
            Sizing::FittingPass => (|share| share.overhead_mib, PASS_RAM_MIB),
            Sizing::DryRun => (|share| share.budget_mib, server.ram_mib),
        };
        let needs_mib = server.shares.iter().map(|(card, share)| (*card, need(share))).collect();
        ProbeQuery { launch, sizing, needs_mib, ram_mib, room_mib: BTreeMap::new() }
    }

    /// What a host lacks for it, beside the budgets of all that is loaded there or may start by itself.
    pub fn shortfall(&self, empty: &Ledger, observed: &Observed) -> Option<Shortfall> {
        let mut ledger = empty.clone();
        for (name, server) in observed.deployed_servers() {
            let is_loaded = observed.servers.get(&name).is_some_and(|live| live.state.may_hold_memory());
            if is_loaded || (server.is_running && !server.is_on_demand() && !observed.held.contains(&name)) {
                ledger.add(&name, server.demand());
            }
        }
        let needs = self.needs_mib.iter().map(|(card, mib)| (*card, mib * MIB));
        ledger.shortfalls_with(&Demand::of_totals(needs, self.ram_mib * MIB)).into_iter().next()
    }

    /// Why a server with these buffers must not be started.
    pub fn refusal(&self, said: &Breakdown) -> Option<String> {
        said.gpus.iter().find_map(|(position, sizes)| {
            let (card, mib) = (self.launch.gpus.get(*position)?, sizes.total_mib());
            let room = self.room_mib.get(card).filter(|room| mib > **room)?;
            Some(format!(
                "its build needs {mib} MiB of buffers on card {card}, and there is room for {room}; see `fleet fit`"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llama::Sizes;

    #[test]
    fn buffers_are_held_to_the_room_on_the_card_that_they_are_on() {
        let args = "supervise --name a --state-dir s --backend cuda --gpus 3,1 --start-timeout 1s --stall-timeout 1s \
                    --drain-timeout 1s --restart-limit 1 --restart-window 1s -- llama-server";
        let launch = Launch::from_args(&Vec::from_iter(args.split_whitespace().map(String::from))).unwrap();
        let room_mib = [(1, 100), (3, 900)].into();
        let query =
            ProbeQuery { launch, sizing: Sizing::FittingPass, needs_mib: BTreeMap::new(), ram_mib: 0, room_mib };
        let said = |position, compute_mib| Breakdown {
            gpus: [(position, Sizes { weights_mib: 60, context_mib: 30, compute_mib })].into(),
            ..Breakdown::default()
        };
        assert_eq!([said(0, 11), said(1, 10)].map(|said| query.refusal(&said)), [None, None]);
        assert!(query.refusal(&said(1, 11)).unwrap().contains("101 MiB of buffers on card 1"));
    }
}
