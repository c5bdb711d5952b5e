//! `fit --grid`: the free memory at each combination of some keys' values.

use anstyle::Style;
use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::target::Target;
use super::{Format, json};
use crate::base::units::show_size;
use crate::check::solve;
use crate::check::solve::{Axis, Failure, Goal, Verdict};
use crate::cli::output;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, WARN, paint, table, text_width};
use crate::config::edit::Edit;
use crate::estimate::{GpuAccount, Ledger};

struct Cell {
    set: Vec<Edit>,
    /// With `--solve`, if anything fits.
    solution: Option<Vec<Edit>>,
    /// With the solution, if there is one.
    verdict: Verdict,
    /// The host with this server running.
    ledger: Ledger,
}

/// Returns whether any combination is usable.
pub fn run(target: &Target, axes: &[Axis], goals: &[Goal], format: Format) -> Result<bool> {
    for goal in goals {
        if axes.iter().any(|axis| axis.0[0].replaces(goal.knob.setting())) {
            bail!("`{}` cannot be both solved and varied; take it out of `--solve` or `--grid`", goal.knob.name());
        }
    }
    let combinations = solve::combinations(axes).map_err(|cause| anyhow!(cause))?;
    let cells = combinations.into_iter().map(|set| Cell::new(target, set, goals)).collect::<Result<Vec<_>>>()?;
    let is_solving = !goals.is_empty();
    let has_usable = cells.iter().any(|cell| cell.verdict.is_usable() && (!is_solving || cell.solution.is_some()));
    for axis in axes.iter().filter(|axis| target.subject.is_locked(axis.key())) {
        output::note(format_args!("`{}` is locked, so this is only \"what if\"", axis.key()));
    }
    if format == Format::Json {
        let grid = Vec::from_iter(cells.iter().map(|cell| cell.json(target, is_solving)));
        output::print_json(&json!({"fits": has_usable, "name": target.name, "host": target.host, "grid": grid}))?;
    } else {
        output::print(text(target, axes, goals, &cells))?;
    }
    Ok(has_usable)
}

impl Cell {
    fn new(target: &Target, set: Vec<Edit>, goals: &[Goal]) -> Result<Cell> {
        let (subject, fixed) = (&target.subject, target.after(&set));
        let solution = match (!goals.is_empty()).then(|| subject.solve(&fixed, goals)) {
            Some(Err(Failure::Refused(cause))) => bail!("{cause}"),
            outcome => outcome.and_then(Result::ok).map(|solution| solution.edits),
        };
        let verdict = subject.judge(&[fixed, solution.clone().unwrap_or_default()].concat());
        let mut ledger = subject.neighbours.clone();
        if let Ok(estimate) = &verdict.estimate {
            ledger.charge(&target.name, estimate, &subject.gpus);
        }
        Ok(Cell { set, solution, verdict, ledger })
    }

    fn cards(&self, target: &Target) -> Vec<(usize, &GpuAccount)> {
        let devices = self.verdict.estimate.iter().flat_map(|estimate| &estimate.devices);
        devices.map(|device| target.subject.gpus[device.gpu]).map(|index| (index, &self.ledger.gpus[index])).collect()
    }

    fn tightest(&self, target: &Target) -> Option<&GpuAccount> {
        self.cards(target).into_iter().min_by_key(|&(index, _)| self.ledger.spare_on(index)).map(|(_, account)| account)
    }

    fn ram_free(&self) -> Option<i128> {
        let total = self.ledger.ram.total.filter(|_| self.verdict.estimate.is_ok())?;
        Some(i128::from(total) - i128::from(self.ledger.ram.sum().required()))
    }

    /// Each as a rule, or none where there is no estimate, and a message.
    fn problems(&self) -> Vec<(&str, &str)> {
        let errors = Vec::from_iter(self.verdict.errors.iter().map(|error| (error.rule, error.message.as_str())));
        match &self.verdict.estimate {
            Err(cause) if errors.is_empty() => vec![("no-estimate", cause)],
            _ => errors,
        }
    }

    fn json(&self, target: &Target, is_solving: bool) -> Value {
        let card = |(index, account): (usize, &GpuAccount)| json!({"gpu": index, "free_mib": json::mib(account.free()), "fits": account.fits()});
        let error = |(rule, message)| json!({"rule": rule, "message": message});
        let mut object = json!({
            "set": json::edits(&self.set),
            "fits": self.verdict.estimate.is_ok().then_some(self.verdict.fits),
            "free_mib": self.tightest(target).map(|account| json::mib(account.free())),
            "gpus": Vec::from_iter(self.cards(target).into_iter().map(card)),
            "ram_free_mib": self.ram_free().map(json::mib),
            "errors": Vec::from_iter(self.problems().into_iter().map(error)),
        });
        if is_solving {
            object["solution"] = json!(self.solution.as_deref().map(json::edits));
        }
        object
    }

    /// The words say all that the colour does.
    fn text(&self, target: &Target, is_solving: bool) -> String {
        let size = |bytes: i128| show_size(bytes.unsigned_abs() as u64);
        let (style, room) = match (self.problems().first(), self.tightest(target), self.ram_free()) {
            (Some((rule, _)), ..) => (BAD, (*rule).to_owned()),
            _ if is_solving && self.solution.is_none() => (BAD, "nothing fits".into()),
            (_, Some(card), _) if card.free() < 0 => (BAD, format!("{} over", size(card.free()))),
            (_, _, Some(ram @ ..0)) => (BAD, format!("{} over RAM", size(ram))),
            (_, Some(card), _) if !card.fits() => (WARN, format!("{} tight", size(card.free()))),
            (_, Some(card), _) => (GOOD, format!("{} free", size(card.free()))),
            (_, None, Some(ram)) => (GOOD, format!("{} free", size(ram))),
            (_, None, None) => (GOOD, "fits".into()),
        };
        let values = self.solution.iter().flatten().filter(|edit| edit.value.is_some());
        values.map(|edit| paint(BOLD, edit.yaml()) + ", ").collect::<String>() + &paint(style, room)
    }
}

fn text(target: &Target, axes: &[Axis], goals: &[Goal], cells: &[Cell]) -> String {
    let texts = Vec::from_iter(cells.iter().map(|cell| cell.text(target, !goals.is_empty())));
    let crossed = (axes.len() > 1).then(|| laid_out(axes, axes.len() - 1, cells, &texts));
    let crossed = crossed.filter(|table| table.lines().all(|line| text_width(line) <= output::width()));
    let solved: String = goals.iter().map(|goal| format!("`{}`, ", goal.knob.name())).collect();
    let place = if target.subject.gpus.is_empty() { "in RAM" } else { "on the tightest card" };
    let mut notes = Vec::new();
    if texts.iter().any(|text| text.contains(" tight")) {
        notes.push("tight: less than the card's headroom is free, so it does not fit".to_owned());
    }
    for (rule, message) in cells.iter().filter_map(|cell| cell.problems().first().copied()) {
        let label = format!("{rule}: ");
        notes.extend(notes.iter().all(|note| !note.starts_with(&label)).then(|| label + message));
    }
    format!(
        "{}: {solved}{}memory left {place}\n\n{}{}",
        paint(BOLD, &target.name),
        if goals.is_empty() { "" } else { "and then " },
        crossed.unwrap_or_else(|| laid_out(axes, axes.len(), cells, &texts)),
        notes.iter().map(|note| paint(DIM, note) + "\n").collect::<String>(),
    )
}

/// The first `down` axes run down the page, and any other across it.
fn laid_out(axes: &[Axis], down: usize, cells: &[Cell], texts: &[String]) -> String {
    let value = |edit: &Edit| paint(Style::new(), edit.yaml());
    let across = axes.get(down).map_or(&[][..], |axis| &axis.0);
    let names = axes[..down].iter().map(|axis| paint(DIM, axis.key()));
    let heading = names.chain(across.iter().enumerate().map(|(column, edit)| match column {
        0 => paint(DIM, edit),
        _ => paint(DIM, edit.yaml()),
    }));
    let columns = across.len().max(1);
    let rows = cells.iter().step_by(columns).zip(texts.chunks(columns));
    let rows = rows.map(|(first, texts)| first.set[..down].iter().map(value).chain(texts.iter().cloned()).collect());
    table(&Vec::from_iter(std::iter::once(heading.collect()).chain(rows)), &Vec::from_iter(down..down + columns))
}
