//! The JSON Schemas.

use serde_json::{Value, json};

use crate::support::generated;
use crate::support::run::{fleet, run};

fn printed(document: &str) -> String {
    run(fleet().args(["schema", document])).exits(0).stdout
}

#[track_caller]
fn assert_judges(document: &str, good: &[Value], bad: &[Value]) {
    let validator = jsonschema::validator_for(&serde_json::from_str(&printed(document)).unwrap()).unwrap();
    good.iter().for_each(|file| validator.validate(file).unwrap());
    bad.iter().for_each(|file| assert!(!validator.is_valid(file), "{file}"));
}

#[test]
fn generated_schemas() {
    for document in ["fleet", "profile"] {
        generated::check(&format!("schemas/{document}.schema.json"), &printed(document));
    }
}

#[test]
fn out_writes_what_is_printed() {
    let folder = tempfile::tempdir().unwrap();
    run(fleet().args(["schema", "--out"]).arg(folder.path())).exits(0);
    assert_eq!(std::fs::read_to_string(folder.path().join("fleet.schema.json")).unwrap(), printed("fleet"));
}

#[test]
fn the_profile_schema_tells_good_from_bad() {
    let good = [
        json!({"model": "m.gguf", "ctx": "32k", "flash_attn": true, "cache_type_k": "tq3", "ngl": "all", "threads": null}),
        json!({"gpus": [1, 0], "tensor_split": [0.2, 1], "cache_ram": "2GiB", "extra_args": ["-t", 4], "locked": "ctx"}),
        json!({"env": {"A": 1, "B": {"file": "/b"}}, "speculative": {"type": "ngram-mod"}, "x-anchor": {}}),
        json!({"service": {"drain_timeout": "90s", "unit": {"Nice": 5}}, "allow": {"slots-hidden": "private"}}),
    ];
    let bad = [
        json!({"ctx_sise": 4096}),
        json!({"port": 70000}),
        json!({"flash_attn": "maybe"}),
        json!({"sampling": {"top_p": 95}}),
        json!({"speculative": {"type": "ngram"}}),
        json!({"extra_memory": {"ram": 24}}),
        json!({"allow": {"slots-hidden": ""}}),
        json!({"gpus": 2}),
    ];
    assert_judges("profile", &good, &bad);
}

#[test]
fn the_fleet_schema_tells_good_from_bad() {
    let gpus = json!([{"card": "RTX 3090", "other_use": "2.2GiB", "count": 2}, {"card": 3090}]);
    let cuda = json!({"bin": "/opt/llama-server", "backend": "cuda", "flash_attn_pairs": ["f16-q8_0"]});
    let good = [
        json!({"version": 1, "hosts": {"den": {"ssh": "op@den", "gpus": gpus}, "local": null}, "runtimes": {"cuda": cuda}}),
        json!({"defaults": {"host": "den", "sampling": {"top_k": 20}}, "policy": {"min_weight_bits": 6}}),
    ];
    let bad = [
        json!({"host": {}}),
        json!({"hosts": {"den": {"ram": 64}}}),
        json!({"hosts": {"den": {"systemd": "root"}}}),
        json!({"runtimes": {"cuda": {"backend": "metal"}}}),
        json!({"defaults": {"paralel": 2}}),
        json!({"defaults": {"extends": "base"}}),
    ];
    assert_judges("fleet", &good, &bad);
}

#[test]
fn every_key_has_hover_text() {
    let schema: Value = serde_json::from_str(&printed("profile")).unwrap();
    for (key, property) in schema["properties"].as_object().unwrap() {
        assert!(property["description"].as_str().is_some_and(|text| text.ends_with('.')), "{key}");
    }
}
