//! Lets on-demand servers take turns: shows the scheduler the host, and carries out what it decides.
//!
//! It keeps nothing that a crash could lose. A supervisor loads its server only when told to, and says how it stands.

mod look;
mod reach;
mod room;
mod scheduler;
mod seats;
#[cfg(test)]
mod simulation;
mod steering;
mod victims;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use tokio::time::sleep;

pub use self::reach::MEMORY_TIMEOUT;
use self::scheduler::{Contender, Decision, Scheduler, Situation};
use self::seats::Ruling;
pub use self::seats::{SeatHold, Seats};
use self::steering::Steering;
use super::relay::{Phase, Relay};
use super::{ask_relays, say};
use crate::deploy::{ChangeUnderWay, Gate, GateState, GatewayTable, LoadStage, Order};
use crate::estimate::Limits;
use crate::host::probe::process::Process;

/// For what wakes nobody: the requests of a relay that is retiring, and the end of a change's worker.
const POLL: Duration = Duration::from_millis(100);

/// Only one relay may steer, and it holds `lock`. This returns when it no longer serves.
pub async fn keep_scheduling(relay: Rc<Relay>, lock: File, run_dir: PathBuf) {
    while relay.table().spec.limits.is_none() || lock.try_lock().is_err() {
        if relay.phase() != Phase::Serving {
            return;
        }
        tokio::select! {
            () = relay.seats.wake.notified() => {}
            () = sleep(POLL / 5), if relay.table().spec.limits.is_some() => {}
        }
    }
    let mut turns = Turns {
        relay: &relay,
        started: Instant::now(),
        scheduler: Scheduler::default(),
        steered: BTreeMap::new(),
        stages: Vec::new(),
        of_retiring: Some(BTreeMap::new()),
    };
    let mut looking = Fuse::terminated();
    while relay.phase() == Phase::Serving {
        turns.hear_from_retiring(&run_dir).await;
        let (table, started) = (relay.table(), turns.started);
        let change = table.change.as_ref().filter(|change| Process::is_alive(&change.worker));
        let decision = turns.decide(&table, change);
        let must_poll = change.is_some() || turns.of_retiring.is_some();
        if decision.must_look && looking.is_terminated() {
            let (table, began) = (table.clone(), started.elapsed());
            looking = async move { (look::look(&table).await, began) }.boxed_local().fuse();
        }
        tokio::select! {
            () = relay.seats.wake.notified() => {}
            (found, began) = &mut looking => turns.scheduler.reach.note(found, began, started.elapsed()),
            () = sleep(decision.wake_at.unwrap_or_default().saturating_sub(started.elapsed())), if decision.wake_at.is_some() => {}
            () = sleep(POLL), if must_poll => {}
        }
    }
    relay.seats.ruling.take();
}

struct Turns<'a> {
    relay: &'a Relay,
    started: Instant,
    scheduler: Scheduler,
    /// By process.
    steered: BTreeMap<String, Steering>,
    /// As the waiters were last woken for.
    stages: Vec<LoadStage>,
    /// While older relays are left: by process, their requests, and since when they have had waiters.
    of_retiring: Option<BTreeMap<String, (usize, Option<Instant>)>>,
}

impl Turns<'_> {
    async fn hear_from_retiring(&mut self, run_dir: &Path) {
        let (Some(before), run_dir) = (self.of_retiring.take(), run_dir.to_owned()) else { return };
        let reports = tokio::task::spawn_blocking(move || ask_relays(&run_dir)).await.unwrap_or_default();
        let mut now: BTreeMap<String, (usize, Option<Instant>)> = BTreeMap::new();
        for (process, [requests, waiters]) in reports.iter().flat_map(|report| &report.wishes) {
            let since = before.get(process).and_then(|(_, since)| *since).unwrap_or_else(Instant::now);
            let wishes = now.entry(process.clone()).or_default();
            *wishes = (wishes.0 + requests, wishes.1.or((*waiters > 0).then_some(since)));
        }
        self.of_retiring = (!reports.is_empty()).then_some(now);
    }

    fn decide(&mut self, table: &GatewayTable, change: Option<&ChangeUnderWay>) -> Decision {
        let claim = change.and_then(|change| change.claim.as_ref());
        // What a change has claimed is the agent's to steer.
        let is_ours = |gate: &&Gate| {
            let is_tenant = table.tenants.iter().chain(claim).any(|tenant| tenant.process == gate.process);
            gate.on_demand.is_some() && gate.state != GateState::Held && !is_tenant
        };
        let gates = BTreeMap::from_iter(table.gates.values().filter(is_ours).map(|gate| (&gate.process, gate)));
        self.steered.retain(|process, _| gates.contains_key(process));
        let contenders = Vec::from_iter(gates.into_values().filter_map(|gate| self.contender(gate)));
        let tenants = table.tenants.iter().filter(|tenant| claim.is_none_or(|claim| claim.process != tenant.process));
        let decision = self.scheduler.decide(&Situation {
            now: self.started.elapsed(),
            limits: table.spec.limits.as_ref().unwrap_or(&Limits::default()),
            tenants: tenants.map(|tenant| &tenant.footprint).collect(),
            contenders: &contenders,
            is_changing: change.is_some(),
            claim: claim.map(|claim| &claim.footprint),
        });

        for (process, order) in &decision.orders {
            say(&format!("{} {process}", if *order == Order::Load { "loading" } else { "unloading" }));
            self.steered[process].give(*order);
            // A server with an open connection is slow to end.
            self.relay.upstreams.close_idle();
        }
        let granted = claim.filter(|_| decision.has_room_for_claim).cloned();
        let ruling = Ruling { closed: decision.closed.clone(), refused: decision.refused.clone(), granted };
        let stages = Vec::from_iter(contenders.iter().map(Contender::stage));
        if *self.relay.seats.ruling.borrow() != ruling || self.stages != stages {
            (*self.relay.seats.ruling.borrow_mut(), self.stages) = (ruling, stages);
            self.relay.servers.forget();
            self.relay.changed.notify_waiters();
        }
        decision
    }

    fn contender(&mut self, gate: &Gate) -> Option<Contender> {
        let (on_demand, seat) = (gate.on_demand.as_ref()?, self.relay.seats.of(&gate.process));
        let begin = || Steering::begin(gate.run_dir.clone(), self.relay.seats.wake.clone());
        let standing = self.steered.entry(gate.process.clone()).or_insert_with(begin).standing();
        let (more_requests, more_waiters) =
            self.of_retiring.as_ref().and_then(|it| it.get(&gate.process).copied()).unwrap_or_default();
        if more_requests > 0 {
            seat.last_used.set(Some(Instant::now()));
        }
        let time = |instant: Instant| instant.saturating_duration_since(self.started);
        let oldest_waiter = seat.waiters.borrow().first().copied().into_iter().chain(more_waiters).min();
        Some(Contender {
            process: gate.process.clone(),
            footprint: on_demand.footprint.clone(),
            rules: on_demand.rules,
            standing,
            is_withheld: matches!(&gate.state, GateState::ClosedBy(worker) if Process::is_alive(worker)),
            waiting_since: oldest_waiter.map(time),
            requests: seat.requests.get() + more_requests,
            last_used: seat.last_used.get().map(time).unwrap_or_default(),
        })
    }
}
