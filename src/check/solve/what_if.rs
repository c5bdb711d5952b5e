//! One server beside its neighbours, and what any edits would make of it.

use std::cell::Cell;

use crate::check::lint::{self, Finding, Severity};
use crate::config::{Blocker, CTX_PER_SLOT, Edit, Instance, Origin, Profile, Server, Survey};
use crate::estimate::{self, Demand, DeviceUse, Estimate, Extent, Ledger, Provenance, Retype, Workload};
use crate::llama::{Digest, Key, Settings};

/// Its edits may change any setting. Other cards, or another model to requantize, need a `WhatIf` of their own.
pub struct WhatIf<'a> {
    pub survey: &'a Survey<'a>,
    pub server: &'a Server<'a>,
    /// Its model as it would be if requantized.
    retyped: Option<Digest>,
    /// Its host, with what it must fit beside.
    pub neighbours: Ledger,
    /// The host's index for each of its cards.
    pub gpus: Vec<usize>,
    estimates: Cell<usize>,
}

pub struct Verdict {
    /// Or why there is none.
    pub estimate: Result<Estimate, String>,
    /// On its cards and in RAM, beside its neighbours. A stopped profile is judged as if it were started.
    pub fits: bool,
    /// Those of `other_errors` that are about it.
    pub errors: Vec<Finding>,
}

/// Lint's errors, but for those that only say that something does not fit. A bare command line has none, since the
/// rules are about what fleet deploys.
pub fn other_errors(survey: &Survey) -> Vec<Finding> {
    if survey.fleet.hosts.iter().any(|host| host.is_bare) {
        return Vec::new();
    }
    let mut findings = lint::lint(survey).findings;
    findings.retain(|finding| finding.severity == Severity::Error && finding.shortfall.is_none());
    findings
}

impl<'a> WhatIf<'a> {
    /// A server of the survey, or an edited one in its place. It fails if that server's cards are not known.
    pub fn of(survey: &'a Survey<'a>, server: &'a Server<'a>) -> Result<WhatIf<'a>, Blocker> {
        let neighbours = survey.neighbours_of(server.profile);
        Ok(WhatIf { survey, server, retyped: None, neighbours, gpus: server.gpus.clone()?, estimates: Cell::new(0) })
    }

    /// The same with a requantized model.
    pub fn retyped(mut self, changes: &[Retype]) -> Result<WhatIf<'a>, Blocker> {
        if !changes.is_empty() {
            let model = self.retyped.insert(self.server.model()?.clone());
            changes.iter().for_each(|&Retype(portion, kind)| estimate::retype(model, portion, kind));
        }
        Ok(self)
    }

    /// Edits are judged whatever is locked.
    pub fn judge(&self, edits: &[Edit]) -> Verdict {
        let estimate = self.estimate(edits);
        let fits = estimate.as_ref().is_ok_and(|found| self.has_room_for(found));
        Verdict { estimate, fits, errors: self.errors(edits) }
    }

    pub fn is_locked(&self, key: &str) -> bool {
        let setting = if key == CTX_PER_SLOT { Some(Key::CtxSize) } else { Key::named(key) };
        let holder = match setting.and_then(|key| self.server.resolved.origins.get(&key)) {
            Some(Origin::Argument(_)) => Some("extra_args"),
            Some(Origin::Variable(_)) => Some("env"),
            _ => None,
        };
        holder.into_iter().chain([key]).any(|key| self.server.profile.lock_on(key).is_some())
    }

    /// How many estimates have been made of it.
    pub fn estimates(&self) -> usize {
        self.estimates.get()
    }

    pub fn has_room_for(&self, estimate: &Estimate) -> bool {
        self.neighbours.has_room_for(estimate, &self.gpus)
    }

    pub fn profile(&self, edits: &[Edit]) -> Profile {
        self.server.profile.edited(edits, self.server.build.as_deref().ok())
    }

    pub fn estimate(&self, edits: &[Edit]) -> Result<Estimate, String> {
        self.estimates.set(self.estimates() + 1);
        match self.retyped {
            Some(_) => self.ask(edits, estimate::estimate),
            // Only this way finds a measurement of the same configuration.
            None => Server::new(&self.profile(edits), self.server.facts).estimate.map_err(|blocker| blocker.message),
        }
    }

    /// Everything that the server would act on.
    pub fn settings(&self, edits: &[Edit]) -> Settings {
        let as_written = |_| Instance::new(&self.profile(edits), self.server.facts).settings().clone();
        self.ask(edits, |workload| Ok(workload.settings.clone())).unwrap_or_else(as_written)
    }

    /// Whether more slots would each have as much context, or would divide the same total.
    pub fn keeps_slot_length(&self, edits: &[Edit]) -> bool {
        let Instance { profile, resolved, .. } = &self.server.instance;
        match edits.iter().rfind(|edit| edit.replaces(Key::CtxSize)) {
            Some(edit) => edit.key == CTX_PER_SLOT,
            None => profile.ctx_per_slot.is_some() && resolved.origins.get(&Key::CtxSize) == Some(&Origin::Key),
        }
    }

    /// The settings that were measured or probed on the host, if these were.
    pub(super) fn measured_settings(&self) -> Option<&Settings> {
        (self.server.estimate.as_ref().ok()?.source() >= Provenance::Probe).then(|| self.server.settings())
    }

    /// What is left of the card at this position in the workload, before this server.
    pub(super) fn spare_on(&self, position: usize) -> i128 {
        self.neighbours.spare_on(self.gpus[position])
    }

    pub fn extent(&self, edits: &[Edit]) -> Result<Extent, String> {
        self.ask(edits, estimate::extent)
    }

    pub(super) fn errors(&self, edits: &[Edit]) -> Vec<Finding> {
        let profile = self.profile(edits);
        let mut errors = other_errors(&self.survey.with(Server::new(&profile, self.server.facts)));
        errors.retain(|error| error.profiles.contains(&profile.name));
        errors
    }

    /// Asks a question of the edited workload.
    pub(super) fn ask<T>(
        &self,
        edits: &[Edit],
        question: impl FnOnce(&Workload) -> Result<T, estimate::EstimateError>,
    ) -> Result<T, String> {
        let profile = self.profile(edits);
        let ask =
            |found: &Workload| question(&Workload { model: self.retyped.as_ref().unwrap_or(found.model), ..*found });
        let answer = Instance::new(&profile, self.server.facts).with_workload(ask);
        answer.map_err(|blocker| blocker.message)?.map_err(|error| error.to_string())
    }
}

/// What a search charges a server.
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
