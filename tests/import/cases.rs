//! Each folder in `cases/` is a set-up as operators keep them, with `expected.snap`: the profiles and the report.

use serde_json::{Value, json};

use crate::support::repository;
use crate::support::workspace::TWO_CARDS;
use crate::{FAR_FLEET, assert_note, case, profiles, tried};

fn names() -> Vec<String> {
    let entries = repository().join("tests/import/cases").read_dir().unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn imported(name: &str) -> (Vec<Value>, Value) {
    let (files, inputs) = case(name, FAR_FLEET);
    let report = tried(&files, &inputs.join(" "));
    (profiles(&report), report)
}

#[test]
fn each_case_gives_its_profiles_and_report() {
    for name in names() {
        let (files, inputs) = case(&name, FAR_FLEET);
        let printed = files.fleet(&format!("import --dry-run {}", inputs.join(" "))).exits(0).stdout;
        insta::with_settings!({snapshot_path => format!("cases/{name}"), prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::allow_duplicates! { insta::assert_snapshot!("expected", printed) }
        });
    }
}

#[test]
fn lint_finds_no_fault_in_what_is_written_but_its_gaps() {
    for name in names() {
        let (files, _) = case(&name, FAR_FLEET);
        let report = files.fleet("import . --format json").exits(0).json();
        let findings = files.fleet("lint --format json").json()["findings"].clone();
        // The host is not locked, and one case has a fault of its own.
        let errors = findings.as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
        let rules: Vec<&str> = errors
            .map(|finding| finding["rule"].as_str().unwrap())
            .filter(|rule| !["tensor-split", "no-estimate"].contains(rule))
            .collect();
        assert!(rules.iter().all(|rule| *rule == "unfilled-gap"), "{name}: {findings:#}");
        assert_eq!(rules.is_empty(), crate::notes(&report, "gap").is_empty(), "{name}: {findings:#}");
    }
}

#[test]
fn an_env_file_gives_every_value() {
    let small = json!({"model": "/srv/models/qwen35-9b-q6_k.gguf", "alias": "small", "bind": "0.0.0.0", "port": 7771,
        "ctx_size": 524_288, "parallel": 2, "flash_attn": "on", "cache_type_k": "f16", "cache_type_v": "q8_0", "n_gpu_layers": 99});
    assert_eq!(imported("small").0, [small]);
    let (moe, report) = imported("moe");
    assert_eq!((&moe[0]["load_mode"], &report["profiles"][0]["gaps"]), (&json!("none"), &json!(["model"])));
    assert!(crate::notes(&report, "dropped").is_empty());
}

#[test]
fn a_script_is_resolved_and_asks_for_the_context_that_it_lacks() {
    let (giant, report) = imported("giant");
    assert_eq!(giant[0]["env"], json!({"LLAMA_MMAP_NO_PREFETCH": "1"}));
    assert_eq!(
        giant[0]["speculative"],
        json!({"type": ["draft-dspark"], "model": "/srv/models/draft.gguf", "n_gpu_layers": 0})
    );
    assert_eq!(report["profiles"][0]["gaps"], json!(["ctx_size"]));
}

#[test]
fn a_unit_and_its_env_file_are_one_profile_with_the_slots_that_it_really_had() {
    let (llm, report) = imported("wrapper");
    assert_eq!(llm.len(), 1);
    assert_eq!(json!([llm[0]["parallel"], llm[0]["kv_unified"], llm[0]["replaces"]]), json!([4, true, "llm.service"]));
    assert_note(&report, "review", "llm.service:6 an argument was left out: `$(test");
    assert_note(&report, "dropped", "box.env:6 `VERBOSITY`: unused");
}

#[test]
fn llama_swaps_macros_and_variables_are_read() {
    let (models, _) = imported("swap");
    let of = |key: &str| json!([models[0][key], models[1][key]]);
    assert_eq!([of("alias"), of("ctx_size")], [json!(["notes", "coder"]), json!([12288, 65536])]);
    assert_eq!((of("gpus"), &models[0]["flash_attn"]), (json!([null, [1]]), &json!("on")));
    assert_eq!(models[1]["chat_template_kwargs"], r#"{"enable_thinking": false}"#);
}

#[test]
fn a_preset_has_the_shared_section_and_one_with_no_model_is_reported() {
    let (chat, report) = imported("presets");
    assert_eq!(json!([chat.len(), chat[0]["n_gpu_layers"], chat[0]["cache_type_k"]]), json!([1, 99, "q8_0"]));
    assert_note(&report, "review", "presets.ini:11 `[helper]` has no model");
}

#[test]
fn a_container_is_seen_from_its_host_and_lint_then_finds_its_fault() {
    for fleet_yaml in [TWO_CARDS, FAR_FLEET] {
        let (files, _) = case("compose", fleet_yaml);
        let llm = &profiles(&files.fleet("import compose.yaml --format json").exits(0).json())[0];
        assert_eq!(
            json!([llm["port"], llm["model"]]),
            json!([8081, "/srv/models/glm45-air-q4_k_m-00001-of-00002.gguf"])
        );
        files.fleet("lint").exits(1).says("3 shares");
    }
}
