//! `fit --quants` for a terminal.

use anstyle::Style;

use super::grid::cell_text;
use crate::base::show_size;
use crate::cli::{BAD, BOLD, DIM, output, paint};
use crate::ops::fit::{QuantRow, QuantsReport};

pub fn render(report: &QuantsReport) -> String {
    let name = |row: &QuantRow| {
        let rest = row.model.strip_prefix(&report.source).unwrap_or(&row.model);
        rest.trim_start_matches([':', '/']).to_owned()
    };
    let has_experts = report.quants.iter().any(|row| row.is_mixture);
    let cells = |row: &QuantRow| {
        let solved = |value: Option<u64>| match value {
            Some(value) => value.to_string(),
            None if row.verdict.fits.is_none() => String::new(),
            None => paint(DIM, "none fits"),
        };
        vec![
            paint(Style::new(), name(row)),
            row.bytes.map(show_size).unwrap_or_default(),
            row.bits_per_weight.map(|bits| format!("{bits:.2}")).unwrap_or_default(),
            cell_text(&row.verdict),
            solved(row.longest_ctx_size),
            if row.is_mixture { solved(row.fewest_n_cpu_moe) } else { String::new() },
        ]
    };
    let head =
        ["FILE", "SIZE", "BITS", "AS GIVEN", "LONGEST ctx_size", "FEWEST n_cpu_moe"].map(|title| paint(BOLD, title));
    let table = output::fitted_table(
        head.into(),
        &Vec::from_iter(report.quants.iter().map(cells)),
        &[1, 2, 3, 4, 5],
        output::width(),
    );
    let errors = report.quants.iter().flat_map(|row| row.verdict.errors.iter().map(move |error| (row, &error.message)));
    let errors: String =
        errors.map(|(row, message)| paint(BAD, name(row)) + &paint(DIM, format_args!(": {message}\n"))).collect();
    let which = if has_experts { "Each of the last two columns changes" } else { "The last column changes" };
    let note = paint(DIM, format_args!("{which} only its own setting."));
    format!("{}\n\n{table}{errors}{note}\n", paint(BOLD, &report.source))
}
