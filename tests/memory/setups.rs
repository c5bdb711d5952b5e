//! Real set-ups whose outcome is known.

use serde_json::json;

use crate::server::Server;
use crate::support::workspace::Workspace;

fn workspace(host: &str, runtime: &str, model: &str, profile: &str) -> Workspace {
    let workspace = Workspace::new(&format!(
        "hosts:\n  den: {{model_dir: models, {host}}}\n\
         runtimes:\n  only: {{bin: /opt/llama-server, help_file: builds/2026-12.txt, {runtime}}}\n"
    ));
    workspace.model(model).profile("server", profile);
    workspace
}

#[test]
fn moe_fits_as_it_ran_and_is_refused_as_it_ran_out_of_memory() {
    let workspace = workspace(
        "ram: 62GiB, gpus: [{card: RTX 3090, other_use: 2.2GiB, headroom: 768MiB}]",
        "backend: cuda, flash_attn_pairs: all",
        "qwen36-35b-a3b-q6_k",
        "model: qwen36-35b-a3b-q6_k.gguf\nctx_size: 800000\nparallel: 4\ncache_type_k: q8_0\nbatch_size: 8192\n\
         ctx_checkpoints: 4\nload_mode: none\nspeculative: {type: ngram-mod, ngram_mod_n_max: 64}\n\
         locked: [cache_type_k, cache_type_v]\n",
    );
    let fit = |layers, ubatch| workspace.fleet(&format!("fit --set n_cpu_moe={layers} --set ubatch_size={ubatch}"));
    for (layers, ubatch) in [(32, 1024), (32, 768), (34, 2048)] {
        fit(layers, ubatch).exits(0);
    }
    let refused = fit(32, 2048).exits(1).says("ubatch_size: 1024").says("n_cpu_moe: 33");
    assert!(!refused.stdout.contains("cache_type"), "a locked key is never advised:\n{}", refused.stdout);
}

#[test]
fn giant_fits_with_a_small_first_share_and_not_with_an_even_split() {
    let workspace = workspace(
        "systemd: none, ram: 503GiB, gpus: [{card: RTX 5060 Ti, count: 8}]",
        "backend: cuda",
        "kimi-k3-mxfp4",
        "model: kimi-k3-mxfp4-00001-of-00032.gguf\nctx_size: 32768\ncpu_moe: true\nbatch_size: 256\nubatch_size: 256\n",
    );
    let fit =
        |first, format| workspace.fleet(&format!("fit --format {format} --set tensor_split=[{first},1,1,1,1,1,1,1]"));
    fit("0.2", "text").exits(0).says("RTX 5060 Ti 16GB").says("weights page from disk");
    fit("1", "text").exits(1).says("prefill copies weights from RAM to the first card").says("tensor_split: [");

    // Card 0's weights and compute buffer, as llama-fit-params gives them in whole MiB.
    for (first, logged) in [("1", [7809, 10095]), ("0.3", [2953, 5193]), ("0.2", [2507, 5193])] {
        let report = fit(first, "json").json();
        let card = &report["instances"][0]["devices"][0];
        assert_eq!(["weights_mib", "compute_mib"].map(|kind| card[kind].as_f64().unwrap() as u64), logged);
        let overfilled = (0..8).filter(|&gpu| report["gpus"][gpu]["fits"] == false);
        assert_eq!(Vec::from_iter(overfilled), if first == "1" { vec![0] } else { vec![] });
    }
}

/// The sizes are card 0's compute buffer in whole MiB, from llama-fit-params of the December 2026 build.
#[test]
fn whether_giant_stages_one_expert_matrix_or_two_is_foreseen() {
    for (args, logged) in [
        ("-ts 7,13,13,13,12,12,12,12", 5193),
        ("-ctk q8_0 -ctv q8_0", 5193),
        ("-ngl 93", 5186),
        ("-c 8192", 5193),
        ("-c 16384", 10087),
        ("-c 65536", 10111),
        ("-b 512 -ub 512", 10194),
        ("-ts 0.5,1,1,1,1,1,1,1 -b 512 -ub 512", 5388),
        ("-ts 0.2,1,1,1,1,1,1,1 -b 1024 -ub 1024", 5778),
        ("-ts 0.2,1,1,1,1,1,1,1 -c 131072", 5193),
    ] {
        let all = format!("-c 32768 -np 1 -b 256 -ub 256 -fa on --cpu-moe {args}");
        let estimate = Server::new("kimi-k3-mxfp4", &all).on(8, "H200").estimate();
        assert_eq!(estimate.devices[0].buffers.compute >> 20, logged, "{args}");
    }
}

#[test]
fn a_forks_cache_type_falls_back_in_layers_with_another_head_size() {
    let workspace = workspace(
        "ram: 32GiB, gpus: []",
        "backend: cpu, cache_types: {tq3_k256: {aliases: [tq3], block_size: 256, block_bytes: 98, head_dim: 256, \
         fallback: q4_0, backends: [cpu]}}",
        "gemma4-e4b-q4_k_m",
        "model: gemma4-e4b-q4_k_m.gguf\nctx_size: 32768\ncache_type_k: tq3\ncache_type_v: tq3\n",
    );
    let server = &workspace.fleet("fit --format json").exits(0).json()["instances"][0];
    let caches = json!([
        {"layers": "0-4,6-10,12-16,18-22", "type_k": "tq3_k256", "type_v": "tq3_k256", "cells": 1024, "mib": 7.66},
        {"layers": "5,11,17,23", "type_k": "q4_0", "type_v": "q4_0", "cells": 32768, "mib": 144},
    ]);
    assert_eq!((&server["caches"], &server["devices"]), (&caches, &json!([])));
    insta::assert_snapshot!(workspace.fleet("fit -v").exits(0).stdout);
}
