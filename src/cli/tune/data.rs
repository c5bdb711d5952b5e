//! A report for programs: JSON, and CSV with the same fields.

use serde_json::{Value, json};

use super::report::{Fate, Report, Row};
use crate::check::tune::Speed;
use crate::config::edit::EditMap;
use crate::deploy::Prompt;

pub fn json(report: &Report) -> Value {
    let label = |index: &usize| report.rows[*index].label;
    let speculation = report.speculation().map(|[(with, a), (without, b)]| {
        json!({"with": with, "without": without, "generation_ratio": rounded(a.generation.mean / b.generation.mean)})
    });
    let asked = if let Prompt::Tokens(tokens) = report.load.prompt { Some(tokens) } else { None };
    json!({
        "name": report.name,
        "host": report.host,
        "goal": report.goal,
        "prompt_tokens": report.prompt_tokens().or(asked),
        "generated_tokens": report.load.generated_tokens,
        "repeats": report.load.repeats,
        "complete": report.not_reached() == 0,
        "best": report.best().map(|row| row.label),
        "tied": report.ranking.tied.iter().map(label).collect::<Vec<_>>(),
        "changes": report.best().map(|row| EditMap(row.candidate.edits.clone())),
        "speculation": speculation,
        "candidates": (0..report.rows.len()).map(|index| candidate(report, index)).collect::<Vec<_>>(),
    })
}

fn candidate(report: &Report, index: usize) -> Value {
    let row = &report.rows[index];
    let (state, reason) = match row.fate {
        Fate::Measured(..) => ("measured", None),
        Fate::Failed(cause) => ("failed", Some(cause)),
        Fate::LeftOut(reason) => ("left_out", Some(reason)),
        Fate::NotReached => ("not_reached", None),
    };
    let speed = |speed: &Speed| json!({"mean": rounded(speed.mean), "deviation": rounded(speed.deviation)});
    let settings = report.lineup.keys.iter().zip(&row.candidate.values);
    json!({
        "label": row.label,
        "settings": settings.map(|(key, value)| (*key, value.as_str())).collect::<Value>(),
        "changes": EditMap(row.candidate.edits.clone()),
        "current": row.candidate.is_current(),
        "state": state,
        "reason": reason,
        "trade_off": report.ranking.trade_offs.contains(&index),
        "prefill": row.score().map(|score| speed(&score.prefill)),
        "generation": row.score().map(|score| speed(&score.generation)),
        "request_seconds": row.score().map(|score| rounded(1.0 / score.requests.mean)),
        "draft_acceptance": row.score().and_then(|score| score.acceptance).map(rounded),
        "load_seconds": row.measured().map(|measured| rounded(measured.load_seconds)),
        "ram_mib": row.measured().map(|measured| measured.resident_mib),
        "devices": devices(row),
    })
}

fn devices(row: &Row) -> Vec<Value> {
    let device = |(gpu, estimated): (usize, u64)| {
        let measured = row.measured().and_then(|measured| measured.peak_mib.get(&gpu));
        json!({"gpu": gpu, "estimated_mib": estimated, "measured_mib": measured})
    };
    row.estimated_mib().into_iter().map(device).collect()
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

/// Each column's title, and where its value lies in a candidate's JSON.
const COLUMNS: [(&str, &str); 12] = [
    ("state", "/state"),
    ("current", "/current"),
    ("trade_off", "/trade_off"),
    ("prefill", "/prefill/mean"),
    ("prefill_deviation", "/prefill/deviation"),
    ("generation", "/generation/mean"),
    ("generation_deviation", "/generation/deviation"),
    ("request_seconds", "/request_seconds"),
    ("draft_acceptance", "/draft_acceptance"),
    ("load_seconds", "/load_seconds"),
    ("ram_mib", "/ram_mib"),
    ("reason", "/reason"),
];

pub fn csv(report: &Report) -> String {
    let titles = [&["label"], report.lineup.keys.as_slice(), &COLUMNS.map(|(title, _)| title)].concat();
    let titles = titles.into_iter().chain(["estimated_mib", "measured_mib", "best"]).map(Value::from).collect();
    let line = |index: usize| {
        let (row, object) = (&report.rows[index], candidate(report, index));
        let total = |by_card: Vec<u64>| json!(by_card.into_iter().reduce(u64::saturating_add));
        let mut cells = vec![json!(row.label)];
        cells.extend(row.candidate.values.iter().map(|value| json!(value)));
        cells.extend(COLUMNS.map(|(_, pointer)| object.pointer(pointer).cloned().unwrap_or_default()));
        cells.push(total(row.estimated_mib().into_values().collect()));
        cells.push(total(row.measured().iter().flat_map(|measured| measured.peak_mib.values().copied()).collect()));
        cells.push(json!(report.ranking.best == Some(index)));
        cells
    };
    let lines = [titles].into_iter().chain((0..report.rows.len()).map(line));
    lines.map(|cells: Vec<Value>| cells.iter().map(cell).collect::<Vec<_>>().join(",") + "\n").collect()
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => crate::base::text::printable(text),
        other => return other.to_string(),
    };
    // A spreadsheet would run it as a formula.
    let is_formula = text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    let text = if is_formula { format!("'{text}") } else { text };
    if text.contains([',', '"', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_a_cell() {
        let cells = [json!("[1, 2]"), json!("say \"hi\""), json!("=1+1"), json!("-1"), json!(null), json!(2.5)];
        assert_eq!(cells.each_ref().map(cell), ["\"[1, 2]\"", "\"say \"\"hi\"\"\"", "'=1+1", "-1", "", "2.5"]);
    }
}
