//! One server beside its neighbours, and what any edits would make of it.

use std::cell::Cell;

use crate::check::lint;
use crate::check::lint::{Finding, Severity};
use crate::config::edit::{CTX_PER_SLOT, Edit};
use crate::config::facts::{Gap, Instance};
use crate::config::survey::{Server, Survey};
use crate::config::{Origin, survey};
use crate::estimate;
use crate::estimate::{Estimate, Extent, Ledger, Note, Workload};
use crate::llama::gguf::Digest;
use crate::llama::{Key, Settings, Value};

/// The rules that say what `Verdict::fits` says.
pub(super) const OVERFILLED: [&str; 2] = ["vram-overfilled", "ram-overfilled"];

pub struct Subject<'a> {
    source: Source<'a>,
    /// Its host, with only the other servers running.
    pub neighbours: Ledger,
    /// The host's index for each of its cards.
    pub gpus: Vec<usize>,
    estimates: Cell<usize>,
}

enum Source<'a> {
    Profile { survey: &'a Survey<'a>, server: &'a Server<'a>, retyped: Option<&'a Digest> },
    CommandLine(Workload<'a>),
}

pub struct Verdict {
    /// Or why there is none.
    pub estimate: Result<Estimate, String>,
    /// On its cards and in RAM, beside its neighbours. A stopped profile is judged as if it were started.
    pub fits: bool,
    /// Lint's errors about it, but for those that only say that it does not fit. A command line has none.
    pub errors: Vec<Finding>,
}

impl Verdict {
    pub fn is_usable(&self) -> bool {
        self.fits && self.errors.is_empty()
    }
}

impl<'a> Subject<'a> {
    /// A server of the survey. It fails if that server's cards are not known.
    pub fn of(survey: &'a Survey<'a>, server: &'a Server<'a>) -> Result<Subject<'a>, Gap> {
        let neighbours = survey.ledger(&server.profile.host).without(server.name());
        let source = Source::Profile { survey, server, retyped: None };
        Ok(Subject { source, neighbours, gpus: server.gpus.clone()?, estimates: Cell::new(0) })
    }

    /// A workload that has every card of the host.
    pub fn of_command_line(workload: Workload<'a>, neighbours: Ledger) -> Subject<'a> {
        let gpus = Vec::from_iter(0..workload.cards.len());
        Subject { source: Source::CommandLine(workload), neighbours, gpus, estimates: Cell::new(0) }
    }

    /// The same with a requantized model.
    pub fn with_model(mut self, model: &'a Digest) -> Subject<'a> {
        match &mut self.source {
            Source::Profile { retyped, .. } => *retyped = Some(model),
            Source::CommandLine(workload) => workload.model = model,
        }
        self
    }

    /// Edits are judged whatever is locked.
    pub fn judge(&self, edits: &[Edit]) -> Verdict {
        let estimate = self.estimate(edits);
        Verdict {
            fits: estimate.as_ref().is_ok_and(|found| self.has_room_for(found)),
            estimate,
            errors: self.errors(edits),
        }
    }

    pub fn is_locked(&self, key: &str) -> bool {
        let Source::Profile { server, .. } = self.source else { return false };
        let setting = if key == CTX_PER_SLOT { Some(Key::CtxSize) } else { Key::named(key) };
        let holder = match setting.and_then(|key| server.resolved.origins.get(&key)) {
            Some(Origin::Argument(_)) => Some("extra_args"),
            Some(Origin::Variable(_)) => Some("env"),
            _ => None,
        };
        holder.into_iter().chain([key]).any(|key| server.profile.lock_on(key).is_some())
    }

    /// How many estimates have been made of it.
    pub fn estimates(&self) -> usize {
        self.estimates.get()
    }

    pub fn has_room_for(&self, estimate: &Estimate) -> bool {
        self.neighbours.has_room_for(estimate, &self.gpus)
    }

    pub fn estimate(&self, edits: &[Edit]) -> Result<Estimate, String> {
        self.estimates.set(self.estimates() + 1);
        match self.source {
            // Only this way finds a measurement of the same configuration.
            Source::Profile { server, retyped: None, .. } => {
                let profile = server.profile.edited(edits, server.build.as_deref().ok());
                Server::new(&profile, server.facts).estimate.map_err(|gap| gap.message)
            }
            _ => self.ask(edits, estimate::estimate),
        }
    }

    /// Everything that the server would act on.
    pub fn settings(&self, edits: &[Edit]) -> Settings {
        self.ask(edits, |workload| Ok(workload.settings.clone())).unwrap_or_default()
    }

    /// Whether more slots would each have as much context, or would divide the same total.
    pub fn keeps_slot_length(&self, edits: &[Edit]) -> bool {
        match (edits.iter().rfind(|edit| edit.replaces(Key::CtxSize)), &self.source) {
            (Some(edit), _) => edit.key == CTX_PER_SLOT,
            (None, Source::Profile { server, .. }) => {
                server.profile.ctx_per_slot.is_some()
                    && server.resolved.origins.get(&Key::CtxSize) == Some(&Origin::Key)
            }
            (None, Source::CommandLine(_)) => false,
        }
    }

    /// The settings that were measured on the host, if these were.
    pub(super) fn measured_settings(&self) -> Option<&Settings> {
        let Source::Profile { server, .. } = self.source else { return None };
        server.estimate.as_ref().ok()?.notes.contains(&Note::Measured).then(|| server.settings())
    }

    /// What is left of the card at this position in the workload, before this server.
    pub(super) fn spare_on(&self, position: usize) -> i128 {
        self.neighbours.spare_on(self.gpus[position])
    }

    pub(super) fn extent(&self, edits: &[Edit]) -> Result<Extent, String> {
        self.ask(edits, estimate::extent)
    }

    pub(super) fn errors(&self, edits: &[Edit]) -> Vec<Finding> {
        let Source::Profile { survey, server, .. } = self.source else { return Vec::new() };
        let profile = server.profile.edited(edits, server.build.as_deref().ok());
        let mut findings = lint::lint(&survey.with(Server::new(&profile, server.facts))).findings;
        findings.retain(|finding| {
            finding.severity == Severity::Error
                && finding.profiles.contains(&profile.name)
                && !OVERFILLED.contains(&finding.rule)
        });
        findings
    }

    /// Asks a question of the edited workload.
    pub(super) fn ask<T>(
        &self,
        edits: &[Edit],
        question: impl FnOnce(&Workload) -> Result<T, estimate::EstimateError>,
    ) -> Result<T, String> {
        let answer = match self.source {
            Source::Profile { server, retyped, .. } => {
                let profile = server.profile.edited(edits, server.build.as_deref().ok());
                let ask = |found: &Workload| question(&Workload { model: retyped.unwrap_or(found.model), ..*found });
                survey::with_workload(&Instance::new(&profile, server.facts), ask).map_err(|gap| gap.message)?
            }
            Source::CommandLine(workload) => {
                edited(&workload, edits).and_then(|settings| question(&Workload { settings: &settings, ..workload }))
            }
        };
        answer.map_err(|error| error.to_string())
    }
}

/// A command line has no `ctx_per_slot`, so that becomes a total once the slots are known.
fn edited(workload: &Workload, edits: &[Edit]) -> Result<Settings, estimate::EstimateError> {
    let mut settings = workload.settings.clone();
    edits.iter().for_each(|edit| edit.apply(&mut settings));
    let context = edits.iter().rfind(|edit| edit.replaces(Key::CtxSize));
    if let Some(Edit { key: CTX_PER_SLOT, value: Some(Value::Int(per_slot)) }) = context {
        let slots = estimate::extent(&Workload { settings: &settings, ..*workload })?.slots;
        settings.set(Key::CtxSize, Value::Int(per_slot * slots as i64));
    }
    Ok(settings)
}
