//! Carries out one change: it commits once its servers have verified, and otherwise puts the host back.

mod outcome;
mod speed;
mod steps;

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;

use crate::base::files;
use crate::deploy::{
    Change, Generation, Outcome, Pins, Progress, Sample, ServerSpec, State, Step, Sweep, Transaction, unit_name,
};
use crate::host::agent::records::Pending;
use crate::host::agent::start::{OnProgress, StartFailure};
use crate::host::agent::this_host::ThisHost;
use crate::host::agent::trial::Sweeper;
use crate::host::agent::{binary, builds, caches, damage, locks, obstacles, platform, prune, restore, secrets};
use crate::host::probe::gpus::Driver;
use crate::host::probe::stamps;

/// Held during a change and freed before an undo, so that a disk that has filled up still takes the old units.
const RESERVE_BYTES: usize = 1 << 20;

/// Only a sweep asks `is_abandoned`. Any other change goes on to its end with nobody watching.
pub fn carry_out(transaction: &Transaction, events: OnProgress, is_abandoned: &dyn Fn() -> bool) -> Result<Outcome> {
    let layout = ThisHost::open(transaction.site.clone())?.layout;
    let _locks = match locks::acquire(&layout, &transaction.run, |what| events(Progress::Waiting(what.into())))? {
        Ok(locks) => locks,
        Err(holder) => {
            return Ok(Outcome::Refused(format!("it is being changed by {holder}; try again when that has ended")));
        }
    };
    // Opened again, since the state may have changed while we waited.
    let mut host = ThisHost::open(transaction.site.clone())?;
    tracing::debug!("it holds the locks, at serial {} and generation {}", host.state.serial, host.state.generation);
    if host.state.serial != transaction.base {
        return Ok(Outcome::Refused("it has changed since the plan was made; run the command again".into()));
    }
    host.record_any_outage();
    let driver = host.driver();
    if let Some(pending) = host.pending() {
        events(Progress::Undoing);
        host.record_cut_short(&pending);
        restore::undo(&host, &pending, &driver, events)
            .into_iter()
            .for_each(|text| events(Progress::Failed { cause: text, log: Vec::new() }));
    }
    damage::look_for(&mut host);
    if !host.damage.is_empty() && !matches!(transaction.change, Change::Teardown) {
        tracing::debug!("mending: {}", host.damage.join("; "));
        damage::mend(&host)?;
    }

    let work = Work::begin(&host, transaction, &driver, events)?;
    let outcome = match &transaction.change {
        Change::Try(sweep) => work.try_out(sweep, is_abandoned),
        _ => work.finish(),
    };
    if !matches!((&transaction.change, &outcome), (Change::Teardown, Outcome::Committed { .. })) {
        // The record is for a controller that lost its link. The change stands without it.
        let _ = host.records.save_outcome(&transaction.run, &outcome);
        // So it does without a recorder, which is then damage for the next change to mend.
        let has_generation = ThisHost::open(transaction.site.clone()).is_ok_and(|now| now.generation.is_some());
        let _ = if has_generation { host.start_recorder() } else { host.remove_recorder() };
    }
    Ok(outcome)
}

struct Work<'a> {
    host: &'a ThisHost,
    transaction: &'a Transaction,
    driver: &'a Driver,
    events: OnProgress<'a>,
    /// What the steps install and start from.
    target: Option<Generation>,
    next: State,
    pending: Pending,
    /// How fast the servers that it replaces were, just before they stopped.
    old_speeds: BTreeMap<String, Vec<Sample>>,
}

impl<'a> Work<'a> {
    /// Nothing that is running has been touched if this fails.
    fn begin(
        host: &'a ThisHost,
        transaction: &'a Transaction,
        driver: &'a Driver,
        events: OnProgress<'a>,
    ) -> Result<Work<'a>> {
        let current = host.generation.clone();
        let target = match &transaction.change {
            Change::Deploy { servers, boot_unit, gateway, notify } => {
                refuse_foreign_units(host, servers, current.as_ref())?;
                prepare(host)?;
                secrets::forget_old(host)?;
                let mut servers = servers.clone();
                builds::keep_copies(host, &mut servers, |name| starts(&transaction.steps, name), events);
                let mut speeds = current.as_ref().map(|current| current.speeds.clone()).unwrap_or_default();
                speeds.retain(|name, _| servers.contains_key(name) && !starts(&transaction.steps, name));
                let stamps = servers.iter().map(|(name, server)| {
                    let carried = current.as_ref().and_then(|current| current.stamps.get(name)).cloned();
                    (name.clone(), carried.unwrap_or_else(|| stamps::of_server(server, &host.home)))
                });
                let generation = Generation {
                    number: host.state.generation + 1,
                    run: transaction.run.clone(),
                    servers: servers.clone(),
                    boot_unit: boot_unit.clone(),
                    gateway: gateway.clone(),
                    notify: notify.clone(),
                    stamps: stamps.collect(),
                    speeds,
                    pins: pins_for(host, driver, current.as_ref()),
                };
                host.records.save_generation(&generation)?;
                Some(generation)
            }
            Change::Revert { generation } => host.records.generation(*generation)?,
            Change::Operate => current,
            Change::Teardown => None,
            Change::Try(sweep) => {
                let servers = sweep.candidates.iter().map(|(_, server)| (sweep.server.clone(), server.clone()));
                refuse_foreign_units(host, &servers.collect(), current.as_ref())?;
                prepare(host)?;
                current
            }
        };
        refuse_missing_files(host, target.as_ref(), transaction)?;
        let generation = target.as_ref().map_or(0, |target| target.number);
        let next =
            State { serial: host.state.serial + 1, generation, held: transaction.held.clone(), ..host.state.clone() };
        let pending = Pending {
            run: transaction.run.clone(),
            base: host.state.serial,
            loaded: host.loaded_on_demand(),
            ..Pending::default()
        };
        Ok(Work { host, transaction, driver, events, target, next, pending, old_speeds: BTreeMap::new() })
    }

    fn finish(mut self) -> Outcome {
        let result = self.take_steps().and_then(|()| Ok(self.commit()?));
        let _ = files::remove(&self.host.layout.reserve());
        self.record_outcome(&result);
        let Err(StartFailure { cause, log }) = result else {
            return Outcome::Committed { serial: self.next.serial, generation: self.next.generation };
        };
        (self.events)(Progress::Failed { cause: cause.clone(), log });
        if !self.is_undoable() {
            // Nothing is put back, and no request should go on waiting for that.
            let _ = restore::stop_doubles(self.host, &self.pending, self.events);
            self.target.iter().for_each(|target| self.gates().put_back(&self.pending.loaded, target));
            let _ = self.gates().settle(self.target.as_ref(), &self.next.held);
            return Outcome::Failed(cause);
        }
        self.undo(Some(cause))
    }

    fn try_out(mut self, sweep: &Sweep, is_abandoned: &dyn Fn() -> bool) -> Outcome {
        let (host, driver, events) = (self.host, self.driver, self.events);
        let pins = pins_for(host, driver, self.target.as_ref());
        let bench = Sweeper { host, sweep, pins, driver, events, began: Instant::now(), is_abandoned };
        self.pending.installed.insert(sweep.server.clone());
        let result = self.take_steps().and_then(|()| Ok(bench.run()?));
        let _ = files::remove(&host.layout.reserve());
        self.undo(result.err().map(|failure| failure.cause))
    }

    /// There is no `cause` when a sweep has simply ended.
    fn undo(&self, cause: Option<String>) -> Outcome {
        (self.events)(Progress::Undoing);
        let troubles = restore::undo(self.host, &self.pending, self.driver, self.events);
        if troubles.is_empty() {
            return cause.map_or(Outcome::Tried, Outcome::Undone);
        }
        let lead = cause.map_or(String::new(), |cause| format!("{cause}; and "));
        Outcome::Failed(format!("{lead}putting it back failed: {}", troubles.join("; ")))
    }

    fn is_undoable(&self) -> bool {
        matches!(self.transaction.change, Change::Deploy { .. } | Change::Revert { .. } | Change::Try(_))
    }

    fn take_steps(&mut self) -> Result<(), StartFailure> {
        if self.is_undoable() {
            self.record()?;
            // First, so that a host that loses power from here on puts itself right at boot.
            if let Some(unit) = self.target.as_ref().and_then(|target| target.boot_unit.as_deref()) {
                self.host.set_boot_unit(Some(unit))?;
            }
        } else if matches!(self.transaction.change, Change::Operate) && self.next.held != self.host.state.held {
            // A hold stands even if the server then fails to start.
            self.host.records.commit(&self.next, self.target.as_ref())?;
        }
        self.transaction.steps.iter().try_for_each(|step| self.take(step))
    }

    fn commit(&mut self) -> Result<()> {
        tracing::debug!("committing generation {}", self.next.generation);
        self.target.iter().for_each(|target| self.gates().put_back(&self.pending.loaded, target));
        self.gates().settle(self.target.as_ref(), &self.next.held)?;
        if self.transaction.steps.contains(&Step::Gateway) {
            self.gates().verify()?;
        }
        let records = &self.host.records;
        if self.target.is_none() {
            self.host.set_boot_unit(None)?;
        }
        if matches!(self.transaction.change, Change::Teardown) {
            self.host.remove_recorder()?;
            caches::tidy(self.host, None)?;
            return prune::leave_stores(self.host).and_then(|()| records.erase());
        }
        self.target.iter().try_for_each(|target| records.save_generation(target))?;
        self.next.held.retain(|name| self.target.as_ref().is_some_and(|target| target.servers.contains_key(name)));
        records.commit(&self.next, self.target.as_ref())?;
        // The change stands now. What these would remove is ignored if it stays.
        let _ = records.clear_pending().and_then(|()| records.tidy(self.target.as_ref()));
        let _ = caches::tidy(self.host, self.target.as_ref());
        if let Some(target) = self.target.as_ref().filter(|_| self.is_undoable()) {
            let _ = prune::join_stores(self.host, target).and_then(|()| self.announce_copies(target));
        }
        Ok(())
    }

    /// A server that was left alone may only now have got a copy of its binary.
    fn announce_copies(&self, target: &Generation) -> Result<()> {
        let old = |name: &str| self.host.generation.as_ref()?.servers.get(name)?.kept();
        let news = target
            .servers
            .iter()
            .filter(|(name, it)| !self.pending.installed.contains(*name) && it.kept() != old(name));
        let mut written = news.flat_map(|(name, server)| self.host.files_of(name, server, &target.pins));
        written.try_for_each(|(path, bytes)| files::ensure(&path, &bytes, files::PUBLIC).map(drop))
    }
}

/// What a host needs before a server can be started on it, and put back.
fn prepare(host: &ThisHost) -> Result<()> {
    binary::install(&host.layout)?;
    platform::label_binary(host)?;
    files::write(&host.layout.reserve(), &vec![0xff; RESERVE_BYTES], files::PRIVATE)
}

/// A driver that cannot be asked now does not take away what it once said.
fn pins_for(host: &ThisHost, driver: &Driver, current: Option<&Generation>) -> Pins {
    let gpus = driver.read();
    let has_no_card = gpus.iter().all(|live| live.gpu.card().is_integrated);
    let mut pins = host.pins(&gpus);
    if let Some(current) = current.filter(|current| has_no_card && gpus.len() < current.pins.cards.len()) {
        pins = Pins { home: pins.home, ..current.pins.clone() };
    }
    pins
}

/// The plan has checked this too, but a unit may have appeared since.
fn refuse_foreign_units(
    host: &ThisHost,
    servers: &BTreeMap<String, ServerSpec>,
    current: Option<&Generation>,
) -> Result<()> {
    let is_new = |name: &&String| current.is_none_or(|current| !current.servers.contains_key(*name));
    let foreign = servers
        .keys()
        .filter(is_new)
        .find_map(|name| obstacles::foreign_unit(host, &unit_name(name), &BTreeMap::new()));
    foreign.map_or(Ok(()), |(message, help)| anyhow::bail!("{message}; {help}"))
}

/// The same, since a working server must not be stopped for one that cannot start.
fn refuse_missing_files(host: &ThisHost, target: Option<&Generation>, transaction: &Transaction) -> Result<()> {
    for (name, server) in target.iter().flat_map(|target| &target.servers) {
        if starts(&transaction.steps, name)
            && let Some((message, help)) =
                obstacles::file_troubles(host, server, &|path| transaction.secrets.contains_key(path)).pop()
        {
            anyhow::bail!("{name}: {message}; {help}");
        }
    }
    Ok(())
}

fn starts(steps: &[Step], server: &str) -> bool {
    steps
        .iter()
        .any(|step| matches!(step, Step::Start(name) | Step::Load(name) | Step::StartBeside(name) if name == server))
}
