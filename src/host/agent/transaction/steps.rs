//! What each step of a change does on the host. All that it will touch is recorded first.

use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::{Work, starts};
use crate::base::MIB;
use crate::deploy::{Change, LoadStage, Order, Pins, Progress, Retired, ServerSpec, Status, Step, second_name};
use crate::host::agent::gates::Gates;
use crate::host::agent::reinstate::reinstate;
use crate::host::agent::replaced::Replaced;
use crate::host::agent::secrets;
use crate::host::agent::start::{StartFailure, last_words, short_card, start, wait_for_memory};
use crate::host::agent::verify::verify;
use crate::host::client::HttpError;
use crate::host::probe::stamps;
use crate::host::{probe, supervise};

impl<'a> Work<'a> {
    pub(super) fn take(&mut self, step: &Step) -> Result<(), StartFailure> {
        tracing::debug!("step: {step:?}");
        match step {
            Step::Stop(name) => self.stop(name)?,
            Step::Install(name) => self.install(name)?,
            Step::Start(name) => self.start(name, false)?,
            Step::Load(name) => self.start(name, true)?,
            Step::Verify(name) => self.verify_again(name)?,
            Step::Remove(name) => {
                self.stop(name)?;
                self.pending.installed.insert(name.clone());
                self.record()?;
                self.host.uninstall(name)?;
                (self.events)(Progress::Removed(name.clone()));
            }
            Step::Retire(unit) => self.retire(unit)?,
            Step::Reinstate(unit) => self.reinstate(unit)?,
            Step::StartBeside(name) => self.start_beside(name)?,
            Step::Gateway => {
                let starting = |name: &str| starts(&self.transaction.steps, name);
                self.target.iter().try_for_each(|target| self.gates().prepare(target, &self.next.held, &starting))?;
            }
            Step::CopySecret(path) => {
                let content = self.transaction.secrets.get(path).with_context(|| format!("{path} was not sent"))?;
                secrets::keep_old(self.host, path)?;
                self.pending.secrets.insert(path.clone());
                self.record()?;
                secrets::write(self.host, path, content)?;
            }
            Step::RestoreSecret(path) => secrets::restore(self.host, path)?,
            Step::Rename { from, to } => self.rename(from, to)?,
        }
        Ok(())
    }

    pub(super) fn record(&self) -> Result<()> {
        if self.is_undoable() { self.host.records.save_pending(&self.pending) } else { Ok(()) }
    }

    fn note_cycled(&mut self, name: &str) -> Result<bool> {
        let is_up = self.host.live_status(name).is_some();
        self.pending.cycled.entry(name.into()).or_insert(is_up);
        self.record()?;
        Ok(is_up)
    }

    pub(super) fn server(&self, name: &str) -> Result<&ServerSpec> {
        self.target
            .as_ref()
            .and_then(|target| target.servers.get(name))
            .with_context(|| format!("there is no server `{name}`"))
    }

    fn stop(&mut self, name: &str) -> Result<()> {
        if self.note_cycled(name)? && self.host.holds_memory(name) {
            (self.events)(Progress::Stopping(name.into()));
        }
        self.gates().close(name)?;
        self.note_old_speed(name);
        self.host.stop(name)
    }

    pub(super) fn gates(&self) -> Gates<'a> {
        Gates { host: self.host, events: self.events }
    }

    fn install(&mut self, name: &str) -> Result<()> {
        self.pending.installed.insert(name.into());
        self.record()?;
        self.host.install(name, self.server(name)?, &self.pins())
    }

    fn pins(&self) -> Pins {
        self.target.as_ref().map(|target| target.pins.clone()).unwrap_or_default()
    }

    fn start(&mut self, name: &str, must_stay_loaded: bool) -> Result<(), StartFailure> {
        let started = Instant::now();
        // It may have come up since the plan: at boot, or when a supervisor was restarted.
        self.stop(name)?;
        self.install(name)?;
        let server = self.stamped(name)?;
        self.gates().make_way_for(&server)?;
        self.probe(name, &server)?;
        let status = start(self.host, name, &server, self.driver, self.events)?;
        let verified =
            self.verify(name, &server, &status, started).and_then(|()| self.verify_speed(name, &server, &status));
        // After a failure too, or the question would be saved in the place of its conversations.
        self.host.restore_slots(&server);
        verified?;
        if server.is_on_demand() && !must_stay_loaded && !self.is_wanted_loaded(name, &server) {
            self.gates().unload(name)?;
        }
        self.gates().open(name, &server)?;
        Ok(self.gates().release()?)
    }

    /// In the room that the server is about to take. It fails only if the build's own figures do not fit.
    fn probe(&self, name: &str, server: &ServerSpec) -> Result<()> {
        let Some(query) = self.transaction.probes.get(name) else { return Ok(()) };
        self.gates().claim(&server.launch.name, server)?;
        wait_for_memory(server, self.driver, self.events);
        (self.events)(Progress::Waiting(format!("its build to size {name}")));
        match supervise::ask_sizes(query, self.pins()) {
            Ok(said) => {
                let refusal = query.refusal(&said);
                (self.events)(Progress::Probed { server: name.into(), said });
                refusal.map_or(Ok(()), |cause| bail!("{name}: {cause}"))
            }
            Err(error) => {
                (self.events)(Progress::Warning { server: name.into(), text: format!("it was not probed: {error:#}") });
                Ok(())
            }
        }
    }

    fn is_wanted_loaded(&self, name: &str, server: &ServerSpec) -> bool {
        let loaded = &self.pending.loaded;
        loaded.contains(name) || (server.turns.is_warm && loaded.is_empty()) || self.gates().has_waiters(name)
    }

    fn verify_again(&mut self, name: &str) -> Result<(), StartFailure> {
        let (server, process) = (self.server(name)?, self.host.renames.process_of(name));
        if server.is_on_demand() {
            self.gates().claim(&process, server)?;
            if self.host.order(&process, Order::Tell)?.stage != LoadStage::Loaded {
                return self.start(name, false);
            }
        }
        let status = self.host.live_status(name).with_context(|| format!("{name} is no longer running"))?;
        self.verify(name, server, &status, Instant::now())?;
        Ok(self.gates().release()?)
    }

    /// Records the files that a server is about to be started with.
    fn stamped(&mut self, name: &str) -> Result<ServerSpec> {
        let server = self.server(name)?.clone();
        if let Some(target) = &mut self.target {
            target.stamps.insert(name.into(), stamps::of_server(&server, &self.host.home));
        }
        Ok(server)
    }

    /// Until the new process has verified, the old one is not touched, so a failure costs its clients nothing.
    fn start_beside(&mut self, name: &str) -> Result<(), StartFailure> {
        let (host, started) = (self.host, Instant::now());
        let old = host.renames.process_of(name);
        let new = if old == name { second_name(name) } else { name.into() };
        let copy = self.server(name)?.under_name(&new);
        // The plan went by budgets, and other programs may hold what those leave free.
        let has_room = short_card(&copy, self.driver).is_none() && probe::available_ram() / MIB >= copy.ram_mib;
        if !has_room || host.live_status(name).is_none() || host.renames.borrower_of(&new).is_some() {
            return self.start(name, false);
        }
        self.pending.doubled.insert(name.into(), [old.clone(), new.clone()]);
        self.pending.installed.insert(name.into());
        self.record()?;
        let server = self.stamped(name)?;
        host.stop_process(&new)?;
        host.install(&new, &copy, &self.pins())?;
        self.probe(name, &copy)?;
        let status = start(host, name, &copy, self.driver, self.events)?;
        self.verify(name, &copy, &status, started)?;

        self.note_cycled(name)?;
        host.renames.set(name, &new)?;
        self.gates().open(name, &server)?;
        (self.events)(Progress::Stopping(format!("the old {name}")));
        self.gates().drain(name, &old);
        host.stop_process(&old)?;
        Ok(if old == name { self.install(name) } else { host.uninstall(&old) }?)
    }

    fn verify(&self, name: &str, server: &ServerSpec, status: &Status, started: Instant) -> Result<(), StartFailure> {
        (self.events)(Progress::Verifying(name.into()));
        let warnings = verify(self.host, server, status, self.driver).map_err(|error| {
            let has_died = matches!(error.downcast_ref(), Some(HttpError::NoAnswer { .. }));
            let StartFailure { cause, log } = (has_died.then(|| last_words(self.host, status)).flatten())
                .unwrap_or_else(|| StartFailure {
                    log: crate::host::agent::logs::last_lines(self.host, &status.launch.name),
                    ..error.into()
                });
            StartFailure { cause: format!("{name}: {cause}"), log }
        })?;
        warnings.into_iter().for_each(|text| (self.events)(Progress::Warning { server: name.into(), text }));
        (self.events)(Progress::Verified { server: name.into(), seconds: started.elapsed().as_secs_f64() });
        Ok(())
    }

    fn retire(&mut self, unit: &str) -> Result<()> {
        let replaced = Replaced::find(self.host, unit).with_context(|| format!("{unit} is gone"))?;
        let info = replaced.info()?;
        let (generation, heirs) =
            self.target.as_ref().map(|target| (target.number, target.heirs_of(unit))).unwrap_or_default();
        let now = Retired { was_enabled: info.is_enabled, was_active: info.is_active, generation, heirs };
        // Several servers may replace one unit, and only the first sees how it was.
        let before = self.pending.retired.entry(unit.into()).or_insert(now).clone();
        self.record()?;
        self.next.retired.insert(unit.into(), before);
        (self.events)(Progress::Stopping(unit.into()));
        // For a sweep it stays enabled, since no unit of ours may be there to bring it back after a power cut.
        replaced.retire(info.is_enabled && !matches!(self.transaction.change, Change::Try(_)))
    }

    fn reinstate(&mut self, unit: &str) -> Result<()> {
        let Some(before) = self.next.retired.remove(unit) else { return Ok(()) };
        self.pending.reinstated.insert(unit.into());
        self.record()?;
        self.gates().make_way_for_unit(&before)?;
        match reinstate(self.host, unit, &before, self.events) {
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
        self.gates().open(to, self.server(to)?)?;
        self.host.uninstall(from)
    }
}
