//! A report as rustc would show it.

use std::collections::{BTreeMap, BTreeSet};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::base::{count, printable};
use crate::check::lint::{Finding, Report, Severity};
use crate::config::Span;

const NAMES_SHOWN: usize = 5;

/// Every finding and skipped check, styled for a terminal of this width.
pub fn render(report: &Report, width: usize) -> String {
    let renderer = Renderer::styled().term_width(width);
    let groups = report.findings.iter().map(group).chain(skipped(report));
    groups.map(|group| renderer.render(&[group]) + "\n\n").collect()
}

pub fn summary(report: &Report) -> String {
    let counts = [
        (report.count(Severity::Error), "error"),
        (report.count(Severity::Warning), "warning"),
        (report.count(Severity::Note), "note"),
        (report.skipped.len(), "skipped check"),
    ];
    let parts: Vec<String> =
        counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
    if parts.is_empty() { "no findings".into() } else { parts.join(", ") }
}

fn group(finding: &Finding) -> Group<'_> {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let mut group = Group::with_title(level.primary_title(printable(&finding.message)).id(finding.rule));
    let main = &finding.span;
    let (beside, elsewhere): (Vec<_>, Vec<_>) =
        finding.related.iter().partition(|(span, _)| span.source.name == main.source.name);
    if main.bytes.is_empty() && main.bytes.start == 0 && beside.is_empty() {
        group = group.element(Origin::path(main.source.name.as_str()));
    } else {
        group = group.element(snippet(Some(main), &beside));
    }
    for related in elsewhere {
        group = group.element(snippet(None, &[related]));
    }
    group.element(Level::HELP.message(printable(&finding.help)))
}

/// Places in one file. The renderer is given only their lines, since it reads all that it is given.
fn snippet<'a>(main: Option<&'a Span>, related: &[&'a (Span, String)]) -> Snippet<'a, Annotation<'a>> {
    let spans: Vec<&Span> = main.into_iter().chain(related.iter().map(|(span, _)| span)).collect();
    let lines = || spans.iter().map(|span| span.start().0);
    let (source, first) = (&spans[0].source, lines().min().unwrap_or(1));
    let shown = source.bytes_of_lines(first, lines().max().unwrap_or(first));
    let mark = |kind: AnnotationKind, span: &Span| {
        let bytes = first_line(span);
        kind.span(bytes.start - shown.start..bytes.end - shown.start)
    };
    Snippet::source(&source.text[shown.clone()])
        .path(source.name.as_str())
        .line_start(first)
        .annotations(main.map(|span| mark(AnnotationKind::Primary, span)))
        .annotations(related.iter().map(|(span, label)| mark(AnnotationKind::Context, span).label(printable(label))))
}

fn first_line(span: &Span) -> std::ops::Range<usize> {
    let length = span.source.text[span.bytes.clone()].find('\n').unwrap_or(span.bytes.len());
    span.bytes.start..span.bytes.start + length
}

/// One missing fact skips many checks, so they are shown by reason.
fn skipped(report: &Report) -> impl Iterator<Item = Group<'_>> {
    let mut by_reason: BTreeMap<&str, [BTreeSet<&str>; 2]> = BTreeMap::new();
    for skipped in &report.skipped {
        let [rules, profiles] = by_reason.entry(&skipped.reason).or_default();
        rules.insert(skipped.rule);
        profiles.insert(&skipped.profile);
    }
    by_reason.into_iter().map(|(reason, [rules, profiles])| {
        let unchecked = format!("not checked: {}, for {}", some_of(&rules), some_of(&profiles));
        Level::NOTE.with_name("skipped").primary_title(printable(reason)).element(Level::NOTE.message(unchecked))
    })
}

fn some_of(names: &BTreeSet<&str>) -> String {
    let shown = names.iter().copied().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    if names.len() > NAMES_SHOWN { format!("{shown} and {} more", names.len() - NAMES_SHOWN) } else { shown }
}
