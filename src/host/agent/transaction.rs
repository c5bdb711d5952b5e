//! Carries out one change: it commits once its servers have verified, and otherwise puts the host back.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result};

use super::reinstate::reinstate;
use super::start::{OnProgress, StartFailure, last_words, start};
use super::store::Pending;
use super::this_host::ThisHost;
use super::trial::Sweeper;
use super::verify::verify;
use super::{binary, damage, locks, obstacles, restore};
use crate::base::files;
use crate::deploy::{
    Change, Generation, Outcome, Progress, Retired, ServerSpec, State, Status, Step, Sweep, Transaction, unit_name,
};
use crate::host::client::HttpError;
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
    let driver = Driver::load();
    if let Some(pending) = host.pending() {
        events(Progress::Undoing);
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
        let _ = host.store.save_outcome(&transaction.run, &outcome);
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
            Change::Deploy { servers, boot_unit } => {
                refuse_foreign_units(host, servers, current.as_ref())?;
                prepare(host)?;
                let stamps = servers.iter().map(|(name, server)| {
                    let carried = current.as_ref().and_then(|current| current.stamps.get(name)).cloned();
                    (name.clone(), carried.unwrap_or_else(|| stamps::of_server(server, &host.home)))
                });
                let generation = Generation {
                    number: host.state.generation + 1,
                    run: transaction.run.clone(),
                    servers: servers.clone(),
                    boot_unit: boot_unit.clone(),
                    stamps: stamps.collect(),
                    pins: pins_for(host, driver, current.as_ref()),
                };
                host.store.save_generation(&generation)?;
                Some(generation)
            }
            Change::Revert { generation } => host.store.generation(*generation)?,
            Change::Operate => current,
            Change::Teardown => None,
            Change::Try(sweep) => {
                let servers = sweep.candidates.iter().map(|(_, server)| (sweep.server.clone(), server.clone()));
                refuse_foreign_units(host, &servers.collect(), current.as_ref())?;
                prepare(host)?;
                current
            }
        };
        refuse_missing_files(host, target.as_ref(), &transaction.steps)?;
        let generation = target.as_ref().map_or(0, |target| target.number);
        let next =
            State { serial: host.state.serial + 1, generation, held: transaction.held.clone(), ..host.state.clone() };
        let pending = Pending { run: transaction.run.clone(), base: host.state.serial, ..Pending::default() };
        Ok(Work { host, transaction, driver, events, target, next, pending })
    }

    fn finish(mut self) -> Outcome {
        let result = self.take_steps().and_then(|()| Ok(self.commit()?));
        let _ = files::remove(&self.host.layout.reserve());
        let Err(StartFailure { cause, log }) = result else {
            return Outcome::Committed { serial: self.next.serial, generation: self.next.generation };
        };
        (self.events)(Progress::Failed { cause: cause.clone(), log });
        if !self.is_undoable() {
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
            self.host.store.commit(&self.next, self.target.as_ref())?;
        }
        self.transaction.steps.iter().try_for_each(|step| self.take(step))
    }

    fn take(&mut self, step: &Step) -> Result<(), StartFailure> {
        tracing::debug!("step: {step:?}");
        match step {
            Step::Stop(name) => self.stop(name)?,
            Step::Install(name) => self.install(name)?,
            Step::Start(name) => self.start(name)?,
            Step::Verify(name) => {
                let status = self.host.live_status(name).with_context(|| format!("{name} is no longer running"))?;
                self.verify(name, &status, Instant::now())?;
            }
            Step::Remove(name) => {
                self.stop(name)?;
                self.pending.installed.insert(name.clone());
                self.record()?;
                self.host.uninstall(name)?;
                (self.events)(Progress::Removed(name.clone()));
            }
            Step::Retire(unit) => self.retire(unit)?,
            Step::Reinstate(unit) => self.reinstate(unit)?,
            Step::Rename { from, to } => self.rename(from, to)?,
        }
        Ok(())
    }

    fn record(&self) -> Result<()> {
        if self.is_undoable() { self.host.store.save_pending(&self.pending) } else { Ok(()) }
    }

    fn note_cycled(&mut self, name: &str) -> Result<bool> {
        let is_up = self.host.live_status(name).is_some();
        self.pending.cycled.entry(name.into()).or_insert(is_up);
        self.record()?;
        Ok(is_up)
    }

    fn server(&self, name: &str) -> Result<&ServerSpec> {
        self.target
            .as_ref()
            .and_then(|target| target.servers.get(name))
            .with_context(|| format!("there is no server `{name}`"))
    }

    fn stop(&mut self, name: &str) -> Result<()> {
        if self.note_cycled(name)? {
            (self.events)(Progress::Stopping(name.into()));
        }
        self.host.stop(name)
    }

    fn install(&mut self, name: &str) -> Result<()> {
        self.pending.installed.insert(name.into());
        self.record()?;
        let pins = self.target.as_ref().map(|target| target.pins.clone()).unwrap_or_default();
        self.host.install(name, self.server(name)?, &pins)
    }

    fn start(&mut self, name: &str) -> Result<(), StartFailure> {
        let started = Instant::now();
        // It may have come up since the plan: at boot, or when a supervisor was restarted.
        self.stop(name)?;
        self.install(name)?;
        let stamps = stamps::of_server(self.server(name)?, &self.host.home);
        if let Some(target) = &mut self.target {
            target.stamps.insert(name.into(), stamps);
        }
        let status = start(self.host, name, self.server(name)?, self.driver, self.events)?;
        self.verify(name, &status, started)
    }

    fn verify(&self, name: &str, status: &Status, started: Instant) -> Result<(), StartFailure> {
        (self.events)(Progress::Verifying(name.into()));
        let warnings = verify(self.host, name, self.server(name)?, status, self.driver).map_err(|error| {
            let has_died = matches!(error.downcast_ref(), Some(HttpError::NoAnswer { .. }));
            let StartFailure { cause, log } = (has_died.then(|| last_words(self.host, name, status)).flatten())
                .unwrap_or_else(|| StartFailure { log: super::logs::last_lines(self.host, name), ..error.into() });
            StartFailure { cause: format!("{name}: {cause}"), log }
        })?;
        warnings.into_iter().for_each(|text| (self.events)(Progress::Warning { server: name.into(), text }));
        (self.events)(Progress::Verified { server: name.into(), seconds: started.elapsed().as_secs_f64() });
        Ok(())
    }

    fn retire(&mut self, unit: &str) -> Result<()> {
        let systemd = self.host.systemd.as_ref().context("`replaces` needs systemd")?;
        let info = systemd.info(unit)?;
        let (generation, heirs) =
            self.target.as_ref().map(|target| (target.number, target.heirs_of(unit))).unwrap_or_default();
        let now = Retired { was_enabled: info.is_enabled, was_active: info.is_active, generation, heirs };
        // Several servers may replace one unit, and only the first sees how it was.
        let before = self.pending.retired.entry(unit.into()).or_insert(now).clone();
        self.record()?;
        self.next.retired.insert(unit.into(), before);
        (self.events)(Progress::Stopping(unit.into()));
        // For a sweep it stays enabled, since no unit of ours may be there to bring it back after a power cut.
        systemd.retire(unit, info.is_enabled && !matches!(self.transaction.change, Change::Try(_)))
    }

    fn reinstate(&mut self, unit: &str) -> Result<()> {
        let (Some(systemd), Some(before)) = (&self.host.systemd, self.next.retired.remove(unit)) else { return Ok(()) };
        self.pending.reinstated.insert(unit.into());
        self.record()?;
        match reinstate(systemd, unit, &before, self.events) {
            // What was asked for is that the fleet goes, and the unit is as much its owner's as before.
            Err(error) if !self.is_undoable() => {
                (self.events)(Progress::Warning { server: unit.into(), text: format!("{error:#}") });
                Ok(())
            }
            result => result,
        }
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let renames = &self.host.renames;
        let process = renames.process_of(from);
        self.pending.renamed.extend([(from.into(), process.clone()), (to.into(), to.into())]);
        self.pending.installed.insert(from.into());
        self.record()?;
        renames.set(from, from)?;
        renames.set(to, &process)?;
        self.install(to)?;
        self.host.uninstall(from)
    }

    fn commit(&mut self) -> Result<()> {
        tracing::debug!("committing generation {}", self.next.generation);
        let store = &self.host.store;
        if self.target.is_none() {
            self.host.set_boot_unit(None)?;
        }
        if matches!(self.transaction.change, Change::Teardown) {
            return store.erase();
        }
        self.target.iter().try_for_each(|target| store.save_generation(target))?;
        self.next.held.retain(|name| self.target.as_ref().is_some_and(|target| target.servers.contains_key(name)));
        store.commit(&self.next, self.target.as_ref())?;
        // The change stands now. What these would remove is ignored if it stays.
        let _ = store.clear_pending().and_then(|()| store.tidy(self.target.as_ref()));
        Ok(())
    }
}

/// What a host needs before a server can be started on it, and put back.
fn prepare(host: &ThisHost) -> Result<()> {
    binary::install(&host.layout)?;
    files::write(&host.layout.reserve(), &vec![0xff; RESERVE_BYTES], files::PRIVATE)
}

/// A driver that cannot be asked now does not take away what it once said.
fn pins_for(host: &ThisHost, driver: &Driver, current: Option<&Generation>) -> crate::deploy::Pins {
    let mut pins = host.pins(&driver.read());
    if let Some(current) = current.filter(|_| pins.cards.is_empty()) {
        pins.cards.clone_from(&current.pins.cards);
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
fn refuse_missing_files(host: &ThisHost, target: Option<&Generation>, steps: &[Step]) -> Result<()> {
    for (name, server) in target.iter().flat_map(|target| &target.servers) {
        if steps.contains(&Step::Start(name.clone()))
            && let Some((message, help)) = obstacles::file_troubles(host, server).next()
        {
            anyhow::bail!("{name}: {message}; {help}");
        }
    }
    Ok(())
}
