//! How the layers of a profile combine, seen in its command line.

use crate::fixture::Example;

const FLEET: &str = "\
hosts:
  den:
    model_dir: models
    ram: 64GiB
    gpus: [{card: RTX 3090, count: 2}]
    defaults: {threads: 2, keep: 2, poll: 2, sampling: {top_k: 2}}
    runtimes: {cuda: {bin: /opt/den/llama-server, env: {B: den}}}
runtimes:
  cuda: {bin: /opt/llama-server, backend: cuda, help_file: builds/2026-12.txt, env: {A: fleet, B: fleet, C: fleet}}
defaults:
  model: llama31-8b-q4_k_m.gguf
  ctx: 8k
  timeout: 1
  threads: 1
  keep: 1
  poll: 1
  sampling: {top_k: 1, min_p: 0.1}
";

fn example(files: &str) -> Example {
    Example::in_fleet(FLEET, files)
}

#[track_caller]
fn assert_runs_with(files: &str, present: &[&str], absent: &[&str]) {
    let command = example(files).command("chat");
    assert!(present.iter().all(|words| command.contains(&format!(" {words} "))), "{command}");
    assert!(!absent.iter().any(|words| command.contains(words)), "{command}");
}

#[test]
fn each_layer_covers_the_one_before() {
    let files = "extends: base\npoll: 4\n# _base.yaml\nkeep: 3\npoll: 3";
    assert_runs_with(files, &["--timeout 1", "--threads 2", "--keep 3", "--poll 4"], &[]);
}

#[test]
fn maps_merge_lists_replace_and_null_unsets() {
    let files = "extends: base\nsampling: {top_p: 0.9, min_p: null}\nthreads: ~\noverride_tensor: [down=CPU]\n\
                 # _base.yaml\noverride_tensor: [up=CPU]";
    assert_runs_with(
        files,
        &["--top-k 2", "--top-p 0.9", "--override-tensor down=CPU"],
        &["--min-p", "--threads", "up="],
    );
}

#[test]
fn short_forms_and_either_context_key_replace_what_is_inherited() {
    assert_runs_with("ctx_size: 4k\nngl: 9", &["--ctx-size 4096", "--n-gpu-layers 9"], &[]);
    assert_runs_with("ctx_per_slot: 1k\nparallel: 3", &["--ctx-size 3072"], &[]);
    assert_runs_with("extends: base\nctx: 2k\nparallel: 2\n# _base.yaml\nctx_per_slot: 4k", &["--ctx-size 2048"], &[]);
    assert_runs_with("ctx_per_slot: 1k\nextra_args: -np 4", &["--ctx-size 4096"], &["--parallel"]);
}

#[test]
fn nothing_is_left_to_a_builds_default() {
    let pinned = ["--host 127.0.0.1", "--port 8080", "--parallel 1", "--batch-size 2048", "--ubatch-size 512"];
    assert_runs_with("{}", &pinned, &[]);
    let placed = ["--flash-attn on", "--n-gpu-layers all", "--device CUDA0,CUDA1", "--tensor-split 1,1", "--fit off"];
    assert_runs_with("{}", &placed, &[]);
}

#[test]
fn a_hosts_runtime_merges_over_the_fleets_and_a_profiles_variables_over_both() {
    let command = example("env: {C: null, D: own}").fleet("command chat --format json").json();
    assert_eq!(command["argv"][0], "/opt/den/llama-server");
    assert_eq!(
        ["A", "B", "C", "D"].map(|name| command["env"][name].as_str()),
        [Some("fleet"), Some("den"), None, Some("own")]
    );
}

#[test]
fn keys_are_spelled_as_each_build_wants_them() {
    let keys = "load_mode: none\nctx_checkpoints: 2\nui: false\nspeculative: {model: llama-copy.gguf, type: draft-simple, n_max: 4}";
    for (build, expected) in [
        ("b6441", ["--no-mmap", "--swa-checkpoints 2", "--no-webui", "--n-gpu-layers 999", "--draft-max 4"]),
        ("b9222", ["--no-mmap", "--ctx-checkpoints 2", "--no-ui", "--n-gpu-layers all", "--spec-draft-n-max 4"]),
        ("2026-12", ["--load-mode none", "--ctx-checkpoints 2", "--no-ui", "--fit off", "--spec-type draft-simple"]),
    ] {
        let example = Example::in_fleet(&FLEET.replace("2026-12", build), keys);
        let command = example.command("chat");
        assert!(expected.iter().all(|words| command.contains(words)), "{command}");
        example.fleet("lint --strict").exits(0);
    }
}

#[test]
fn state_is_not_inherited() {
    let files = "extends: parked\n# parked.yaml\nstate: stopped\n# twin.yaml\nextends: parked";
    let findings = example(files).findings();
    assert_eq!(
        findings.iter().map(|found| &found.message).collect::<Vec<_>>(),
        ["`chat` and `twin` both use port 8080 on den"]
    );
}

#[test]
fn a_finding_points_at_the_layer_that_set_the_value_and_is_listed_once() {
    let files = "extends: base\n# other.yaml\nextends: chat\nport: 8081\n# _base.yaml\nthreads: 4\nslots: false\n\
                 # fleet.yaml\n  bind: 0.0.0.0";
    assert_eq!(example(files).places(), ["public-without-key fleet.yaml:18", "slots-hidden _base.yaml:2"]);
}

#[test]
fn locks_accumulate_and_bind_children_arguments_and_variables() {
    let bases =
        "# _base.yaml\nextends: root\nlocked: [sampling.top_k, ctx, threads_http]\n# _root.yaml\nlocked: threads";
    for change in [
        "threads: 8",
        "threads: null",
        "sampling: {top_k: 8}",
        "sampling: null",
        "ctx_per_slot: 4k",
        "extra_args: -t 8",
        "env: {LLAMA_ARG_THREADS_HTTP: 8}",
    ] {
        assert_eq!(
            example(&format!("extends: base\n{change}\n{bases}")).places(),
            ["locked-key chat.yaml:2"],
            "{change}"
        );
    }
    for harmless in ["threads: 2", "sampling: {top_p: 0.5}", "extra_args: -t 2", "locked: []"] {
        assert!(example(&format!("extends: base\n{harmless}\n{bases}")).places().is_empty(), "{harmless}");
    }
}

#[test]
fn a_locked_slot_context_cannot_be_divided_by_arguments() {
    let locked = "ctx_per_slot: 4k\nparallel: 2\nlocked: [ctx_per_slot]";
    assert_eq!(example(&format!("{locked}\nextra_args: -c 4096")).places(), ["locked-key chat.yaml:4"]);
}

#[test]
fn a_broken_chain_of_bases_is_named() {
    example("extends: bsae\n# _base.yaml\n{}").fleet("lint").exits(1).says("there is no profile or base `bsae`");
    example("extends: other\n# other.yaml\nextends: chat").fleet("lint").exits(1).says("leads back");
    let deep: String = (0..40).map(|level| format!("\n# _b{level}.yaml\nextends: b{}", level + 1)).collect();
    example(&format!("extends: b0{deep}\n# _b40.yaml\n{{}}")).fleet("lint").exits(1).says("more than 32 files deep");
}

#[test]
fn a_base_that_nothing_extends_is_still_checked() {
    assert_eq!(example("{}\n# _base.yaml\nthreds: 4").places(), ["unknown-key _base.yaml:1"]);
}

#[test]
fn llama_servers_other_spellings_lead_to_the_key() {
    for (key, help) in [
        ("temp: 0.7", "did you mean `temperature` under `sampling`?"),
        ("np: 2", "did you mean `parallel`?"),
        ("no_mmap: true", "write `load_mode: none` to turn mapping off"),
        ("no_warmup: true", "did you mean `warmup: false`?"),
        ("sampling.top_k: 2", "write `sampling: {top_k: ...}`"),
    ] {
        assert_eq!(example(key).findings().iter().map(|found| &found.help).collect::<Vec<_>>(), [help]);
    }
}
