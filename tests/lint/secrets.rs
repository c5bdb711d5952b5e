//! No report shows any part of a secret, whatever it holds and however it is written.

use llama_fleet::check::lint::format;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::fixture::Example;
use crate::properties::linter;
use crate::support::seeded;

/// In every piece of a secret, and in nothing else.
const MARK: &str = "zq";

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "LLAMA_API_KEY", "HF_TOKEN", "api_key", "apikey", "apiKey", "api-keys", "api_kye", "LLAMA_APIKEY", "LLAMA_API_KEY_2",
    "hf_tokn", "key", "password", "AWS_SECRET_ACCESS_KEY",
];
const FLAGS: &[&str] = &["--api-key", "--api_key", "--apikey", "-hft", "--hf-token", "--fork-password"];

/// Errors on the lines around it make a report show the secret's line too.
#[rustfmt::skip]
const LAYOUTS: &[&str] = &[
    "NAME: VALUE", "NAME: 'VALUE'", "NAME: \"VALUE\"", "NAME: >\n  VALUE\n  VALUE", "NAME:\n  - VALUE\n  - VALUE",
    "NAME:\n  VALUE", "NAME=VALUE", "NAME:VALUE", "env.NAME=VALUE", "env:\n  NAME: VALUE", "env:\n  NAME: [VALUE]",
    "env: {NAME: VALUE}", "env: {NAME: 'VALUE', 1: 2}", "env: {NAME: VALUE", "env: NAME=VALUE", "env:\n  - NAME=VALUE",
    "x-kept: &kept VALUE\nenv: {NAME: *kept}", "env:\n\tNAME: VALUE", "port: no # NAME: VALUE", "# NAME=VALUE",
    "extra_args: [FLAG, VALUE]", "extra_args: [FLAG=VALUE]", "extra_args: ['FLAG VALUE']", "extra_args: FLAG VALUE -t",
    "extra_args:\n  - FLAG\n  - VALUE", "extra_args: >\n  FLAG\n  VALUE", "extra_args: [FLAG, 'VALUE', --nope]",
];

fn secret() -> impl Strategy<Value = String> {
    let between = r#", |,| |\}|\]|\{|\[| #|#|: |:|=|/|'|"|`|\\|@|-|\*|é"#;
    let pieces = prop::collection::vec((between, "[a-zA-Z0-9]{0,6}"), 0..3);
    ("/|-|#|&|~/|", pieces).prop_map(|(start, pieces)| {
        let rest: String = pieces.into_iter().map(|(between, word)| format!("{between}{MARK}{word}")).collect();
        format!("{start}{MARK}7{rest}")
    })
}

#[test]
fn no_format_shows_any_piece_of_any_secret() {
    let lint = linter();
    let profile = (select(LAYOUTS), select(NAMES), select(FLAGS), secret()).prop_map(|(layout, name, flag, value)| {
        let entry = layout.replace("NAME", name).replace("FLAG", flag).replace("VALUE", &value);
        format!("ctx: 1\n{entry}\nctx: 2\n")
    });
    // Between braces, `a, b: c` is a secret and then another entry, and is meant so.
    let profile = profile.prop_filter("another entry", |text| {
        text.split_once("env: {")
            .and_then(|(_, rest)| rest.lines().next()?.split_once(','))
            .is_none_or(|(_, rest)| !rest.contains(": zq"))
    });
    let check = |text: String| {
        let report = lint(&text);
        prop_assert!(report.has_errors());
        let shown = [
            format::text::render(&report, 200),
            format::github::render(&report),
            format::markdown::render(&report),
            serde_json::to_string(&(&report, format::sarif::render(&report)["runs"][0]["results"].take())).unwrap(),
        ];
        for shown in shown {
            prop_assert!(!shown.to_lowercase().contains(MARK), "{}", shown);
        }
        Ok(())
    };
    let cases = std::env::var("PROPTEST_CASES").map_or(600, |cases| cases.parse().unwrap());
    TestRunner::new(seeded(cases)).run(&profile, check).unwrap();
}

#[test]
fn the_command_hides_the_value_and_still_says_what_is_wrong() {
    for (profile, said) in [
        ("env:\n  LLAMA_API_KEY: zq-first, zq-second", "`LLAMA_API_KEY` is a secret"),
        ("env:\n  LLAMA_API_KEY: zq}zq", "LLAMA_API_KEY: *****"),
        ("apikey: zq-value", "unknown key `apikey`"),
        ("extra_args: --api-key zq-value -t", "`--api-key` would put a secret"),
        ("extra_args: [--api-key=zq-value]", "write `--api-key` and `***` as two arguments"),
        ("env: {HTTPS_PROXY: 'http://op:/zq@proxy'}", "`HTTPS_PROXY` is a secret"),
        ("model: https://op:zq@example.org/m.gguf", "example.org"),
        ("model: https://example.org/m.gguf?token=zq", "example.org"),
    ] {
        let example = Example::new(profile);
        example.fleet("lint").says(said);
        for command in ["text", "json", "sarif", "github", "markdown"].map(|format| format!("lint --format {format}")) {
            let ran = example.fleet(&command);
            assert!(!format!("{ran:?}").contains(MARK), "{}", ran.stdout);
        }
    }
}

#[test]
fn a_diff_hides_a_secret_that_is_allowed() {
    let profile = |key: &str| {
        format!("{{gpus: [0], ctx_size: 8k, env: {{HF_TOKEN: 'zq, {key}'}}, allow: {{secret-in-file: A test.}}}}")
    };
    let example = Example::new(&profile("zq-old"));
    example.fleet("render").exits(0);
    example.profile("chat", &profile("zq-new"));
    for command in ["render --check", "fit chat --solve ctx_size --write"] {
        let ran = example.fleet(command).says("HF_TOKEN");
        assert!(!format!("{ran:?}").contains(MARK), "{ran:?}");
    }
    assert!(example.read("fleet/profiles/chat.yaml").contains("'zq, zq-new'"));
}
