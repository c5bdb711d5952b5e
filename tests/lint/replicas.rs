//! Servers that share an alias must hold the same model.

use serde_json::{Value, json};

use crate::fixture::Example;

const OTHER: &str = "# other.yaml\nport: 8081\n";

#[test]
fn each_of_several_aliases_counts() {
    let example = Example::new(&format!("alias: chat,big\n{OTHER}alias: small, chat\nmodel: qwen3-0.6b-q8_0.gguf"));
    assert_eq!(example.verdicts(), ["error alias-clash"]);
    example.fleet("export llama-swap").exits(1).says("different models as `chat`");
}

#[test]
fn a_replica_that_is_not_in_the_lock_hides_no_clash_between_the_others() {
    let unknown = "# a.yaml\nport: 8082\nalias: chat\nmodel: /nowhere.gguf";
    let example = Example::new(&format!("alias: chat\n{OTHER}alias: chat\nmodel: qwen3-0.6b-q8_0.gguf\n{unknown}"));
    assert!(example.verdicts().contains(&"error alias-clash".into()));
}

#[test]
fn a_replica_without_the_projector_earns_a_warning() {
    let model = "alias: chat\nmodel: gemma3-12b-q4_k_m.gguf\n";
    let example = Example::new(&format!("{model}mmproj: mmproj-gemma3-12b-f16.gguf\n{OTHER}{model}"));
    assert_eq!(example.verdicts(), ["warning alias-clash"]);
}

#[test]
fn fetched_models_with_one_header_are_told_apart_by_their_checksums() {
    let example = Example::new(&format!("alias: chat\nmodel: hf:o/a:Q4_K_M\n{OTHER}alias: chat\nmodel: hf:o/b:Q4_K_M"));
    let mut lock: Value = serde_json::from_str(&example.read("fleet/fleet.lock")).unwrap();
    let digest = lock["hosts"]["den"]["facts"]["models"]["models/llama31-8b-q4_k_m.gguf"].clone();
    let pin = |digit: &str| json!({"files": [{"source": "hf:o/r@main/m.gguf", "bytes": 1, "sha256": digit.repeat(64)}], "digest": digest});
    for (digit, verdicts) in [("0", &[][..]), ("1", &["error alias-clash"])] {
        lock["pinned"] = json!({"hf:o/a:Q4_K_M": pin("0"), "hf:o/b:Q4_K_M": pin(digit)});
        example.write("fleet/fleet.lock", lock.to_string());
        assert_eq!(example.verdicts(), verdicts);
    }
}
