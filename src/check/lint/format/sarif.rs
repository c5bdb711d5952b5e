//! A report as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::page;
use crate::check::lint::{Finding, Report, Rule, Skipped};
use crate::config::Span;

pub fn render(report: &Report) -> Value {
    let driver = json!({
        "name": env!("CARGO_PKG_NAME"),
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Rule::all().map(descriptor).collect::<Value>(),
    });
    let skipped: Value = report.skipped.iter().map(notification).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "columnKind": "unicodeCodePoints",
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": skipped}],
            "results": report.findings.iter().map(result).collect::<Value>(),
        }],
    })
}

fn descriptor(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.why},
        "help": {"text": page::plain(rule), "markdown": page::markdown(rule)},
        "defaultConfiguration": {"level": rule.severity},
    })
}

fn result(finding: &Finding) -> Value {
    let related = finding.related.iter().enumerate();
    let related = related
        .map(|(id, (span, label))| json!({"id": id, "physicalLocation": place(span), "message": message(label)}));
    json!({
        "ruleId": finding.rule,
        "ruleIndex": Rule::all().position(|rule| rule.id == finding.rule),
        "level": finding.severity,
        "message": message(&format!("{}\nhelp: {}", finding.message, finding.help)),
        "locations": [{"physicalLocation": place(&finding.span)}],
        "relatedLocations": related.collect::<Value>(),
    })
}

fn notification(skipped: &Skipped) -> Value {
    json!({
        "level": "warning",
        "associatedRule": {"id": skipped.rule},
        "message": message(&format!("not checked for `{}`: {}", skipped.profile, skipped.reason)),
    })
}

/// Even in plain text, SARIF reads `[text](target)` as a link and `{0}` as a placeholder.
fn message(text: &str) -> Value {
    let mut escaped = text.replace("](", "]\\(");
    for digit in '0'..='9' {
        escaped = escaped.replace(&format!("{{{digit}"), &format!("{{{{{digit}"));
    }
    json!({"text": escaped})
}

fn place(span: &Span) -> Value {
    let ((line, column), (end_line, end_column)) = (span.start(), span.end());
    json!({
        "artifactLocation": {"uri": uri(&span.source.name)},
        "region": {"startLine": line, "startColumn": column, "endLine": end_line, "endColumn": end_column},
    })
}

fn uri(path: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    format!("{}{}", if path.starts_with('/') { "file://" } else { "" }, utf8_percent_encode(path, ENCODED))
}
