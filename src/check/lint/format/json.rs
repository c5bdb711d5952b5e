//! A report as JSON. Its fields are part of the public contract.

use serde_json::{Value, json};

use crate::check::lint::{Finding, Report};
use crate::config::Span;

pub fn render(report: &Report) -> Value {
    json!({"findings": report.findings.iter().map(finding).collect::<Vec<_>>(), "skipped": report.skipped})
}

fn finding(finding: &Finding) -> Value {
    let (line, column) = finding.span.start();
    json!({
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "file": finding.span.source.name,
        "line": line,
        "column": column,
        "help": finding.help,
        "profiles": finding.profiles,
        "related": finding.related.iter().map(related).collect::<Vec<_>>(),
    })
}

fn related((span, label): &(Span, String)) -> Value {
    let (line, column) = span.start();
    json!({"message": label, "file": span.source.name, "line": line, "column": column})
}
