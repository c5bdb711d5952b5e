//! The edges of the rules: where a finding changes with the build or the model, and where there must be none.

use llama_fleet::check::lint::format::page::EXAMPLE_FLEET;

use crate::fixture::Example;

const MORE_RUNTIMES: &str = "runtimes:
  oldest: {bin: /opt/oldest/llama-server, backend: cuda, help_file: builds/b6441.txt}
  july: {bin: /opt/july/llama-server, backend: cuda, help_file: builds/2026-07.txt}
  all-pairs: {bin: /opt/all/llama-server, backend: cuda, help_file: builds/b9222.txt, flash_attn_pairs: all}
  one-pair: {bin: /opt/one/llama-server, backend: cuda, help_file: builds/2026-12.txt, flash_attn_pairs: [f16-q8_0]}
  unknown: {bin: /opt/unknown/llama-server, backend: cuda}
  cpu: {bin: /opt/cpu/llama-server, backend: cpu, help_file: builds/2026-12.txt}
  turbo-cuda: {bin: /opt/tc/llama-server, backend: cuda, help_file: builds/turbo.txt, cache_types: &turbo {
    tq3_k256: {aliases: [tq3], block_size: 256, block_bytes: 98, head_dim: 256, fallback: q4_0, backends: [cpu]}}}
  not-turbo: {bin: /opt/nt/llama-server, backend: cpu, help_file: builds/2026-12.txt, cache_types: *turbo}
";

/// Each line is `KEYS => VERDICTS`, and may end with `: TEXT` that the first finding must hold.
#[track_caller]
fn check(cases: &str) {
    let fleet = EXAMPLE_FLEET.replace("runtimes:\n", MORE_RUNTIMES);
    let failure = |case: &str| {
        let (keys, expected) = case.split_once(" => ").unwrap();
        let (verdicts, text) = expected.split_once(": ").unwrap_or((expected, ""));
        let findings = Example::in_fleet(&fleet, &format!("{{{keys}}}")).findings();
        let found: Vec<String> = findings.iter().map(|found| format!("{} {}", found.severity, found.rule)).collect();
        let found = if found.is_empty() { "quiet".into() } else { found.join(", ") };
        let said = findings.first().map(|first| format!("{} {}", first.message, first.help)).unwrap_or_default();
        (found != verdicts || !said.contains(text)).then(|| format!("{case}\n    got {found}: {said}\n"))
    };
    let failures: String = cases.trim().lines().map(str::trim).filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn pairs_without_a_kernel() {
    check(
        "
        runtime: july, cache_type_v: q8_0 => error flash-attn-pair: GGML_CUDA_FA_ALL_QUANTS
        runtime: older, cache_type_k: q5_1, cache_type_v: q5_1 => error flash-attn-pair: moves to the CPU
        runtime: older, cache_type_v: q8_0, flash_attn: auto => error flash-attn-pair, warning flash-attn-auto: cannot stay on the GPU
        cache_type_k: q8_0, cache_type_v: q8_0, flash_attn: auto => quiet
        runtime: older, extra_args: -ctk q8_0 => error flash-attn-pair
        runtime: older, env: {LLAMA_ARG_CACHE_TYPE_K: q8_0} => error flash-attn-pair
        cache_type_v: q8_0 => warning flash-attn-pair: `-DGGML_CUDA_FA_QUANTS` listing `f16-q8_0`
        runtime: unknown, cache_type_v: q8_0 => warning flash-attn-pair
        runtime: all-pairs, cache_type_k: iq4_nl, cache_type_v: iq4_nl => error flash-attn-pair: no build has one
        runtime: one-pair, cache_type_k: q8_0 => warning flash-attn-pair
        runtime: one-pair, cache_type_v: q8_0 => quiet
        runtime: all-pairs, cache_type_v: q8_0 => quiet
        runtime: older, cache_type_k: q8_0, flash_attn: off => quiet
        runtime: older, cache_type_k: q8_0, gpus: [] => quiet
        runtime: cpu, cache_type_k: q8_0 => quiet
    ",
    );
}

#[test]
fn cache_types_that_do_not_suit() {
    check("
        model: grok.gguf, cache_type_k: q8_0, cache_type_v: q8_0 => error quantized-v: grok
        model: glm47-flash-q4_k_m.gguf, cache_type_k: f8_e4m3, cache_type_v: f8_e4m3 => error unsuited-cache-type, error unsuited-cache-type: f8_e4m3
        model: odd-heads.gguf, runtime: cpu, cache_type_k: q8_0 => error unsuited-cache-type: do not divide a head of 48
        model: odd-heads.gguf, flash_attn: auto => warning flash-attn-head
        model: gemma4-e4b-q4_k_m.gguf => quiet
        model: gemma4-e4b-q4_k_m.gguf, runtime: turbo-cuda, cache_type_k: tq3 => error fork-cache-type: runs on cpu
        model: gemma4-e4b-q4_k_m.gguf, runtime: turbo-cuda, cache_type_k: tq3, gpus: [] => quiet
        model: gemma4-e4b-q4_k_m.gguf, runtime: turbo, extra_args: -ctk tq3 => quiet
        model: gemma4-e4b-q4_k_m.gguf, runtime: not-turbo, cache_type_k: tq3 => error unsupported-flag: that fork's binary
        cache_type_k: tq3_k256 => error unsupported-flag: that fork's binary
        runtime: turbo, cache_type_k: tq3 => error fork-cache-type: every layer falls back to q4_0
        cache_type_k: q8_o => error unsupported-flag: did you mean `q8_0`?
    ");
}

#[test]
fn flags_that_a_build_lacks() {
    check("
        extra_args: [-dio] => error unsupported-flag: `load_mode: dio`
        extra_args: [--no-mmap] => error unsupported-flag: `load_mode: none`
        extra_args: [--draft-max, 8], speculative: {type: ngram-mod} => error unsupported-flag: has removed `--draft-max` write `speculative: {n_max: 8}`
        extra_args: [--defrag-thold, 0.1] => error unsupported-flag
        extra_args: -cpent 4096 => error unsupported-flag: its successor is the key `checkpoint_min_step`
        extra_args: --spec-ngram-size-m 8 => error unsupported-flag: `speculative.ngram_simple_size_m` or
        extra_args: --spec-type mtp => error bad-argument: must be `draft-mtp`
        speculative: {type: mtp} => error invalid-value: must be `draft-mtp`
        host: [den, attic] => error invalid-value: for replicas
        env: {LLAMA_ARG_RPC: 'w:1'} => error rpc-workers
        runtime: oldest, chat_template_kwargs: {enable_thinking: false} => quiet
        runtime: older, extra_args: [-dio] => quiet
        runtime: oldest, load_mode: dio => error unsupported-flag
        runtime: oldest, extra_args: -ngl all => error unsupported-flag: `n_gpu_layers: all`
        runtime: oldest, n_gpu_layers: all, cache_ram: 0, load_mode: none, ctx_checkpoints: 2 => quiet
        runtime: oldest, cache_ram: 1GiB => error unsupported-flag
        runtime: older, extra_args: -ctk f8_e4m3 -ctv f8_e4m3 => error unsupported-flag, error unsupported-flag
        extra_args: -ctk Q8_0 => error bad-argument: must be spelled `q8_0`
        extra_args: -c 32k => error bad-argument: write 32768
        extra_args: -fa -t 4 => error bad-argument: swallows
        extra_args: --fit on => error bad-argument
        extra_args: --version => error bad-argument: exits
        extra_args: --api-key abcdef => error bad-argument: api_key_file
        parallel: 257 => error invalid-value
        chat_template: llama3 => error template-name: the text `llama3`
        chat_template: llama3, runtime: oldest => quiet
        chat_template: llama3, runtime: oldest, jinja: true => error template-name
        chat_template: templates/chat.jinja => error malformed-text: `chat_template_file`
        cpu_range: 0..7 => error malformed-text
    ");
}

#[test]
fn drafts_that_never_draft() {
    check("
        speculative: {type: draft-mtp} => error draft-type: no MTP layers
        speculative: {type: draft-simple} => error draft-type: there is none
        speculative: {model: llama-copy.gguf, type: ngram-mod} => error draft-type: `type: draft-simple`
        speculative: {model: llama-copy.gguf}, runtime: july => error draft-type: never used
        speculative: {model: llama-copy.gguf}, runtime: older => quiet
        speculative: {model: llama-copy.gguf, type: draft-simple}, runtime: oldest => quiet
        speculative: {model: qwen3-0.6b-q8_0.gguf}, runtime: oldest => warning draft-mismatch
        speculative: {model: eagle3-llama31-8b-f16.gguf} => error draft-type: `type: draft-eagle3`
        speculative: {model: missing.gguf, type: draft-simple}, mmproj: absent.gguf => error no-estimate, error no-estimate: missing.gguf
        model: qwen35-9b-mtp-q6_k.gguf, speculative: {type: draft-mtp} => quiet
        model: qwen35-9b-q6_k.gguf, speculative: {model: dspark-qwen35-9b-q8_0.gguf} => quiet
        model: qwen35-9b-q6_k.gguf, speculative: {model: dspark-qwen35-9b-q8_0.gguf, type: draft-dflash, n_max: 7} => quiet
        model: qwen35-9b-q6_k.gguf, speculative: {model: dflash-qwen35-9b-q8_0.gguf, n_max: 16} => warning draft-length: `n_max: 15`
        model: qwen35-9b-q6_k.gguf, speculative: {model: dflash-qwen35-9b-q8_0.gguf, type: draft-dspark} => error draft-type
        model: qwen35-9b-q6_k.gguf, speculative: {model: no-confidence.gguf, p_min: 0.5} => error draft-type: confidence head
        model: qwen35-9b-q6_k.gguf, speculative: {model: no-confidence.gguf, type: [draft-dflash, draft-dspark]} => error draft-type: combined
        model: qwen3-32b-q4_k_m.gguf, speculative: {model: dflash-qwen35-9b-q8_0.gguf} => error draft-mismatch: width 4096
        speculative: {type: ngram-mod, ngram_mod_n_match: 4} => warning draft-length
    ");
}

#[test]
fn context_and_batches() {
    check("
        model: qwen3-0.6b-q8_0.gguf, ctx_size: 64k, rope_scaling: yarn, rope_scale: 2 => quiet
        model: qwen3-0.6b-q8_0.gguf, ctx_size: 64k, rope_scaling: yarn, rope_scale: 2, runtime: older => warning context-above-trained: is cut
        model: qwen3-0.6b-q8_0.gguf, ctx_size: 64k, runtime: oldest => warning context-above-trained: was trained for
        model: qwen3-0.6b-q8_0.gguf, ctx_size: 80k, parallel: 2, kv_unified: true => quiet
        kv_unified: true => quiet
        batch_size: 256 => quiet
        parallel: 16, batch_size: 8, runtime: oldest => warning batch-below-slots
        model: qwen3-0.6b-q8_0.gguf, embeddings: true, batch_size: 4096 => warning batch-lowered
        model: qwen3-0.6b-q8_0.gguf, embeddings: true => quiet
        model: bge-m3-f16.gguf => error wrong-file: embeddings: true
        model: gemma3-12b-q4_k_m.gguf, context_shift: true => warning dropped-feature: sliding window
        model: gemma3-12b-q4_k_m.gguf, context_shift: true, swa_full: true => quiet
        model: gemma3-12b-q4_k_m.gguf, mmproj: mmproj-gemma3-12b-f16.gguf, cache_reuse: 256 => warning dropped-feature: projector
        model: gemma3-12b-q4_k_m.gguf, mmproj: gemma4-projector.gguf, image_max_tokens: 1120 => warning input-above-ubatch
        model: gemma3-12b-q4_k_m.gguf, mmproj: gemma4-projector.gguf => warning input-above-ubatch: will be cut to 512
        model: gemma3-12b-q4_k_m.gguf, mmproj: gemma4-projector.gguf, runtime: july => warning input-above-ubatch: aborts
        model: gemma3-12b-q4_k_m.gguf, mmproj: gemma4-projector.gguf, image_max_tokens: 512 => quiet
        model: gemma3-12b-q4_k_m.gguf, mmproj: mmproj-gemma3-12b-f16.gguf, ubatch_size: 128 => warning input-above-ubatch: 256
        model: bge-m3-f16.gguf, embeddings: true, pooling: rank, ctx_size: 512 => error no-classifier
        swa_full: true => warning dropped-feature
    ");
}

#[test]
fn placement() {
    check(
        r"
        gpus: [0], tensor_split: [1, 1] => error tensor-split: 2 shares for 1 card
        tensor_split: [1] => warning tensor-split
        tensor_split: [0, 0] => error tensor-split
        gpus: [2] => error no-estimate: there is no card 2
        split_mode: none, gpus: [], runtime: older => error split-mode
        split_mode: none, gpus: [] => quiet
        split_mode: none, main_gpu: 2 => error no-estimate
        split_mode: row, runtime: oldest, allow: {guessed-estimate: a test} => quiet
        split_mode: tensor, gpus: [0], flash_attn: off => error split-mode: flash attention
        split_mode: tensor, cache_type_k: q8_0, cache_type_v: q8_0, runtime: july => quiet
        split_mode: tensor, cache_type_k: q8_0, cache_type_v: q8_0, runtime: older => error split-mode: K q8_0 and V q8_0
        split_mode: tensor, cache_type_k: iq4_nl, cache_type_v: iq4_nl, allow: {flash-attn-pair: a test} => error split-mode
        split_mode: tensor, gpus: [0], model: glm47-flash-q4_k_m.gguf => error split-mode: deepseek2
        override_tensor: ['blk\.\d{1,2}\.ffn=CPU'] => error no-estimate: a comma ends a rule
        override_tensor: [ffn=CUDA2] => error no-estimate: CUDA2
        override_tensor: ['ffn_(up=CPU'] => error no-estimate: not a regular expression
        model: qwen3-30b-a3b-q4_k_m.gguf, cpu_moe: true, load_mode: none, moe_cache_mib: 4 => error expert-cache: one token
        model: qwen3-30b-a3b-q4_k_m.gguf, moe_cache_mib: 512 => warning expert-cache
        mmproj: llama-copy.gguf => error wrong-file: not `mmproj`
    ",
    );
}

#[test]
fn environment_and_keys() {
    check(
        "
        env: {TEMP: 1.0}, runtime: cpu => error reserved-env
        env: {CUDA_VISIBLE_DEVICES: 1} => error reserved-env: `gpus`
        env: {TMPDIR: /var/tmp, LD_LIBRARY_PATH: /opt/lib, OMP_NUM_THREADS: 4, LLAMA_ARG_THREADS: 4} => quiet
        env: {TOP_K: 20} => warning ignored-env: `sampling.top_k`
        env: {LLAMA_ARG_NO_MMAP: 1} => warning ignored-env: `load_mode: none`
        env: {LLAMA_ARG_DRAFT_MAX: 8} => error ignored-env: exits
        env: {LLAMA_ARG_SWA_CHECKPOINTS: 2} => warning ignored-env: `ctx_checkpoints`
        env: {LLAMA_ARG_NO_KV_OFFLOAD: 0} => warning env-conflict: whatever its value
        env: {LLAMA_ARG_CTX_SIZE: 4096} => warning env-conflict
        env: {LLAMA_ARG_SWA_FULL: 1}, swa_full: false => error env-conflict: overrules
        env: {LLAMA_ARG_CTX_SIZE: 8192} => quiet
        env: {LLAMA_ARG_CTX_SIZE: {file: /etc/ctx}} => error bad-argument
        env: {LLAMA_API_KEY: abc} => error secret-in-file
        env: {HTTPS_PROXY: 'http://op:pw@proxy:3128'} => error secret-in-file
        env: {LLAMA_API_KEY: {file: /etc/key}}, bind: 0.0.0.0 => quiet
        env: {LLAMA_API_KEY: {file: /etc/key}}, api_key_file: /etc/keys => warning env-conflict
        bind: 0.0.0.0, tools: all => error public-without-key: run tools
        bind: '::1', tools: all => quiet
        bind: 0.0.0.0, extra_args: --webui-mcp-proxy, runtime: older => warning public-without-key: fetch other addresses
        bind: 0.0.0.0, extra_args: --webui-mcp-proxy => error public-without-key: fetch other addresses
        extra_args: --connect => warning public-without-key: any browser
        env: {LLAMA_ARG_CONNECT: 1} => warning public-without-key: any browser
        extra_args: --connect, api_key_file: /etc/key => quiet
        chat_template_file: templates/none.jinja => error unrenderable: cannot read
    ",
    );
}

#[test]
fn keys_that_do_nothing() {
    check(
        "
        runtime: cpu, gpus: [0] => warning no-effect: on a cpu runtime
        runtime: cpu, gpus: [], n_gpu_layers: 0 => quiet
        service: {user: llama} => warning no-effect: `systemd: user`
        n_cpu_moe: 8 => warning no-effect: no experts
        main_gpu: 1 => warning no-effect
        speculative: {ngram_mod_n_max: 32} => warning no-effect
        ssl_key_file: /etc/tls.key => warning no-effect: plain HTTP
    ",
    );
    let bare = EXAMPLE_FLEET.replace("model_dir:", "systemd: none, model_dir:");
    let example = Example::in_fleet(&bare, "replaces: old.service\nservice: {unit: {Nice: 5}}");
    assert_eq!(example.places(), ["no-effect chat.yaml:1", "no-effect chat.yaml:2"]);
}

#[test]
fn a_shared_value_that_one_profile_uses_is_not_idle() {
    let base = "# _base.yaml\ngpus: [0]\n# fork.yaml\nextends: base\nruntime: turbo";
    assert_eq!(Example::new(base).places(), ["no-effect _base.yaml:1"]);
    assert!(Example::new(&format!("extends: base\nport: 8081\n{base}")).places().is_empty());
}

#[test]
fn a_stopped_server_claims_no_port_or_alias_and_a_copy_is_the_same_model() {
    let stopped = "# other.yaml\nalias: chat\nmodel: qwen3-0.6b-q8_0.gguf\nstate: stopped";
    let replica = "# replica.yaml\nalias: chat\nmodel: llama-copy.gguf\nport: 8081";
    Example::new(&format!("{{}}\n{stopped}\n{replica}")).fleet("lint --strict").exits(0);
}
