//! `allow`, skipped checks and the exit status.

use llama_fleet::check::lint::format::page::EXAMPLE_FLEET;

use crate::fixture::Example;

const TOO_LARGE: &str = "gpus: [0]\nctx_size: 128k\ncache_type_k: f32\ncache_type_v: f32";

#[test]
fn an_allowance_overrules_does_not_fit() {
    Example::new(TOO_LARGE).fleet("lint").exits(1).says("vram-overfilled");
    Example::new(&format!("{TOO_LARGE}\nallow: {{vram-overfilled: measured}}")).fleet("lint --strict").exits(0);
}

#[test]
fn an_allowance_needs_a_reason() {
    for reason in ["", "''", "true"] {
        let example = Example::new(&format!("slots: false\nallow:\n  slots-hidden: {reason}"));
        assert_eq!(example.verdicts(), ["warning slots-hidden", "error invalid-value"], "{reason}");
    }
}

#[test]
fn an_allowance_serves_only_its_own_profile() {
    let example = Example::new("slots: false\nallow: {slots_hidden: private}\n# other.yaml\nport: 8081\nslots: false");
    assert_eq!(example.places(), ["slots-hidden other.yaml:2"]);
}

#[test]
fn a_shared_allowance_is_in_use_while_one_profile_needs_it() {
    let others = "# _base.yaml\nallow: {slots-hidden: private}\n# other.yaml\nextends: base\nport: 8081";
    assert!(Example::new(&format!("extends: base\nslots: false\n{others}")).places().is_empty());
    assert_eq!(Example::new(&format!("extends: base\n{others}")).places(), ["unused-allow _base.yaml:1"]);
}

#[test]
fn an_allowance_that_lint_cannot_judge_is_not_called_unused() {
    assert!(Example::new("allow: {host-config-ini: it only sets the log format}").places().is_empty());
    assert!(
        Example::new(&format!("{TOO_LARGE}\nstate: stopped\nallow: {{vram-overfilled: measured}}")).places().is_empty()
    );
    assert_eq!(Example::new("slots: maybe\nallow: {slots-hidden: private}").verdicts(), ["error invalid-value"]);
}

#[test]
fn some_rules_cannot_be_allowed() {
    let example = Example::new("allow: {port-clash: on purpose}\n# other.yaml\nport: 8080");
    assert_eq!(example.verdicts(), ["error bad-allow", "error port-clash"]);
}

#[test]
fn only_strict_fails_on_a_warning() {
    let example = Example::new("slots: false");
    example.fleet("lint").exits(0).says("1 warning");
    example.fleet("lint --strict").exits(1);
}

#[test]
fn a_check_that_lacks_a_fact_is_skipped_and_names_the_command() {
    let example = Example::in_fleet(&EXAMPLE_FLEET.replace(", help_file: builds/2026-12.txt", ""), "{}");
    let report = example.fleet("lint --format json").exits(0).json();
    assert_eq!(
        (&report["skipped"][0]["rule"], &report["skipped"][0]["profile"]),
        (&"unsupported-flag".into(), &"chat".into())
    );
    example.fleet("lint --strict").exits(1).says("fleet lock --host den");
}

#[test]
fn a_narrowed_run_leaves_out_other_profiles() {
    let example = Example::new("{}\n# other.yaml\nport: 8081\nthreds: 4");
    example.fleet("lint").exits(1).says("2 profiles: 1 error");
    example.fleet("lint other").exits(1).says("threds");
    example.fleet("lint chat").exits(0).says("1 profile: no findings");
}
