//! Takes out of a report what its profiles `allow`.

use std::collections::HashSet;

use super::{Report, Rule};
use crate::config::{Span, Survey};

/// The places of the allowances that silenced something. One in a shared layer serves every profile over it.
pub type Used<'a> = HashSet<&'a Span>;

pub fn apply<'a>(survey: &'a Survey, report: &mut Report) -> Used<'a> {
    let mut used = Used::new();
    let mut is_allowed = |rule: &str, profiles: &[String]| {
        let allowances =
            profiles.iter().filter_map(|name| survey.server(name)).flat_map(|server| &server.profile.allow);
        let places: Vec<&Span> =
            allowances.filter(|allowed| allowed.rule == rule).map(|allowed| &allowed.span).collect();
        used.extend(&places);
        !places.is_empty() && Rule::find(rule).is_some_and(|rule| rule.can_be_allowed)
    };
    report.findings.retain(|finding| !is_allowed(finding.rule, &finding.profiles));
    report.skipped.retain(|skipped| !is_allowed(skipped.rule, std::slice::from_ref(&skipped.profile)));
    used
}
