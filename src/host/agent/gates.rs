//! Opens and closes the servers' gates through a change, by editing the gateway's table.
//!
//! On a host that has no gateway there is no table, and all of this does nothing.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::gateway;
use super::start::OnProgress;
use super::this_host::ThisHost;
use super::turns::under_way;
use crate::base::{count, files};
use crate::deploy::{
    Footprint, Gate, GateState, GatewaySpec, GatewayTable, Generation, OnDemand, Progress, RelayReport, Retired,
    ServerSpec,
};
use crate::host::probe::process::Process;

const POLL: Duration = Duration::from_millis(20);
/// For the requests of a gateway that is being removed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
/// For a port that a server or a replaced unit has only just given up.
const BIND_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Gates<'a> {
    pub host: &'a ThisHost,
    pub events: OnProgress<'a>,
}

impl Gates<'_> {
    fn table(&self) -> Option<GatewayTable> {
        files::read_json(&self.host.layout.gateway_table()).ok().flatten()
    }

    /// It holds any key that a profile spells out. Once this returns, every relay acts on it.
    fn write(&self, table: &GatewayTable) -> Result<()> {
        if files::ensure(&self.host.layout.gateway_table(), &serde_json::to_vec(table)?, files::PRIVATE)? {
            gateway::relays(self.host);
        }
        Ok(())
    }

    pub(super) fn edit(&self, change: impl FnOnce(&mut GatewayTable)) -> Result<()> {
        let Some(mut table) = self.table() else { return Ok(()) };
        change(&mut table);
        self.write(&table)
    }

    fn gate(&self, name: &str, server: &ServerSpec, state: GateState) -> Option<Gate> {
        let (process, expect) = (self.host.renames.process_of(name), &server.expect);
        Some(Gate {
            state,
            route: server.route.clone().filter(|_| server.is_running)?,
            slots: expect.slots,
            ctx_per_slot: expect.ctx_per_slot,
            service: expect.service,
            run_dir: self.host.run_dir(&process),
            process,
            is_private: true,
            on_demand: server
                .is_on_demand()
                .then(|| OnDemand { footprint: Footprint::of(server), rules: server.turns }),
        })
    }

    /// As it should be once a generation is in force.
    fn table_of(&self, generation: &Generation, held: &BTreeSet<String>) -> Option<GatewayTable> {
        let state = |name| if held.contains(name) { GateState::Held } else { GateState::Open };
        let gates = generation
            .servers
            .iter()
            .filter_map(|(name, server)| Some((name.clone(), self.gate(name, server, state(name))?)));
        Some(GatewayTable {
            spec: generation.gateway.clone()?,
            home: generation.pins.home.clone(),
            gates: gates.collect(),
            tenants: self.host.tenants_of(generation),
            change: None,
        })
    }

    /// Gives the gateway a generation's ports, all at once, so that none closes on its way to another server. A server
    /// that it already has keeps its gate as it is, and one that is new waits behind a closed one if it is `starting`.
    pub fn prepare(
        &self,
        generation: &Generation,
        held: &BTreeSet<String>,
        starting: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let Some(goal) = self.table_of(generation, held) else { return Ok(()) };
        let mut table = self.table().unwrap_or_else(|| {
            let tenants = self.host.generation.iter().flat_map(|now| self.host.tenants_of(now)).collect();
            GatewayTable { gates: Default::default(), tenants, ..goal.clone() }
        });
        let ports = goal.gates.values().filter_map(|gate| gate.route.own_port.as_ref()).chain(&goal.spec.address);
        ports.for_each(|port| table.release(&port.bind, port.port));
        for (name, mut gate) in goal.gates {
            match table.gates.get_mut(&name).filter(|kept| kept.is_private) {
                Some(kept) => kept.route.own_port = gate.route.own_port,
                None => {
                    gate.state = if starting(&name) { closed() } else { gate.state };
                    table.gates.insert(name, gate);
                }
            }
        }
        // The last on-demand server may be loaded until the change has stopped it.
        table.spec = GatewaySpec { limits: goal.spec.limits.clone().or(table.spec.limits), ..goal.spec };
        table.change = under_way(None);
        self.write(&table)?;
        gateway::bring_up(self.host, &table.spec)
    }

    /// Returns once the server has finished all that it was sent. New requests wait from now on.
    pub fn close(&self, name: &str) -> Result<()> {
        let mut process = None;
        self.edit(|table| {
            if let Some(gate) = table.gates.get_mut(name) {
                (gate.state, process) = (closed(), Some(gate.process.clone()));
            }
            table.change = under_way(None);
        })?;
        process.iter().for_each(|process| self.drain(name, process));
        Ok(())
    }

    pub fn drain(&self, name: &str, process: &str) {
        let timeout = self.host.status_of(process).map_or(Duration::ZERO, |status| status.launch.drain_timeout);
        self.wait_for(name, timeout, |relay| relay.in_flight.get(process).copied().unwrap_or(0));
    }

    /// Each request that ends earns the rest the whole timeout again, so a queue is served however long it is.
    fn wait_for(&self, whose: &str, timeout: Duration, requests: impl Fn(&RelayReport) -> usize) {
        let (mut fewest, mut deadline) = (usize::MAX, Instant::now());
        loop {
            let left = gateway::relays(self.host).iter().map(&requests).sum();
            if left == 0 {
                return;
            } else if left < fewest {
                if fewest == usize::MAX {
                    (self.events)(Progress::Waiting(format!("{whose} to finish {}", count(left, "request"))));
                }
                (fewest, deadline) = (left, Instant::now() + timeout);
            } else if Instant::now() > deadline {
                let text = format!("no request has ended within `drain_timeout`, so it is stopped with {left} left");
                return (self.events)(Progress::Warning { server: whose.into(), text });
            }
            sleep(POLL);
        }
    }

    /// A server that listens for itself needs its port.
    pub fn make_way_for(&self, server: &ServerSpec) -> Result<()> {
        self.edit(|table| {
            if server.route.is_none() {
                table.release(&server.bind, server.port);
            }
        })
    }

    pub fn make_way_for_unit(&self, replaced: &Retired) -> Result<()> {
        self.edit(|table| replaced.heirs.iter().for_each(|heir| table.release(&heir.bind, heir.port)))
    }

    /// A server that has left the gateway is still sent the requests that waited for it.
    pub fn open(&self, name: &str, server: &ServerSpec) -> Result<()> {
        self.edit(|table| match (self.gate(name, server, GateState::Open), table.gates.get_mut(name)) {
            (Some(gate), _) => drop(table.gates.insert(name.into(), gate)),
            (None, Some(gate)) => {
                (gate.state, gate.is_private, gate.process) = (GateState::Open, false, name.into());
                (gate.run_dir, gate.on_demand) = (self.host.run_dir(name), None);
            }
            (None, None) => {}
        })
    }

    /// Leaves the table as a generation has it, or removes the gateway if that has none.
    pub fn settle(&self, generation: Option<&Generation>, held: &BTreeSet<String>) -> Result<()> {
        if let Some(table) = generation.and_then(|generation| self.table_of(generation, held)) {
            return self.write(&table);
        } else if !gateway::is_present(self.host) {
            return Ok(());
        }
        self.edit(|table| {
            table.spec.address = None;
            table.gates.retain(|_, gate| gate.state == GateState::Open);
        })?;
        self.wait_for("the gateway", DRAIN_TIMEOUT, |relay| relay.requests);
        gateway::remove(self.host)
    }

    /// Healthy is not correct here either: it must have every port, and be able to use every key and certificate.
    pub fn verify(&self) -> Result<()> {
        let deadline = Instant::now() + BIND_TIMEOUT;
        loop {
            let problems = gateway::problems(self.host);
            if problems.is_empty() {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the gateway: {}", problems.join("; "));
            sleep(POLL * 5);
        }
    }
}

fn closed() -> GateState {
    GateState::ClosedBy(Process::own_id())
}
