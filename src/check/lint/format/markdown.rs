//! A report as Markdown, for a pull request.

use std::collections::BTreeSet;

use super::text::summary;
use crate::base::printable;
use crate::check::lint::{Finding, Report};

pub fn render(report: &Report) -> String {
    let mut page = format!("## Lint: {}\n", summary(report));
    if !report.findings.is_empty() {
        page += &table(&["Severity", "Rule", "Place", "Finding", "Fix"], &[], report.findings.iter().map(row));
    }
    let reasons: BTreeSet<&str> = report.skipped.iter().map(|skipped| skipped.reason.as_str()).collect();
    if !reasons.is_empty() {
        page += "\n";
        page.extend(reasons.into_iter().map(|reason| format!("- Skipped: {}\n", prose(reason))));
    }
    page
}

fn row(finding: &Finding) -> Vec<String> {
    let place = code(&finding.span.to_string());
    vec![finding.severity.to_string(), finding.rule.into(), place, prose(&finding.message), prose(&finding.help)]
}

/// After a blank line. Columns named in `right` are aligned to the right.
pub(super) fn table(titles: &[&str], right: &[usize], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rule: String = (0..titles.len()).map(|column| if right.contains(&column) { "--:|" } else { "---|" }).collect();
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    format!("\n| {} |\n|{rule}\n{rows}", titles.join(" | "))
}

/// A message, whose backticks mark code. Nothing else in it can become markup, a link or a mention.
pub(super) fn prose(text: &str) -> String {
    let part = |(index, part): (usize, &str)| if index % 2 == 1 { code(part) } else { escaped(part) };
    text.split('`').enumerate().map(part).collect()
}

/// Odd text goes in HTML, which nothing escaped can end. That is not so for backticks inside a table.
pub(super) fn code(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-+.,:/={}".contains(c));
    if is_plain { format!("`{text}`") } else { format!("<code>{}</code>", escaped(text)) }
}

pub(super) fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".into(),
        // A joiner with no width keeps GitHub from seeing a mention.
        '@' => "@&#8288;".into(),
        '*' | '_' | '[' | ']' | '~' => format!("\\{c}"),
        '\\' | '`' | '<' | '>' | '&' | '|' | '$' => format!("&#{};", u32::from(c)),
        _ => c.to_string(),
    };
    printable(text).chars().map(escape).collect()
}
