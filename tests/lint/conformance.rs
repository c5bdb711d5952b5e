//! Holds lint to real builds of llama-server, on seeded random profiles for the small model.
//!
//! `CONFORMANCE_CASES` sets the number of profiles for each build.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use llama_fleet::host::client::Client;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::workspace::Workspace;
use crate::support::{real, seeded};

const TIMEOUT: Duration = Duration::from_secs(120);
const TRAINED_CONTEXT: u64 = 8192;

/// A profile takes at most one line from each group. `MODEL` stands for the model's path.
#[rustfmt::skip]
const CHOICES: &[&[&str]] = &[
    &["cache_type_k: q8_0", "cache_type_k: Q4_0", "cache_type_k: f32", "cache_type_k: iq4_nl", "cache_type_k: f8_e4m3"],
    &["cache_type_v: q8_0", "cache_type_v: q4_0", "cache_type_v: bf16", "cache_type_v: q5_1"],
    &["flash_attn: off", "flash_attn: auto", "flash_attn: true"],
    &["batch_size: 2", "batch_size: 64", "batch_size: 4k"],
    &["ubatch_size: 1", "ubatch_size: 32", "ubatch_size: 1024"],
    &["kv_unified: true", "kv_unified: false"],
    &["load_mode: none", "load_mode: mmap", "load_mode: dio", "load_mode: auto"],
    &["cache_ram: 0", "cache_ram: 64MiB", "ctx_checkpoints: 2", "checkpoint_min_step: 64", "sleep_idle_seconds: 600"],
    &["context_shift: true", "cache_reuse: 64", "swa_full: true", "kv_offload: false", "repack: false"],
    &["split_mode: none", "split_mode: row", "split_mode: tensor", "ngl: 5", "n_cpu_moe: 2", "moe_cache_mib: 64"],
    &["override_tensor: [ffn_up=CPU]", "override_tensor: [nothing=CPU]", "override_tensor: ['a{1,2}=CPU']", "override_tensor: [ffn=CUDA0]"],
    &["jinja: true", "jinja: false", "ui: false", "metrics: true", "reasoning: off", "chat_template: chatml", "api_prefix: /llm"],
    &["cpu_range: 0-1", "cpu_range: all", "override_kv: ['general.name=str:x']", "override_kv: [general.name=x]"],
    &["sampling: {temperature: 0.7, top_k: 20, min_p: 0, seed: 1}", "embeddings: true", "rope_scaling: linear"],
    &[
        "speculative: {type: ngram-mod}", "speculative: {type: ngram-simple}", "speculative: {type: draft-mtp}",
        "speculative: {model: MODEL, type: draft-simple, n_max: 4}", "speculative: {model: MODEL}",
    ],
    &[
        "extra_args: -dio", "extra_args: --no-mmap", "extra_args: --keep=4", "extra_args: -ngl all", "extra_args: -fa",
        "extra_args: --draft-max 4", "extra_args: -ctk Q8_0", "extra_args: --defrag-thold 0.1", "extra_args: --no_perf",
        "extra_args: --load-mode none", "extra_args: --top-k 5", "extra_args: --fit off",
    ],
    &["env: {LLAMA_ARG_DRAFT_MAX: 4}", "env: {LLAMA_ARG_NO_MMAP: 1}", "env: {LLAMA_ARG_THREADS_HTTP: 2}", "env: {GGML_CUDA_FORCE_MMQ: 1}"],
];

#[derive(Debug)]
struct Case {
    slots: u64,
    ctx_per_slot: u64,
    lines: Vec<&'static str>,
}

fn cases() -> impl Strategy<Value = Case> {
    let lines: Vec<_> = CHOICES.iter().map(|group| prop::option::weighted(0.2, select(*group))).collect();
    let sizes = select(&[(1, 512), (1, 1000), (2, 256), (3, 700), (4, 512), (8, 256), (1, 9216)][..]);
    (sizes, lines).prop_map(|((slots, ctx_per_slot), lines)| Case {
        slots,
        ctx_per_slot,
        lines: lines.into_iter().flatten().collect(),
    })
}

/// What a server that started and answered says of itself.
#[derive(Debug)]
struct Served {
    slots: u64,
    ctx_per_slot: u64,
    is_speculative: bool,
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Starts the command that `fleet command` prints. The error is the end of the server's log.
fn serve(workspace: &Workspace, url: &str, is_embedder: bool) -> Result<Served, String> {
    let printed = workspace.fleet("command chat --format json").exits(0).json();
    let argv: Vec<String> = serde_json::from_value(printed["argv"].clone()).unwrap();
    let env = printed["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).envs(env).stdout(Stdio::null()).stderr(File::create(workspace.path("log")).unwrap());
    let mut server = Running(command.spawn().unwrap());

    let (client, started) = (Client::new(url, None), Instant::now());
    let log = || workspace.read("log").lines().rev().take(4).collect::<Vec<_>>().join(" / ");
    while client.get("/health", TIMEOUT).is_err() {
        if server.0.try_wait().unwrap().is_some() {
            return Err(log());
        }
        assert!(started.elapsed() < TIMEOUT, "the server neither started nor failed: {}", log());
        std::thread::sleep(Duration::from_millis(25));
    }
    let (route, request) = match is_embedder {
        true => ("/embeddings", json!({"content": "Hi"})),
        false => ("/completion", json!({"prompt": "Hi", "n_predict": 2, "temperature": 0})),
    };
    client.post(route, &request, TIMEOUT).map_err(|error| format!("{error}: {}", log()))?;
    let props = client.get("/props", TIMEOUT).unwrap();
    Ok(Served {
        slots: props["total_slots"].as_u64().unwrap(),
        ctx_per_slot: props["default_generation_settings"]["n_ctx"].as_u64().unwrap(),
        is_speculative: client.slots(TIMEOUT).unwrap().iter().all(|slot| slot.is_speculative == Some(true)),
    })
}

impl Case {
    fn has(&self, start: &str) -> bool {
        self.lines.iter().any(|line| line.starts_with(start))
    }

    /// Slots are rounded up to 256 tokens. One that shares a pool may take it all, and only a warning excuses a cut.
    fn is_served_by(&self, served: &Served, findings: &[Value]) -> bool {
        let is_cut = findings.iter().any(|finding| finding["rule"] == "context-above-trained");
        let least = if is_cut { TRAINED_CONTEXT } else { self.ctx_per_slot };
        let most = self.ctx_per_slot * if self.has("kv_unified: true") { self.slots } else { 1 };
        served.slots == self.slots
            && (least..=most.next_multiple_of(256)).contains(&served.ctx_per_slot)
            && (served.is_speculative || !self.has("speculative"))
    }
}

/// Whether lint passed the case, or how it disagrees with the server.
fn judge(workspace: &Workspace, model: &str, case: &Case) -> Result<bool, String> {
    let port = crate::support::ports::free_port();
    let sizes = format!("parallel: {}\nctx_per_slot: {}", case.slots, case.ctx_per_slot);
    let profile =
        format!("model: MODEL\nport: {port}\nthreads: 1\nwarmup: false\n{sizes}\n{}\n", case.lines.join("\n"));
    workspace.profile("chat", &profile.replace("MODEL", model));
    let linted = workspace.fleet("lint --format json");
    let (passes, report) = (linted.status == 0, linted.json());
    assert_eq!(report["skipped"], json!([]));

    let url = format!("http://127.0.0.1:{port}{}", if case.has("api_prefix") { "/llm" } else { "" });
    let served = serve(workspace, &url, case.has("embeddings"));
    let findings = report["findings"].as_array().unwrap();
    let agrees = match &served {
        Ok(served) => passes && case.is_served_by(served, findings),
        Err(_) => !passes,
    };
    let messages: Vec<&Value> = findings.iter().map(|finding| &finding["message"]).collect();
    if agrees { Ok(passes) } else { Err(format!("{case:?}\n    lint: {messages:?}\n    server: {served:?}\n")) }
}

#[test]
fn what_lint_passes_serves_as_declared_and_what_it_calls_fatal_fails() {
    let count = std::env::var("CONFORMANCE_CASES").map_or(12, |count| count.parse().unwrap());
    let mut runner = TestRunner::new(seeded(count));
    let model = real::small_model().display().to_string();
    for number in ["6441", "7880", "9222"] {
        let bin = real::llama_server_build(number);
        let runtimes = format!("runtimes: {{cpu: {{bin: {}, backend: cpu, help_file: help.txt}}}}", bin.display());
        let workspace = Workspace::new(&format!("hosts: {{local: {{ram: 32GiB, gpus: []}}}}\n{runtimes}"));
        workspace.write("fleet/help.txt", Command::new(bin).arg("--help").output().unwrap().stdout);
        let (mut passed, mut refused, mut disagreements) = (0, 0, String::new());
        for _ in 0..count {
            match judge(&workspace, &model, &cases().new_tree(&mut runner).unwrap().current()) {
                Ok(true) => passed += 1,
                Ok(false) => refused += 1,
                Err(disagreement) => disagreements += &disagreement,
            }
        }
        println!("b{number}: {passed} passed and served, {refused} refused and failed, of {count}");
        assert!(disagreements.is_empty(), "{disagreements}");
        assert!(passed > 0 && refused > 0, "the cases must include both kinds");
    }
}
