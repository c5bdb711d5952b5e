//! Findings about a fleet: a file for each rule in `rules`, and one for each way to show them in `format`.

mod allow;
mod finding;
pub mod format;
mod prelude;
mod report;
mod rule;
mod rules;
pub mod schema;
pub mod secret;

pub use finding::{Finding, Severity, Skipped};
pub use report::Report;
pub use rule::Rule;
pub use rules::memory::allows_overfilling;

use self::report::Sink;
use self::rule::Check;
use crate::config::{Fleet, Survey};

/// Runs every rule.
pub fn lint(survey: &Survey) -> Report {
    let mut report = problems_as_findings(survey.fleet);
    for rule in Rule::all() {
        match rule.check {
            Check::Server(check) => {
                for server in &survey.servers {
                    let mut sink = Sink::for_profile(rule, server.profile, &mut report);
                    if let Err(blocker) = check(server, &mut sink) {
                        sink.skip(server.profile, &blocker);
                    }
                }
            }
            Check::Fleet(check) => check(survey, &mut Sink::new(rule, &mut report)),
            Check::Files(_) | Check::Allowances(_) | Check::Plan => {}
        }
    }
    let used = allow::apply(survey, &mut report);
    for rule in Rule::all() {
        if let Check::Allowances(check) = rule.check {
            check(survey, &used, &mut Sink::new(rule, &mut report));
        }
    }
    report.finish()
}

/// What is wrong with the files themselves, which needs no facts.
pub fn file_problems(fleet: &Fleet) -> Report {
    problems_as_findings(fleet).finish()
}

fn problems_as_findings(fleet: &Fleet) -> Report {
    let mut report = Report::default();
    for rule in Rule::all() {
        let Check::Files(fault) = rule.check else { continue };
        let mut sink = Sink::new(rule, &mut report);
        for problem in fleet.problems.iter().filter(|problem| problem.fault == fault) {
            sink.add(&problem.span, &problem.message, &problem.help).related.extend(problem.related.clone());
        }
    }
    report
}
