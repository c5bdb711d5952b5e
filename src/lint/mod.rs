//! Findings about a fleet: a file for each rule in `rules`, and one for each way to show them in `format`.

mod finding;
pub mod format;
mod report;
mod rule;
mod rules;

pub use finding::{Finding, Severity, Skipped};
pub use report::Report;
pub use rule::Rule;
pub use rules::RULES;

use self::report::Sink;
use self::rule::Check;
use crate::config::Fleet;
use crate::survey::Survey;

/// Runs every rule.
pub fn lint(survey: &Survey) -> Report {
    let mut report = file_problems(survey.fleet);
    for rule in RULES {
        match rule.check {
            Check::Files(_) => {}
            Check::Server(check) => {
                for server in &survey.servers {
                    let mut sink = Sink::for_profile(rule, server.profile, &mut report);
                    if let Err(gap) = check(server, &mut sink) {
                        sink.skip(server.profile, &gap);
                    }
                }
            }
            Check::Fleet(check) => check(survey, &mut Sink::new(rule, &mut report)),
        }
    }
    report.finish(survey.fleet)
}

/// What is wrong with the files themselves, which needs no facts.
pub fn file_problems(fleet: &Fleet) -> Report {
    let mut report = Report::default();
    for problem in &fleet.problems {
        let is_its_rule = |rule: &&&Rule| matches!(rule.check, Check::Files(fault) if fault == problem.fault);
        for rule in RULES.iter().filter(is_its_rule) {
            let mut sink = Sink::new(rule, &mut report);
            sink.add(&problem.span, &problem.message, &problem.help).related.extend(problem.related.clone());
        }
    }
    report
}
