//! `fit --grid` for a terminal.

use anstyle::Style;
use itertools::Itertools;

use crate::base::{Mib, show_size};
use crate::check::solve::{Axis, Goal};
use crate::cli::{BAD, BOLD, DIM, GOOD, output, paint, table, text_width};
use crate::config::Edit;
use crate::ops::fit::{GridCell, GridReport};

pub fn render(report: &GridReport, axes: &[Axis], goals: &[Goal]) -> String {
    let cells = &report.grid;
    let texts = Vec::from_iter(cells.iter().map(cell_text));
    let crossed = (axes.len() > 1).then(|| laid_out(axes, axes.len() - 1, cells, &texts));
    let crossed = crossed.filter(|table| table.lines().all(|line| text_width(line) <= output::width()));
    let solved: String = goals.iter().map(|goal| format!("`{}`, ", goal.key.name())).collect();
    let place = if cells.iter().any(|cell| cell.free_mib.is_some()) { "on the tightest card" } else { "in RAM" };
    let mut notes = Vec::new();
    if texts.iter().any(|text| text.contains(" short")) {
        notes.push("short: what has to be saved for it to fit, a card's headroom included".to_owned());
    }
    let errors = cells.iter().filter_map(|cell| cell.errors.first()).unique_by(|error| error.rule);
    notes.extend(errors.map(|error| format!("{}: {}", error.rule, error.message)));
    let (name, then) = (paint(BOLD, &report.name), if goals.is_empty() { "" } else { "and then " });
    let table = crossed.unwrap_or_else(|| laid_out(axes, axes.len(), cells, &texts));
    let notes: String = notes.iter().map(|note| paint(DIM, note) + "\n").collect();
    format!("{name}: {solved}{then}memory left {place}\n\n{table}{notes}")
}

pub fn cell_text(cell: &GridCell) -> String {
    // A card comes before RAM.
    let worst = cell.shortfalls.iter().max_by_key(|short| (short.card.is_some(), short.bytes));
    let room = match (cell.errors.first(), worst, cell.free_mib.or(cell.ram_free_mib)) {
        (Some(error), ..) => paint(BAD, error.rule),
        _ if cell.is_unsolved() => paint(BAD, "nothing fits"),
        (_, Some(short), _) => {
            let memory = if short.card.is_some() { "" } else { " of RAM" };
            paint(BAD, format_args!("{} short{memory}", show_size(short.bytes)))
        }
        (_, _, Some(Mib(free))) => paint(GOOD, format_args!("{} free", show_size(free as u64))),
        (_, _, None) => paint(GOOD, "fits"),
    };
    let solved = cell.solution.iter().flatten().flat_map(|edits| &edits.0).filter(|edit| edit.value.is_some());
    solved.map(|edit| paint(BOLD, edit.yaml()) + ", ").collect::<String>() + &room
}

/// The first `down` axes run down the page, and any other across it.
fn laid_out(axes: &[Axis], down: usize, cells: &[GridCell], texts: &[String]) -> String {
    let value = |edit: &Edit| paint(Style::new(), edit.yaml());
    let across = axes.get(down).map_or(&[][..], |axis| &axis.0);
    let names = axes[..down].iter().map(|axis| paint(DIM, axis.key()));
    let heading = names.chain(across.iter().enumerate().map(|(column, edit)| match column {
        0 => paint(DIM, edit),
        _ => paint(DIM, edit.yaml()),
    }));
    let columns = across.len().max(1);
    let rows = cells.iter().step_by(columns).zip(texts.chunks(columns));
    let rows = rows.map(|(first, texts)| first.set.0[..down].iter().map(value).chain(texts.iter().cloned()).collect());
    table(&Vec::from_iter(std::iter::once(heading.collect()).chain(rows)), &Vec::from_iter(down..down + columns))
}
