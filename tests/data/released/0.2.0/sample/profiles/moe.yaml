# yaml-language-server: $schema=../../schemas/profile.schema.json
#
# A 35B mixture of experts, with most of its experts in RAM.
model: qwen36-35b-a3b-q6_k.gguf
gpus: [1]

alias: moe
bind: 0.0.0.0
port: 7770
api_key_file: /etc/llama/moe.key

ctx_size: 800000
parallel: 4
cache_type_k: q8_0
cache_type_v: f16
ctx_checkpoints: 4
locked: [cache_type_k, cache_type_v]

# With fewer layers on the CPU, or a larger ubatch, it no longer fits.
n_cpu_moe: 32
batch_size: 8192
ubatch_size: 1024
load_mode: none
threads: 7
threads_http: 8

sampling: {temperature: 1.0, top_k: 20, top_p: 0.95, min_p: 0}
speculative:
  type: ngram-mod
  ngram_mod_n_min: 48
  ngram_mod_n_max: 64
  ngram_mod_n_match: 24
