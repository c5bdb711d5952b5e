//! "What would fit", asked over and over: of a profile, or of any model on any cards.

mod dials;
mod scratch;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use self::dials::Dial;
pub use self::scratch::{Scratch, ScratchFleets};
use super::Loaded;
use super::bars::{MemoryBar, bars};
use crate::base::MIB;
use crate::check::lint::{self, Finding};
use crate::check::solve::WhatIf;
use crate::config::{Edit, Server, Survey};
use crate::estimate::{Confidence, Demand};
use crate::llama::{Key, Value};

/// Along each side of a map.
const MAP_STEPS: usize = 12;

pub struct FitQuestion<'a> {
    pub loaded: &'a Loaded,
    /// Without one, the fleet is a scratch one, and the answer's YAML is its whole profile.
    pub profile: Option<&'a str>,
    /// Each `KEY=VALUE`.
    pub set: &'a [String],
}

#[derive(Serialize)]
pub struct Exploration {
    dials: Vec<Dial>,
    fits: bool,
    /// Its host, with the edited server and what that must fit beside.
    bars: Vec<MemoryBar>,
    server: String,
    slots: u64,
    ctx_per_slot: u64,
    confidence: Confidence,
    notes: Vec<String>,
    findings: Vec<Finding>,
    /// The edits, as lines of a profile.
    yaml: Vec<String>,
}

#[derive(Serialize)]
pub struct FitMap {
    across: Vec<String>,
    down: Vec<String>,
    /// By row: the MiB to spare where it is tightest, which is negative if it does not fit. None has no estimate.
    spare_mib: Vec<Vec<Option<i64>>>,
}

impl FitQuestion<'_> {
    fn ask<T>(&self, answer: impl FnOnce(&WhatIf, Vec<Edit>) -> Result<T>) -> Result<T> {
        let survey = Survey::new(&self.loaded.fleet, &self.loaded.facts);
        let server = self.profile.map_or(survey.servers.first(), |name| survey.server(name));
        let server = server.with_context(|| format!("there is no profile `{}`", self.profile.unwrap_or_default()))?;
        server.estimate.as_ref().map_err(|blocker| anyhow!("there is no estimate: {blocker}"))?;
        let edit = |text: &String| Edit::parse_assignment(text).map_err(|cause| anyhow!("`{text}`: {cause}"));
        answer(&WhatIf::of(&survey, server)?, self.set.iter().map(edit).collect::<Result<_>>()?)
    }

    pub fn explore(&self) -> Result<Exploration> {
        self.ask(|what_if, edits| {
            let (edits, name) = (with_consequences(what_if, edits), what_if.server.name());
            let profile = what_if.profile(&edits);
            let server = Server::new(&profile, what_if.survey.facts);
            let (estimate, gpus) = (server.estimate.clone()?, server.gpus.clone()?);
            let mut findings = lint::lint(&what_if.survey.with(server)).findings;
            findings.retain(|finding| finding.shortfall.is_none() && finding.profiles.iter().any(|it| it == name));
            let written = profile.start().source.text.lines().filter(|_| self.profile.is_none()).map(str::to_owned);
            let is_kept = |line: &String| edits.iter().all(|edit| !line.starts_with(&format!("{}:", edit.key)));
            let mut ledger = what_if.neighbours.clone();
            ledger.charge(name, &estimate, &gpus);
            Ok(Exploration {
                dials: dials::of(what_if)?,
                fits: what_if.neighbours.has_room_for(&estimate, &gpus),
                bars: bars(&ledger),
                server: name.into(),
                slots: estimate.slots,
                ctx_per_slot: estimate.ctx_per_slot,
                confidence: estimate.confidence,
                notes: estimate.notes.iter().map(ToString::to_string).collect(),
                findings,
                yaml: written.filter(is_kept).chain(edits.iter().map(ToString::to_string)).collect(),
            })
        })
    }

    /// Over the keys of two of its dials.
    pub fn map(&self, across: &str, down: &str) -> Result<FitMap> {
        self.ask(|what_if, edits| {
            let dials = dials::of(what_if)?;
            let steps = |key: &str| {
                let dial = dials.iter().find(|dial| dial.key == key && !dial.values.is_empty());
                dial.map(|dial| dial.spread(MAP_STEPS)).with_context(|| format!("`{key}` cannot be a side of the map"))
            };
            let (columns, rows) = (steps(across)?, steps(down)?);
            let cell = |column: &str, row: &str| {
                let own = [Edit::parse(across, column).ok()?, Edit::parse(down, row).ok()?];
                let estimate = what_if.estimate(&with_consequences(what_if, [&edits[..], &own].concat())).ok()?;
                let spare = what_if.neighbours.least_spare_with(&Demand::of(&estimate, &what_if.gpus))?;
                Some((spare / i128::from(MIB)) as i64)
            };
            let spare_mib = rows.iter().map(|row| columns.iter().map(|column| cell(column, row)).collect()).collect();
            Ok(FitMap { across: columns, down: rows, spare_mib })
        })
    }
}

/// With the edits that these need in order to have any effect.
fn with_consequences(what_if: &WhatIf, mut edits: Vec<Edit>) -> Vec<Edit> {
    let (settings, is_edited) = (what_if.settings(&edits), |key| edits.iter().any(|edit| edit.replaces(key)));
    let outgrown = settings.int(Key::UbatchSize).filter(|&size| Some(size) > settings.int(Key::BatchSize));
    let batch = outgrown.filter(|_| is_edited(Key::UbatchSize)).map(|size| Edit::set(Key::BatchSize, Value::Int(size)));
    let all_experts = (is_edited(Key::NCpuMoe) && settings.is_on(Key::CpuMoe)).then(|| Edit::unset(Key::CpuMoe.name()));
    edits.extend(batch.into_iter().chain(all_experts));
    edits
}
