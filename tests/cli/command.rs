use std::process::Command;

use serde_json::json;

use crate::support::run::run;
use crate::support::workspace::{TWO_CARDS, Workspace};

fn line(build: &str, profile: &str) -> String {
    let files = Workspace::new(&TWO_CARDS.replace("2026-12", build));
    files.profile("a", &format!("model: /m.gguf\n{profile}"));
    let argv = files.fleet("command a --format json").exits(0).json()["argv"].clone();
    argv.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn nothing_is_left_to_the_builds_defaults_or_to_free_memory() {
    assert_eq!(
        line("2026-12", "ctx_per_slot: 4k\nparallel: 2"),
        "/opt/llama/bin/llama-server --model /m.gguf --alias a --host 127.0.0.1 --port 8080 --ctx-size 8192 --parallel 2 \
         --batch-size 2048 --ubatch-size 512 --flash-attn on --n-gpu-layers all --device CUDA0,CUDA1 --split-mode layer \
         --tensor-split 1,1 --fit off"
    );
}

#[test]
fn keys_are_spelled_as_each_build_wants() {
    let profile = "ctx: 4k\ngpus: [0]\nload_mode: none\nctx_checkpoints: 4\nspeculative: {type: draft-simple, model: /d.gguf, n_max: 5}";
    let tail = |build| line(build, profile).split_once("--flash-attn on ").unwrap().1.to_owned();
    assert_eq!(
        tail("b6441"),
        "--swa-checkpoints 4 --n-gpu-layers 999 --device CUDA0 --no-mmap --model-draft /d.gguf --n-gpu-layers-draft 999 --draft-max 5"
    );
    assert_eq!(
        tail("2026-12"),
        "--ctx-checkpoints 4 --n-gpu-layers all --device CUDA0 --fit off --load-mode none --spec-type draft-simple \
         --spec-draft-model /d.gguf --spec-draft-ngl all --spec-draft-n-max 5"
    );
}

#[test]
fn cards_are_confined_in_the_profiles_order() {
    let files = Workspace::new(TWO_CARDS);
    files.profile("a", "model: /m.gguf\nctx: 4k\ngpus: [1, 0]").profile("b", "model: /m.gguf\nctx: 4k\ngpus: []");
    let env = |name: &str| files.fleet(&format!("command {name} --format json")).exits(0).json()["env"].clone();
    assert_eq!(env("a"), json!({"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1,0"}));
    assert_eq!(env("b")["CUDA_VISIBLE_DEVICES"], "");
}

#[test]
fn with_no_facts_about_the_runtime_it_says_that_it_uses_the_newest_spellings() {
    let files = Workspace::new("hosts: {far: {ssh: far}}\nruntimes: {cpu: {bin: /bin/llama-server, backend: cpu}}");
    files.profile("a", "model: /m.gguf\nctx: 4k\nload_mode: none");
    files.fleet("command a").exits(0).says("--load-mode none").says("newest spellings");
    files.fleet("command b").exits(2).says("there is no profile `b`");
}

#[test]
fn a_shell_reads_the_printed_line_as_the_same_words() {
    let files = Workspace::new(&TWO_CARDS.replace("/opt/llama/bin/llama-server", "~/show"));
    files.write("show", "#!/bin/sh\nprintf '%s\\0' \"$NOTE\" \"$@\"");
    run(Command::new("chmod").arg("+x").arg(files.path("show"))).exits(0);
    let text = "it's $(id) `id` \"a\\b\"\n~/*";
    files.profile(
        "a",
        &json!({"model": "~/my model.gguf", "ctx": 512, "grammar": text, "env": {"NOTE": text}}).to_string(),
    );
    let printed =
        run(Command::new("sh").arg("-c").arg(files.fleet("command a").exits(0).stdout).env("HOME", files.root()))
            .exits(0)
            .stdout;
    let words: Vec<&str> = printed.split_terminator('\0').collect();
    assert_eq!(
        [words[0], words[2], words[words.len() - 1]],
        [text, files.path("my model.gguf").to_str().unwrap(), text]
    );
}

#[test]
fn another_profiles_errors_do_not_stand_in_the_way() {
    let files = Workspace::new(TWO_CARDS);
    files.profile("a", "model: /m.gguf\nctx: 4k").profile("lost", "host: nowhere").profile("torn", "ctx: [");
    files.fleet("command a").exits(0);
    files.fleet("command lost").exits(1).says("there is no host `nowhere`");
}
