//! `fit --grid`: the free memory at each combination of some keys' values.

use anyhow::{Result, anyhow, bail};
use serde::Serialize;

use super::{FitRequest, Variant};
use crate::base::Mib;
use crate::check::solve::{self, NoSolution, WhatIf};
use crate::config::{Edit, EditMap, Server, Survey};
use crate::estimate::{Demand, Estimate, Shortfall};
use crate::ops::EventSink;

#[derive(Serialize)]
pub struct GridReport {
    /// Whether any combination fits and has no lint error.
    pub fits: bool,
    pub name: String,
    /// None for a bare command line.
    pub host: Option<String>,
    pub grid: Vec<GridCell>,
}

#[derive(Default, Serialize)]
pub struct GridCell {
    pub set: EditMap,
    /// None if there is no estimate.
    pub fits: Option<bool>,
    /// On the tightest card.
    pub free_mib: Option<Mib>,
    gpus: Vec<CellCard>,
    pub ram_free_mib: Option<Mib>,
    pub errors: Vec<CellError>,
    /// Only with goals. The figures are the solution's, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solution: Option<Option<EditMap>>,
    #[serde(skip)]
    pub shortfalls: Vec<Shortfall>,
}

#[derive(Serialize)]
struct CellCard {
    gpu: usize,
    free_mib: Mib,
    short_mib: Mib,
    fits: bool,
}

#[derive(Serialize)]
pub struct CellError {
    pub rule: &'static str,
    pub message: String,
}

/// With no grid there is one, which changes nothing.
pub(super) fn combinations(request: &FitRequest) -> Result<Vec<Vec<Edit>>> {
    for goal in &request.solve {
        if request.grid.iter().any(|axis| axis.0[0].replaces(goal.key.setting())) {
            bail!("`{}` cannot be both solved and varied; take it out of `--solve` or `--grid`", goal.key.name());
        }
    }
    solve::combinations(&request.grid).map_err(|cause| anyhow!(cause))
}

pub(super) fn report(
    survey: &Survey,
    server: &Server,
    variants: Vec<Variant>,
    request: &FitRequest,
    events: &dyn EventSink,
) -> Result<GridReport> {
    let mut grid = Vec::new();
    for Variant { edits, profile } in variants {
        let cell = match profile {
            Ok(profile) => GridCell::of(survey, &Server::new(&profile, survey.facts), request)?,
            Err(cause) => GridCell::without_estimate(cause),
        };
        let solution = (!request.solve.is_empty()).then_some(cell.solution.flatten());
        grid.push(GridCell { set: EditMap(edits), solution, ..cell });
    }
    if let Ok(what_if) = WhatIf::of(survey, server) {
        for axis in request.grid.iter().filter(|axis| what_if.is_locked(axis.key())) {
            events.note(format!("`{}` is locked, so this is only \"what if\"", axis.key()));
        }
    }
    let host = &server.profile.host;
    let (name, host) = (server.name().into(), (!host.is_bare).then(|| host.name.clone()));
    Ok(GridReport { fits: grid.iter().any(GridCell::is_usable), name, host, grid })
}

impl GridCell {
    pub(super) fn of(survey: &Survey, server: &Server, request: &FitRequest) -> Result<GridCell> {
        let what_if = match WhatIf::of(survey, server).and_then(|what_if| what_if.retyped(&request.retype)) {
            Ok(what_if) => what_if,
            Err(blocker) => return Ok(GridCell::without_estimate(blocker.message)),
        };
        let mut solution = None;
        if !request.solve.is_empty() && server.estimate.is_ok() {
            match what_if.solve(&[], &request.solve) {
                Err(NoSolution::Refused(cause)) => bail!("{cause}"),
                outcome => solution = outcome.ok().map(|found| EditMap(found.edits)),
            }
        }
        let verdict = what_if.judge(solution.as_ref().map_or(&[], |edits| &edits.0));
        let mut cell = match verdict.estimate {
            Ok(estimate) => GridCell::with_estimate(&what_if, server.name(), &estimate),
            Err(cause) => GridCell::without_estimate(cause),
        };
        if !verdict.errors.is_empty() {
            let errors = verdict.errors.into_iter();
            cell.errors = errors.map(|error| CellError { rule: error.rule, message: error.message }).collect();
        }
        Ok(GridCell { solution: (!request.solve.is_empty()).then_some(solution), ..cell })
    }

    fn with_estimate(what_if: &WhatIf, name: &str, estimate: &Estimate) -> GridCell {
        let demand = Demand::of(estimate, &what_if.gpus);
        let shortfalls = what_if.neighbours.shortfalls_with(&demand);
        let mut ledger = what_if.neighbours.clone();
        ledger.charge(name, estimate, &what_if.gpus);
        let mut gpus = Vec::new();
        for &(gpu, _) in &demand.cards {
            let short = shortfalls.iter().find(|short| short.card == Some(gpu)).map_or(0, |short| short.bytes);
            let free_mib = Mib(ledger.gpus[gpu].free());
            gpus.push(CellCard { gpu, free_mib, short_mib: Mib(short.into()), fits: short == 0 });
        }
        GridCell {
            fits: Some(shortfalls.is_empty()),
            free_mib: gpus.iter().min_by_key(|card| ledger.spare_on(card.gpu)).map(|card| card.free_mib),
            ram_free_mib: what_if.neighbours.ram_spare_beside(estimate, &what_if.gpus).map(Mib),
            gpus,
            shortfalls,
            ..GridCell::default()
        }
    }

    pub(super) fn without_estimate(cause: String) -> GridCell {
        GridCell { errors: vec![CellError { rule: "no-estimate", message: cause }], ..GridCell::default() }
    }

    pub fn is_unsolved(&self) -> bool {
        matches!(self.solution, Some(None))
    }

    fn is_usable(&self) -> bool {
        self.fits == Some(true) && self.errors.is_empty() && !self.is_unsolved()
    }
}
