//! `fleet fit`: memory per server, per card and in RAM, the verdict, and the settings that would fit.

mod bare;
mod files;
mod grid;
mod json;
mod memory;
mod quants;
pub mod rewrite;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;

pub use self::bare::BareCommand;
pub use self::grid::{GridCell, GridReport};
pub use self::memory::{HostMemory, MemoryReport, Searched, ServerMemory, Unestimated};
pub use self::quants::{QuantRow, QuantsReport};
use self::rewrite::Rewrite;
use super::lint::FitTableRequest;
use super::{Answer, Event, EventSink, Loaded, Scope, Selection, load};
use crate::base::suggest;
use crate::check::lint;
use crate::check::solve::{Axis, Goal, NoSolution, Solution, SolvedKey, WhatIf};
use crate::config::{Edit, Fleet, GPUS, Profile, Server, Survey};
use crate::estimate::Retype;
use crate::llama::spell::spell;
use crate::llama::{Key, Settings};

pub struct FitRequest {
    pub scope: Scope,
    /// Judged in the place of a fleet.
    pub bare: Option<BareCommand>,
    /// Each `KEY=VALUE`, for the chosen profiles.
    pub set: Vec<String>,
    pub solve: Vec<Goal>,
    pub grid: Vec<Axis>,
    pub retype: Vec<Retype>,
    /// Whether to prepare the profile's file with the solution and `set`.
    pub write: bool,
    pub table: Option<FitTableRequest>,
    /// Whether the model of `bare` stands for every file of its repository or folder.
    pub quants: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum FitReport {
    Memory(Box<MemoryReport>),
    Grid(GridReport),
    Quants(QuantsReport),
}

/// The one profile of a search with a combination of the grid's values, or why its files cannot be read.
struct Variant {
    edits: Vec<Edit>,
    profile: Result<Profile, String>,
}

impl FitRequest {
    fn searches(&self) -> bool {
        !self.solve.is_empty() || !self.grid.is_empty()
    }

    fn set_as_edits(&self) -> Result<Vec<Edit>> {
        let edit = |text: &String| Edit::parse_assignment(text).map_err(|cause| anyhow!("`--set {text}`: {cause}"));
        self.set.iter().map(edit).collect()
    }
}

impl FitReport {
    pub fn answer(&self) -> Answer {
        match self {
            FitReport::Memory(report) => report.answer(),
            FitReport::Grid(report) => report.fits.into(),
            FitReport::Quants(report) if report.quants.iter().all(|row| row.verdict.fits.is_none()) => {
                Answer::CouldNotRun
            }
            FitReport::Quants(report) => report.fits.into(),
        }
    }
}

pub fn fit(request: &FitRequest, events: &dyn EventSink) -> Result<FitReport> {
    let selection = &request.scope.selection;
    let combinations = grid::combinations(request)?;
    let (Loaded { fleet, facts }, variants) = match &request.bare {
        Some(command) if request.quants => return quants::report(request, command, events).map(FitReport::Quants),
        Some(command) => bare::load(command, &request.set_as_edits()?, combinations, Default::default(), events)?,
        None => {
            let mut fleet = load::fleet(&request.scope, &request.set, events)?;
            if request.solve.iter().any(|goal| goal.key == SolvedKey::CtxSize) {
                fleet.assume_contexts();
            }
            if load::report_file_problems(&fleet, selection, events) {
                let unknown = vec![Unestimated { name: "the fleet".into(), reason: "its files have errors".into() }];
                return Ok(unsearched(request, MemoryReport { unknown, ..MemoryReport::default() }));
            }
            gather(fleet, request, combinations)?
        }
    };
    let survey = Survey::new(&fleet, &facts);

    if let Some(server) = server_to_search(&survey, request, &variants)? {
        return match request.grid.is_empty() {
            true => Ok(FitReport::Memory(solved(&survey, server, request, events)?.into())),
            false => Ok(FitReport::Grid(grid::report(&survey, server, variants, request, events)?)),
        };
    }
    let mut report = memory::report(&survey, selection, &request.retype);
    match &request.bare {
        Some(_) => bare::remark_on(&survey, &report, events)?,
        None => memory::remark_on(&survey, selection, events),
    }
    report.table = request.table.as_ref().map(|table| table.render(&survey, selection)).transpose()?;
    Ok(unsearched(request, report))
}

/// A search comes here only when facts are missing.
fn unsearched(request: &FitRequest, mut report: MemoryReport) -> FitReport {
    if request.searches() {
        report.searched = Searched::LackedFacts { was_solving: !request.solve.is_empty() };
    }
    FitReport::Memory(report.into())
}

/// The facts of a fleet, with those of every file that a grid names.
fn gather(mut fleet: Fleet, request: &FitRequest, combinations: Vec<Vec<Edit>>) -> Result<(Loaded, Vec<Variant>)> {
    let declared = fleet.profiles.len();
    if request.searches() {
        let profile = only_profile(&fleet, &request.scope.selection)?.clone();
        fleet.profiles.extend(combinations.iter().map(|edits| profile.edited(edits, None)));
    }
    let mut loaded = Loaded::of(fleet)?;
    let edited = combinations.into_iter().zip(loaded.fleet.profiles.split_off(declared));
    let variants = edited.map(|(edits, profile)| Variant { edits, profile: Ok(profile) }).collect();
    Ok((loaded, variants))
}

fn only_profile<'a>(fleet: &'a Fleet, selection: &Selection) -> Result<&'a Profile> {
    match Vec::from_iter(fleet.profiles.iter().filter(|profile| selection.has(profile))).as_slice() {
        [only] => Ok(only),
        [] => bail!("there is no profile here to solve"),
        several => {
            bail!("`--solve` and `--grid` take one profile; {}", suggest("", several.iter().map(|one| &*one.name)))
        }
    }
}

/// None if no search is asked for, or if its own memory or that of something that runs beside it is not known.
fn server_to_search<'a>(
    survey: &'a Survey,
    request: &FitRequest,
    variants: &[Variant],
) -> Result<Option<&'a Server<'a>>> {
    if !request.searches() {
        return Ok(None);
    }
    let profile = only_profile(survey.fleet, &request.scope.selection)?;
    let mut neighbours = survey.on_host(&profile.host).filter(|other| other.name() != profile.name);
    if neighbours.any(|other| other.profile.always_runs() && other.estimate.is_err()) {
        return Ok(None);
    }
    let has_estimate = |profile: &Profile| Server::new(profile, survey.facts).estimate.is_ok();
    let is_known = has_estimate(profile) || variants.iter().flat_map(|variant| &variant.profile).any(has_estimate);
    Ok(survey.server(&profile.name).filter(|_| is_known))
}

/// The server's host with the best settings that fit, or as it is if there are none.
fn solved(survey: &Survey, server: &Server, request: &FitRequest, events: &dyn EventSink) -> Result<MemoryReport> {
    let set = request.write.then(|| settings_to_write(request)).transpose();
    let set = set.context("`--write` saves only llama-server's own settings; put any other in the profile first")?;
    let what_if = WhatIf::of(survey, server)?.retyped(&request.retype)?;
    let outcome = what_if.solve(&[], &request.solve);
    match &outcome {
        Ok(solution) => remark_on_solution(&what_if, &request.solve, solution, events),
        Err(NoSolution::Refused(cause)) => bail!("{cause}"),
        Err(NoSolution::Lint(errors)) => {
            events.emit(Event::Findings(&lint::Report { findings: errors.clone(), ..Default::default() }))
        }
        Err(NoSolution::NothingFits) => {}
    }

    let edits = outcome.as_ref().map_or(&[][..], |solution| &solution.edits);
    let profile = what_if.profile(edits);
    let changed = survey.with(Server::new(&profile, survey.facts));
    let mut report = memory::report(&changed, &request.scope.selection, &request.retype);
    if outcome.is_ok() {
        report.flags = request.bare.is_some().then(|| as_flags(&what_if, server, edits));
        report.rewrite = set.map(|set| Rewrite::prepare(survey, server.name(), &[&set, edits].concat()));
    }
    report.searched = Searched::Solved { outcome, estimates: what_if.estimates() };
    Ok(report)
}

fn settings_to_write(request: &FitRequest) -> Result<Vec<Edit>> {
    let edits = request.set_as_edits()?;
    ensure!(edits.iter().all(|edit| edit.key != GPUS), "`{GPUS}` is not a setting of llama-server");
    Ok(edits)
}

fn remark_on_solution(what_if: &WhatIf, goals: &[Goal], solution: &Solution, events: &dyn EventSink) {
    if !solution.is_exhaustive {
        let warning = "the search was cut short, so better values may fit; narrow a key with `KEY=LEAST..MOST`";
        events.warning(warning.into());
    }
    let is_solved = |key: SolvedKey| goals.iter().any(|goal| goal.key.setting() == key.setting());
    if is_solved(SolvedKey::Parallel) && !is_solved(SolvedKey::CtxSize) && !what_if.keeps_slot_length(&[]) {
        let note = "these slots divide one `ctx_size`; for slots of a given length, add `--set ctx_per_slot=TOKENS`";
        events.note(note.into());
    }
}

/// Edits as the flags of the server's build.
fn as_flags(what_if: &WhatIf, server: &Server, edits: &[Edit]) -> String {
    let all = what_if.settings(edits);
    let is_edited = |key: Key| edits.iter().any(|edit| edit.replaces(key));
    let edited: Settings =
        all.iter().filter(|(key, _)| is_edited(*key)).map(|(key, value)| (key, value.clone())).collect();
    spell(&edited, server.build.as_deref().ok()).flags.concat().join(" ")
}
