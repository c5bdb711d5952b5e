//! A report as CSV, with the fields of its JSON.

use serde_json::Value;

use crate::ops::tune::TuneReport;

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

pub fn render(report: &TuneReport) -> serde_json::Result<String> {
    let json = serde_json::to_value(report)?;
    let totals = ["estimated_mib", "measured_mib", "best"];
    let titles = [&["label"], report.keys.as_slice(), &COLUMNS.map(|(title, _)| title), &totals];
    let mut text = line(titles.concat().into_iter().map(Value::from).collect());
    for (index, row) in report.rows.iter().enumerate() {
        let total = |by_card: Vec<u64>| Value::from(by_card.into_iter().reduce(u64::saturating_add));
        let mut cells = vec![Value::from(row.label.to_string())];
        cells.extend(row.candidate.values.iter().cloned().map(Value::from));
        let candidate = &json["candidates"][index];
        cells.extend(COLUMNS.map(|(_, pointer)| candidate.pointer(pointer).cloned().unwrap_or_default()));
        cells.push(total(row.estimated_mib().into_values().collect()));
        cells.push(total(row.measured().iter().flat_map(|measured| measured.peak_mib.values().copied()).collect()));
        cells.push(Value::from(report.ranking.best == Some(index)));
        text += &line(cells);
    }
    Ok(text)
}

fn line(cells: Vec<Value>) -> String {
    cells.iter().map(cell).collect::<Vec<_>>().join(",") + "\n"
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
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text_in_a_cell() {
        let cells = [json!("[1, 2]"), json!("say \"hi\""), json!("=1+1"), json!("-1"), json!(null), json!(2.5)];
        assert_eq!(cells.each_ref().map(cell), ["\"[1, 2]\"", "\"say \"\"hi\"\"\"", "'=1+1", "-1", "", "2.5"]);
    }
}
