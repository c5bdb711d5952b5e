//! Set-ups that are known to work draw only the findings that they deserve.

use crate::fixture::Example;

const FLEET: &str = "\
hosts:
  den:
    model_dir: models
    ram: 62GiB
    gpus: [{card: RTX 3090}, {card: RTX 3090, other_use: 2.2GiB, headroom: 768MiB}]
  rack: {model_dir: models, systemd: none, ram: 503GiB, gpus: [{card: RTX 5060 Ti, count: 8}]}
runtimes:
  cuda:
    bin: /opt/llama/bin/llama-server
    backend: cuda
    help_file: builds/2026-07.txt
    flash_attn_pairs: all
    env: {LD_LIBRARY_PATH: /opt/llama/lib}
  patched: {bin: /opt/patched/llama-server, backend: cuda, help_file: builds/2026-12.txt, env: {LLAMA_MMAP_NO_PREFETCH: 1}}
  turbo:
    bin: /opt/turbo/llama-server
    backend: cpu
    help_file: builds/turbo.txt
    cache_types:
      tq3_k256: {aliases: [tq3], block_size: 256, block_bytes: 98, head_dim: 256, fallback: q4_0, backends: [cpu]}
defaults: {host: den, runtime: cuda}
";

const TWO_CARDS_AND_A_FORK: &str = "\
# small.yaml
model: qwen35-9b-q6_k.gguf
gpus: [0]
bind: 0.0.0.0
port: 7771
api_key_file: /etc/llama/small.key
ctx_size: 524288
parallel: 2
cache_type_k: f16
cache_type_v: q8_0
ngl: 99
locked: [cache_type_k]
# moe.yaml
model: qwen36-35b-a3b-q6_k.gguf
gpus: [1]
port: 7770
bind: 0.0.0.0
api_key_file: /etc/llama/moe.key
ctx_size: 800000
parallel: 4
cache_type_k: q8_0
cache_type_v: f16
flash_attn: on
n_cpu_moe: 32
batch_size: 8192
ubatch_size: 1024
ctx_checkpoints: 4
load_mode: none
threads: 7
threads_http: 8
sampling: {temperature: 1.0, top_k: 20, top_p: 0.95, min_p: 0}
speculative: {type: ngram-mod, ngram_mod_n_min: 48, ngram_mod_n_max: 64, ngram_mod_n_match: 24}
locked: [cache_type_k, cache_type_v]
# fork.yaml
model: gemma4-e4b-q4_k_m.gguf
runtime: turbo
ctx_size: 32k
cache_type_k: tq3
cache_type_v: tq3
cache_ram: 2GiB
";

const GIANT: &str = "\
host: rack
runtime: patched
model: kimi-k3-mxfp4.gguf
ctx_size: 32k
ngl: 999
tensor_split: 0.2,1,1,1,1,1,1,1
cpu_moe: true
threads: 112
batch_size: 256
ubatch_size: 256
";

#[test]
fn two_full_cards_and_a_fork_are_quiet() {
    for build in ["2026-07", "2026-12"] {
        let example = Example::in_fleet(&FLEET.replace("2026-07", build), TWO_CARDS_AND_A_FORK);
        assert_eq!(example.fleet("lint --strict").stdout, "3 profiles: no findings\n");
    }
}

#[test]
fn the_same_on_a_stock_build_would_attend_on_the_cpu() {
    let example = Example::in_fleet(&FLEET.replace("pairs: all", "pairs: stock"), TWO_CARDS_AND_A_FORK);
    assert_eq!(example.places(), ["flash-attn-pair moe.yaml:8", "flash-attn-pair small.yaml:9"]);
}

#[test]
fn a_model_larger_than_ram_is_only_slow() {
    assert_eq!(Example::in_fleet(FLEET, GIANT).verdicts(), ["warning weights-above-ram"]);
}

#[test]
fn six_bits_pass_a_floor_of_six() {
    let example = Example::in_fleet(&format!("{FLEET}policy: {{min_weight_bits: 6}}\n"), TWO_CARDS_AND_A_FORK);
    assert_eq!(example.places(), ["min-weight-bits fork.yaml:1"]);
}
