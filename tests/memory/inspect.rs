//! What `fleet inspect` prints.

use insta::assert_snapshot;

use crate::server::command;

#[test]
fn each_kind_of_model_is_described() {
    let models =
        ["gemma4-e4b-q4_k_m", "kimi-k3-mxfp4", "qwen36-35b-a3b-mtp-q6_k", "bge-m3-f16", "mmproj-gemma3-12b-f16"];
    assert_snapshot!(models.map(|model| command(&format!("inspect @{model}")).exits(0).stdout).join("\n"));
}

#[test]
fn a_four_bit_file_can_have_an_eight_bit_trunk() {
    let summary = command("inspect --format json @gpt-oss-20b-mxfp4").exits(0).json();
    let bits = [0, 1].map(|part| summary["weights"][part]["bits_per_weight"].as_f64().unwrap());
    assert_eq!(bits.map(|bits| (bits * 10.0).round() / 10.0), [8.5, 4.3]);
    assert_eq!(summary["shape"]["kv_bytes_per_token"], 12 * 2 * 8 * 64 * 2);
}

#[test]
fn verbose_lists_metadata_and_tensors() {
    command("inspect -v @llama31-8b-q4_k_m").exits(0).says("rope.freq_base").says("blk.{}.attn_v.weight");
}
