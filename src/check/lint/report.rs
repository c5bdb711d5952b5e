//! Collects findings and puts them in order.

use super::{Finding, Rule, Severity, Skipped, secret};
use crate::config::{Blocker, BlockerKind, Profile, Span};

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }

    pub fn passes(&self, is_strict: bool) -> bool {
        !self.has_errors() && (!is_strict || (self.count(Severity::Warning) == 0 && self.skipped.is_empty()))
    }

    /// Turns the checks that a profile skipped for want of a fact into one error.
    pub fn fail_for(&mut self, profile: &Profile, blocker: &Blocker) {
        let reason = blocker.to_string();
        self.skipped.retain(|skipped| skipped.profile != profile.name || skipped.reason != reason);
        let is_same = |finding: &&mut Finding| finding.span == blocker.span && finding.message == blocker.message;
        if let Some(finding) = self.findings.iter_mut().find(is_same) {
            finding.profiles.push(profile.name.clone());
        } else if let Some(rule) = Rule::find("no-estimate") {
            let mut sink = Sink::for_profile(rule, profile, self);
            secret::conceal(std::slice::from_mut(sink.add(&blocker.span, &blocker.message, &blocker.cure)));
        }
    }

    /// Keeps what concerns the chosen profiles. A finding about no profile in particular stays, unless it lies in
    /// a file that `is_others_file` says belongs to profiles that were not chosen.
    pub fn narrow(&mut self, is_chosen: impl Fn(&str) -> bool, is_others_file: impl Fn(&Span) -> bool) {
        self.findings.retain(|finding| match finding.profiles.as_slice() {
            [] => !is_others_file(&finding.span),
            profiles => profiles.iter().any(|name| is_chosen(name)),
        });
        self.skipped.retain(|skipped| is_chosen(&skipped.profile));
    }

    pub(super) fn finish(mut self) -> Report {
        // A value in a shared layer is found once for each profile over it.
        let order = |finding: &'_ Finding| (finding.rule, finding.message.clone());
        self.findings.sort_by(|a, b| a.span.sort_key().cmp(&b.span.sort_key()).then_with(|| order(a).cmp(&order(b))));
        self.findings.dedup_by(|repeat, first| {
            let is_repeat = repeat.span == first.span && order(repeat) == order(first);
            if is_repeat {
                first.profiles.append(&mut repeat.profiles);
            }
            is_repeat
        });
        secret::conceal(&mut self.findings);
        self
    }
}

/// Where one rule puts what it finds.
pub struct Sink<'a> {
    rule: &'static Rule,
    profile: Option<&'a Profile>,
    report: &'a mut Report,
}

impl<'a> Sink<'a> {
    pub(super) fn new(rule: &'static Rule, report: &'a mut Report) -> Sink<'a> {
        Sink { rule, profile: None, report }
    }

    pub(super) fn for_profile(rule: &'static Rule, profile: &'a Profile, report: &'a mut Report) -> Sink<'a> {
        Sink { rule, profile: Some(profile), report }
    }

    pub fn add(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) -> &mut Finding {
        self.report.findings.push_mut(Finding {
            rule: self.rule.id,
            severity: self.rule.severity,
            message: message.into(),
            help: help.into(),
            span: span.clone(),
            related: Vec::new(),
            shortfall: None,
            profiles: self.profile.map(|profile| profile.name.clone()).into_iter().collect(),
        })
    }

    /// A blocker that comes of an error elsewhere is not listed, since that error already fails the run.
    pub fn skip(&mut self, profile: &Profile, blocker: &Blocker) {
        if blocker.kind == BlockerKind::Unknown {
            let (profile, reason) = (profile.name.clone(), blocker.to_string());
            self.report.skipped.push(Skipped { rule: self.rule.id, profile, reason });
        }
    }
}
