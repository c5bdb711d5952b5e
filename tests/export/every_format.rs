//! What holds whatever the format.

use serde_json::{Value, json};

use crate::fixture::{CHAT, export_sample, on_paper};
use crate::support::repository;
use crate::support::workspace::{TWO_CARDS, Workspace};

const FORMATS: [&str; 5] = ["kubernetes", "preset", "llama-swap", "prometheus", "endpoints"];

#[test]
fn a_lint_error_in_a_chosen_profile_stops_the_export() {
    let good = format!("{CHAT}gpus: [0]\nmetrics: true\n");
    for (bad, rule) in [("ctx_sise: 1", "unknown-key"), ("parallel: 8\nctx_per_slot: 32k", "vram-overfilled")] {
        let bad = format!("model: qwen3-0.6b-q8_0.gguf\ngpus: [1]\nport: 9\n{bad}\n");
        let workspace = on_paper(&[("good", &good), ("bad", &bad)]);
        for format in FORMATS {
            assert_eq!(workspace.fleet(&format!("export {format}")).exits(1).says(rule).stdout, "");
            assert!(workspace.fleet(&format!("export {format} good")).exits(0).stdout.contains("good"));
        }
    }
}

#[test]
fn names_hosts_and_tags_narrow_it() {
    for format in ["kubernetes", "preset", "llama-swap", "endpoints"] {
        let whole = export_sample(&format!("{format} giant")).exits(0).stdout;
        assert!(whole.contains("giant") && !whole.contains("small"), "{whole}");
        for narrowing in ["--host rig", "--tag rented"] {
            assert_eq!(export_sample(&format!("{format} {narrowing}")).exits(0).stdout, whole);
        }
    }
}

#[test]
fn no_secret_is_written_even_where_the_profile_allows_one() {
    let secrets = "metrics: true\napi_key_file: key\npublic_url: https://op:s3cret@llm.example/?key=s3cret\n\
                   env: {LLAMA_API_KEY: s3cret, HF_TOKEN: {file: key}, HTTPS_PROXY: 'http://op:s3cret@proxy'}\n\
                   extra_args: [--fork-password, s3cret-enough]\n\
                   allow: {secret-in-file: A test., unsupported-flag: A fork., env-conflict: A test.}\n";
    let workspace = on_paper(&[("chat", &format!("{CHAT}{secrets}"))]);
    workspace.write("fleet/key", "s3cret\n");
    for format in FORMATS {
        let export = workspace.fleet(&format!("export {format}")).exits(0);
        assert!(export.stdout.contains("chat") && !format!("{export:?}").contains("s3cret"), "{export:?}");
    }
    workspace.fleet("export kubernetes").says("- $(FLEET_FORK_PASSWORD)\n").says("key: FLEET_FORK_PASSWORD");
}

#[test]
fn a_secret_stays_out_whatever_it_starts_with_and_however_it_is_named() {
    for value in ["/s3cret+Ab", "~/s3cret", "s3cret", "s3cret, s3cret}"] {
        let secrets = format!(
            "metrics: true\npublic_url: https://op:/s3cret@llm.example/\n\
             env: {{AWS_SECRET_ACCESS_KEY: '{value}', MY_APIKEY: '{value}', HTTPS_PROXY: 'http://op:/s3cret@proxy'}}\n\
             extra_args: [--fork-password, '{value}', --fork-header, 'Authorization: {value}']\n\
             allow: {{secret-in-file: A test., unsupported-flag: A fork.}}\n"
        );
        let workspace = on_paper(&[("chat", &format!("{CHAT}{secrets}"))]);
        for format in FORMATS {
            let export = workspace.fleet(&format!("export {format}")).exits(0);
            assert!(export.stdout.contains("chat") && !format!("{export:?}").contains("s3cret"), "{export:?}");
        }
    }
}

#[test]
fn what_does_not_run_is_not_advertised() {
    let workspace = on_paper(&[("chat", &format!("{CHAT}metrics: true\n"))]);
    workspace.set_fleet(&TWO_CARDS.replace("den:\n", "den:\n    enabled: false\n"));
    for format in ["llama-swap", "prometheus", "endpoints"] {
        let export = workspace.fleet(&format!("export {format} --strict")).exits(0).says("den is disabled");
        assert!(!export.stdout.contains("chat"));
    }
}

/// The sample's hosts and its profile `small`, with some text replaced in every file.
fn sample_with(old: &str, new: &str) -> Workspace {
    let workspace = Workspace::new("");
    for file in ["fleet/fleet.yaml", "fleet/fleet.lock", "fleet/builds/turbo.txt", "fleet/profiles/small.yaml"] {
        workspace.write(file, std::fs::read_to_string(repository().join(file)).unwrap().replace(old, new));
    }
    workspace
}

#[test]
fn a_file_that_apply_would_bring_is_asked_for() {
    const NAME: &str = "hf:org/repo:Q6_K";
    let workspace = sample_with("model: qwen35-9b-q6_k.gguf", &format!("model: {NAME}\nchat_template_file: t.jinja"));
    let mut lock: Value = serde_json::from_str(&workspace.read("fleet/fleet.lock")).unwrap();
    let digest = lock["hosts"]["den"]["facts"]["models"]["/srv/models/qwen35-9b-q6_k.gguf"].take();
    lock["hosts"]["den"]["facts"]["models"] = json!({});
    let file = json!({"source": "hf:org/repo@main/m.gguf", "bytes": 1, "sha256": "0".repeat(64)});
    lock["pinned"] = json!({NAME: {"files": [file], "digest": digest}});
    workspace.write("fleet/fleet.lock", lock.to_string()).write("fleet/t.jinja", "{{ messages }}");

    let state = "/op/.local/state/llama-fleet/sample";
    let preset = workspace.fleet("export preset --home /op").exits(0).says(&format!("model = {state}/downloads/"));
    preset
        .says(&format!("put its `model` at {state}/downloads/"))
        .says(&format!("`chat_template_file` at {state}/fleet-data/files/"));
    workspace
        .fleet("export kubernetes --home /op")
        .exits(0)
        .says(&format!("fetches nothing; put its `model` at {state}"));
    workspace.fleet("export kubernetes --model-claim weights").exits(0).says("/m.gguf in the claim weights");
}

#[test]
fn a_home_folder_on_another_host_must_be_named() {
    let workspace = sample_with("/srv/models", "~/models");
    for format in ["kubernetes", "preset"] {
        workspace.fleet(&format!("export {format}")).exits(2).says("small.yaml:4").says("`--home DIR`");
        workspace.fleet(&format!("export {format} --home /home/op/")).exits(0).says(" /home/op/models/qwen35-9b");
    }
    workspace.fleet("export kubernetes --model-claim weights").exits(0);
}

#[test]
fn mistakes_are_refused_with_the_cure() {
    for (args, cure) in [
        ("kubernets", "kubernetes"),
        ("endpoints mo", "there is no profile `mo`"),
        ("prometheus --tag hom", "did you mean `home`?"),
        ("kubernetes --image cdua=a/b", "did you mean `cuda`?"),
        ("kubernetes --image cuda=", "write an image's name"),
        ("kubernetes --namespace LLM", "lower-case"),
        ("kubernetes --model-claim a_b", "lower-case"),
        ("kubernetes --gpu-resource gpu", "such as nvidia.com/gpu"),
        ("preset --home op", "an absolute path"),
        ("endpoints --image a/b", "unexpected argument"),
    ] {
        assert_eq!(export_sample(args).exits(2).says(cure).stdout, "");
    }
}

/// Both systems read YAML 1.1, which takes each of these for something else unless it is quoted or escaped.
#[test]
fn text_that_looks_like_another_type_stays_text() {
    let words =
        ["on", "no", "y", "Off", "null", "~", "1e3", "0123", "0x1F", "1_000", "1:30", ".inf", "2026-01-02", "="];
    let prose = ["a: b", "a #b", "*a", "- a", "[a]", "{a}", "!a", "a\u{85}b", "a\u{2028}b"];
    let texts = [&words[..], &prose[..]].concat();
    let env = Value::from_iter(texts.iter().enumerate().map(|(index, text)| (format!("GGML_{index}"), *text)));
    let profile = format!("{CHAT}alias: {}\nenv: {env}\n", json!(texts.join(",")));
    let workspace = on_paper(&[("on", &profile.replace('\u{85}', "\\N").replace('\u{2028}', "\\L"))]);

    for (format, before) in [("kubernetes", "value: "), ("llama-swap", "- ")] {
        let written = workspace.fleet(&format!("export {format}")).exits(0).stdout;
        assert!(!written.contains(['\u{85}', '\u{2028}']), "{written}");
        let values = Vec::from_iter(written.lines().filter_map(|line| line.trim_start().strip_prefix(before)));
        for text in texts.iter().filter(|text| text.is_ascii()) {
            let is_quoted = |value: &&str| [format!("\"{text}\""), format!("'{text}'")].contains(&value.to_string());
            assert!(values.iter().any(is_quoted), "{text} in\n{written}");
        }
    }
    workspace.fleet("export llama-swap").says("\"on\":");
}
