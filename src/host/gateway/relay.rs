//! What all of a relay's requests share. It runs on one thread, so a gate closes between two requests, never in one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::{Notify, watch};

use super::body::BodyBudget;
use super::choose::{Balancer, Readiness};
use super::keys::KeyFiles;
use super::metrics::Metrics;
use super::peers::Peers;
use super::servers::{LocalServer, LocalServers};
use super::tls::Tls;
use super::turns::Seats;
use super::upstream::Upstreams;
use crate::deploy::{Gate, GatewayTable, RelayReport};

const MOST_CONNECTIONS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Serving,
    /// Another relay takes the new connections, and this one finishes its own.
    Retiring,
    /// The same, but nothing waits for a server any more.
    Stopping,
}

pub struct Relay {
    table: RefCell<Rc<GatewayTable>>,
    phase: watch::Sender<Phase>,
    /// Wakes the requests that wait.
    pub changed: Notify,
    pub connections: Rc<Cell<usize>>,
    most_connections: usize,
    pub requests: Rc<Cell<usize>>,
    pub waiting: Rc<Cell<usize>>,
    /// By replica: a process's name, or a peer's with the model's.
    in_flight: RefCell<BTreeMap<String, Rc<Cell<usize>>>>,
    pub servers: LocalServers,
    pub seats: Seats,
    pub peers: Peers,
    pub balancer: RefCell<Balancer>,
    pub keys: KeyFiles,
    pub tls: Tls,
    pub upstreams: Upstreams,
    pub bodies: BodyBudget,
    pub metrics: Metrics,
}

impl Relay {
    /// Each request may take two file descriptors.
    pub fn new(table: GatewayTable, most_files: u64) -> Relay {
        Relay {
            table: RefCell::new(table.into()),
            phase: watch::Sender::new(Phase::Serving),
            changed: Notify::new(),
            connections: Rc::default(),
            most_connections: MOST_CONNECTIONS.min(most_files as usize / 2),
            requests: Rc::default(),
            waiting: Rc::default(),
            in_flight: RefCell::default(),
            servers: LocalServers::default(),
            seats: Seats::default(),
            peers: Peers::default(),
            balancer: RefCell::default(),
            keys: KeyFiles::default(),
            tls: Tls::default(),
            upstreams: Upstreams::default(),
            bodies: BodyBudget::default(),
            metrics: Metrics::new(),
        }
    }

    pub fn table(&self) -> Rc<GatewayTable> {
        self.table.borrow().clone()
    }

    /// Returns whether it is another.
    pub fn set_table(&self, table: GatewayTable) -> bool {
        let is_new = *self.table() != table;
        if is_new {
            self.table.replace(table.into());
            self.servers.forget();
            self.peers.ask_now();
            self.seats.ruling.borrow_mut().granted = None;
            self.seats.wake.notify_one();
            self.changed.notify_waiters();
        }
        is_new
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.send_replace(phase.max(self.phase()));
        self.seats.wake.notify_one();
        self.changed.notify_waiters();
    }

    pub async fn until_stopping(&self) {
        let _ = self.phase.subscribe().wait_for(|phase| *phase == Phase::Stopping).await;
    }

    /// A server of this host, as its supervisor and the scheduler have it.
    pub fn server(&self, name: &str, gate: &Gate) -> LocalServer {
        let (server, ruling) = (self.servers.get(name, gate), self.seats.ruling.borrow());
        let away = |readiness| LocalServer { readiness, upstream: None };
        match (&server.readiness, ruling.refused.get(&gate.process)) {
            (Readiness::Changing | Readiness::Stopped(_), _) => server,
            (_, Some(cause)) => away(Readiness::Failed(format!("{name} cannot be loaded: {cause}"))),
            _ if ruling.closed.contains(&gate.process) => away(Readiness::Unloaded),
            _ => server,
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.connections.get() > self.most_connections
    }

    /// The count of the requests that a replica has from this relay.
    pub fn in_flight(&self, replica: &str) -> Rc<Cell<usize>> {
        let mut counts = self.in_flight.borrow_mut();
        counts.get(replica).cloned().unwrap_or_else(|| counts.entry(replica.into()).or_default().clone())
    }

    pub fn report(&self) -> RelayReport {
        let table = self.table();
        let mut problems = Vec::new();
        for port in table.gates.values().filter_map(|gate| gate.route.own_port.as_ref()).chain(&table.spec.address) {
            problems.extend(port.keys.iter().filter_map(|source| self.keys.problem(source, &table.home)));
            problems.extend(port.tls.iter().filter_map(|files| self.tls.acceptor(files, &table.home).err()));
        }
        problems.dedup();
        RelayReport {
            pid: std::process::id(),
            binary: None,
            is_retiring: self.phase() != Phase::Serving,
            in_flight: self.in_flight.borrow().iter().map(|(replica, count)| (replica.clone(), count.get())).collect(),
            requests: self.requests.get(),
            waiting: self.waiting.get(),
            wishes: self.seats.wishes(),
            granted: self.seats.ruling.borrow().granted.clone(),
            problems,
            peers: table.spec.peers.iter().map(|peer| (peer.host.clone(), self.peers.trouble(&peer.host))).collect(),
        }
    }
}

/// Counts one thing for as long as it lives, however that ends.
pub struct Count(Rc<Cell<usize>>);

impl Count {
    pub fn of(count: &Rc<Cell<usize>>) -> Count {
        count.update(|count| count + 1);
        Count(count.clone())
    }

    pub fn is_alone(&self) -> bool {
        self.0.get() == 1
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}
