//! A report as GitHub Actions workflow commands, which become annotations on a pull request.

use std::collections::BTreeSet;

use crate::base::printable;
use crate::check::lint::{Finding, Report, Severity};

pub fn render(report: &Report) -> String {
    let reasons: BTreeSet<&str> = report.skipped.iter().map(|skipped| skipped.reason.as_str()).collect();
    let skipped = reasons.into_iter().map(|reason| format!("::notice title=skipped checks::{}\n", data(reason)));
    report.findings.iter().map(annotation).chain(skipped).collect()
}

fn annotation(finding: &Finding) -> String {
    let command = if finding.severity == Severity::Note { "notice".into() } else { finding.severity.to_string() };
    let ((line, column), (end_line, end_column)) = (finding.span.start(), finding.span.end());
    // GitHub takes columns only within one line.
    let extent =
        if line == end_line { format!("col={column},endColumn={end_column}") } else { format!("endLine={end_line}") };
    let related: String = finding.related.iter().map(|(span, label)| format!("\n{span}: {label}")).collect();
    let text = data(&format!("{}{related}\nhelp: {}", finding.message, finding.help));
    let file = property(&finding.span.source.name);
    format!("::{command} file={file},line={line},{extent},title={}::{text}\n", finding.rule)
}

/// Keeps text on one line, where it cannot start a command of its own.
fn data(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
