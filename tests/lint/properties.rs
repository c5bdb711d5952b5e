//! No input panics, and what is rendered reads back the same.

use std::collections::BTreeMap;

use llama_fleet::check::lint;
use llama_fleet::check::lint::{Report, format};
use llama_fleet::config::facts::Lock;
use llama_fleet::config::survey::Survey;
use llama_fleet::config::{Field, Fleet, Source, folder, profile_shape};
use llama_fleet::host::probe;
use llama_fleet::llama::spell::spell;
use llama_fleet::llama::{Build, Key, Settings, argv};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::fixture::Example;
use crate::support::{builds, seeded};

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "0", "1", "-1", "2", "3", "255", "256", "2147483647", "2097151k", "0.5", "1e308", "true", "off", "auto", "all", "none",
    "null", "''", "[]", "{}", "[0, 1]", "[1, 1, 1]", "q8_0", "f32", "tq3", "tensor", "row", "yarn", "draft-mtp",
    "ngram-mod", "turbo", "older", "chat", "exps=CPU", "'=,='", "llama-copy.gguf", "qwen3-30b-a3b-q4_k_m.gguf",
    "mmproj-gemma3-12b-f16.gguf", "dflash-qwen35-9b-q8_0.gguf", "[-c]", "-np 0", "é\u{202e}", "1000TiB",
];

/// Lints a profile's text in the example fleet, and shows the result in every format.
pub fn linter() -> impl Fn(&str) -> Report {
    let example = Example::new(&format!("# {}", VALUES.join(" ")));
    let lock = Lock::read(&example.path("fleet")).unwrap();
    move |text| {
        let mut files = folder::read_hosts(&example.path("fleet")).unwrap();
        files.profiles.push(("chat".into(), Source::new("chat.yaml", text)));
        let fleet = Fleet::read(&files, |_, _| false);
        let facts = probe::gather_facts(&fleet, &lock, BTreeMap::new());
        let survey = Survey::new(&fleet, &facts);
        let report = lint::lint(&survey);
        format::text::render(&report, 60);
        format::github::render(&report);
        format::markdown::render(&report);
        serde_json::to_string(&report).unwrap();
        format::fit_table::render(&survey, Some(&survey), |_| true);
        report
    }
}

fn assert_each_finding_is_whole(profiles: impl Strategy<Value = String>, cases: u32) {
    let lint = linter();
    let check = |text: String| {
        for finding in lint(&text).findings {
            prop_assert!(!finding.message.is_empty() && !finding.help.is_empty());
            prop_assert!(finding.span.start().0 <= finding.span.source.text.split('\n').count());
        }
        Ok(())
    };
    TestRunner::new(seeded(cases)).run(&profiles, check).unwrap();
}

/// Each key's name, with the text that goes before and after its value.
fn keys(fields: &[Field]) -> Vec<(String, String)> {
    let nested = |field: &Field| match keys(field.shape.fields()) {
        inner if inner.is_empty() => vec![(format!("{}: ", field.name), String::new())],
        inner => {
            inner.into_iter().map(|(before, after)| (format!("{}: {{{before}", field.name), after + "}")).collect()
        }
    };
    fields.iter().flat_map(nested).collect()
}

#[test]
fn any_value_under_any_key() {
    let line = (select(keys(profile_shape().fields())), select(VALUES));
    let line = line.prop_map(|((before, after), value)| format!("{before}{value}{after}\n"));
    assert_each_finding_is_whole(prop::collection::vec(line, 1..3).prop_map(|lines| lines.concat()), 300);
}

#[test]
fn any_valid_settings_together() {
    let pairs = Key::all().filter(|key| key.setting().is_profile_key() && !key.name().starts_with("sampling."));
    let pairs = pairs.flat_map(|key| VALUES.iter().map(move |value| (key, *value)));
    let valid: Vec<_> = pairs.filter(|(key, value)| key.setting().kind.parse_argument(value).is_ok()).collect();
    let flag = select(valid).prop_map(|(key, value)| match key.setting().kind {
        llama_fleet::llama::Kind::Switch => key.setting().flags().next().unwrap().to_owned(),
        _ => format!("{}, {value:?}", key.setting().flags().next().unwrap()),
    });
    let profile = prop::collection::vec(flag, 1..12).prop_map(|flags| format!("extra_args: [{}]", flags.join(", ")));
    assert_each_finding_is_whole(profile, 300);
}

#[test]
fn any_text_as_a_profile() {
    let piece = r#"env|allow|HF_TOKEN|--api-key|://|@|: |- |\n|\n  |\t|[\[\]{},&*!|>'"%#?=\\]|<<|---|a|é|\PC"#;
    assert_each_finding_is_whole(prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat()), 300);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_damaged_help_text_gives_only_flags(cuts in prop::collection::vec((any::<prop::sample::Index>(), 0..80usize, "\\PC{0,4}|\n"), 1..20)) {
        let mut help = builds::help_text("b9222");
        for (at, length, filler) in cuts {
            let start = help.floor_char_boundary(at.index(help.len()));
            help.replace_range(start..help.floor_char_boundary(start + length), &filler);
        }
        if let Ok(build) = Build::from_help(&help) {
            prop_assert!(build.flags().all(|(name, _)| name.starts_with("--")));
        }
    }

    #[test]
    fn settings_read_back_from_each_builds_spelling(name in select(&builds::NAMES[..]), chosen in prop::collection::vec((select(Key::all().collect::<Vec<_>>()), select(&VALUES[..6])), 0..40)) {
        let build = builds::build(name);
        let is_plain = |key: Key| key.setting().is_profile_key() && build.flag_for(key).is_some_and(|flag| flag.values == 1);
        let values = chosen.into_iter().filter(|(key, _)| is_plain(*key) && key.setting().kind != llama_fleet::llama::Kind::Layers);
        let settings: Settings = values.filter_map(|(key, text)| Some((key, key.setting().kind.parse(text).ok()?))).collect();
        let words = spell(&settings, Some(&build)).flags.concat();
        prop_assert_eq!(argv::settings(&argv::parse(&words, Some(&build))), settings);
    }
}
