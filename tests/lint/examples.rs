//! What the rules page says is true.

use llama_fleet::check::lint::Rule;
use llama_fleet::check::lint::format::page;

use crate::fixture::Example;
use crate::support::generated;
use crate::support::run::{fleet, run};

fn failures(check: impl Fn(&Rule) -> Option<String>) -> String {
    let failure = |rule: &Rule| Some(format!("{}: {}\n", rule.id, check(rule)?));
    Rule::all().filter(|rule| !rule.needs_host()).filter_map(failure).collect()
}

#[test]
fn each_bad_example_is_reported_by_its_rule_alone() {
    let failures = failures(|rule| {
        let mut found = Example::new(rule.bad).verdicts();
        found.dedup();
        (found != [format!("{} {}", rule.severity, rule.id)]).then(|| found.join(", "))
    });
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn each_good_example_is_quiet() {
    let failures = failures(|rule| {
        let ran = Example::new(rule.good).fleet("lint --strict");
        (!ran.stdout.ends_with(": no findings\n")).then_some(ran.stdout)
    });
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn generated_rules_page() {
    generated::check("docs/rules.md", &page::rules_page());
}

#[test]
fn explain_prints_a_rule_or_lists_them() {
    let explain = |args: &[&str]| run(fleet().arg("explain").args(args));
    insta::assert_snapshot!(explain(&["Quantized_V"]).exits(0).stdout);
    assert_eq!(explain(&[]).exits(0).stdout.lines().count(), Rule::all().count());
    assert_eq!(explain(&["host-config-ini", "--format", "json"]).json()["can_be_allowed"], true);
    explain(&["port-clsh"]).exits(2).says("did you mean `port-clash`?");
}
