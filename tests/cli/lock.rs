use serde_json::{Value, json};

use crate::support::real;
use crate::support::workspace::Workspace;

fn locked() -> Workspace {
    let bin = real::llama_server_build("9222");
    let files = Workspace::new(&format!(
        "hosts: {{here: {{systemd: none, model_dir: models, gpus: [{{card: RTX 3090}}]}}}}\nruntimes: {{cuda: {{bin: {}, backend: cuda}}}}",
        bin.display()
    ));
    files.model("llama31-8b-q4_k_m").profile("a", "model: llama31-8b-q4_k_m.gguf\nctx: 8k\ncache_ram: 0");
    files.fleet("lock").exits(0).says("here is new");
    files
}

fn edit_lock(files: &Workspace, edit: impl FnOnce(&mut Value)) {
    let mut lock: Value = serde_json::from_str(&files.read("fleet/fleet.lock")).unwrap();
    edit(&mut lock["hosts"]["here"]);
    files.write("fleet/fleet.lock", lock.to_string());
}

#[test]
fn with_the_lock_no_weights_are_needed() {
    let files = locked();
    let (lock, fit) = (files.read("fleet/fleet.lock"), files.fleet("fit --format json").exits(0).json());
    files.fleet("lock").exits(0).says("up to date");
    assert_eq!(files.read("fleet/fleet.lock"), lock);

    files.remove("fleet/models/llama31-8b-q4_k_m.gguf");
    assert_eq!(files.fleet("fit --format json").exits(0).json(), fit);
    files.fleet("lint --strict").exits(0);
    files.fleet("lock --check").exits(2).says("llama31-8b-q4_k_m.gguf");
    // A disk that is not mounted must not cost the lock what it knew.
    files.fleet("lock").exits(2);
    assert_eq!(files.read("fleet/fleet.lock"), lock);
}

#[test]
fn another_machine_with_the_same_checkout_is_not_taken_for_the_host() {
    let files = locked();
    edit_lock(&files, |host| host["machine"] = json!("the-real-host"));
    files.fleet("fit").exits(0);
    for command in ["lock", "plan", "apply --yes", "down --yes", "status"] {
        files.fleet(command).exits(2).says("the-real-host");
    }
    files.model("qwen3-0.6b-q8_0").profile("a", "model: qwen3-0.6b-q8_0.gguf\nctx: 8k");
    assert_eq!(files.fleet("fit --format json").exits(2).json()["fits"], Value::Null);
    files.fleet("lock --forget here").exits(0);
    files.fleet("fit").exits(0);
}

#[test]
fn a_disabled_host_is_checked_but_never_contacted() {
    let files = locked();
    let text = files.read("fleet/fleet.yaml");
    files.set_fleet(&text.replace("systemd: none", "systemd: none, enabled: false"));
    files.fleet("fit").exits(0).says("RTX 3090");
    files.fleet("apply --yes").exits(0).says("Nothing to change");
    files.fleet("plan --host here").exits(2).says("enabled: false");
}

#[test]
fn a_measurement_corrects_its_cards_overhead_for_other_servers() {
    let files = locked();
    let peak = || files.fleet("fit --format json").exits(0).json()["instances"][0]["devices"][0].clone();
    let before = peak();
    let overhead_mib = before["overhead"]["process_mib"].as_f64().unwrap() as u64 + 100;
    let card = json!({"card": "RTX 3090", "used_mib": 9000, "overhead_mib": overhead_mib});
    edit_lock(&files, |host| {
        host["measurements"] =
            json!({"b": {"configuration": "", "runtime": "", "models": [], "gpus": {"0": card}, "ram_mib": 0}})
    });
    assert_eq!((peak()["peak_mib"].as_f64().unwrap() - before["peak_mib"].as_f64().unwrap()).round(), 100.0);
}

#[test]
fn a_card_declared_smaller_keeps_the_overhead_of_the_real_one() {
    let files = locked();
    edit_lock(&files, |host| host["facts"]["gpus"] = json!([{"name": "NVIDIA H100 80GB HBM3", "total_mib": 81559}]));
    let with = |gpu: &str| {
        let text = files.read("fleet/fleet.yaml");
        let (before, after) = (text.split_once("gpus: [").unwrap().0, text.split_once(']').unwrap().1);
        files.set_fleet(&format!("{before}gpus: [{gpu}]{after}")).fleet("fit --format json").exits(0).json()
    };
    let (whole, part) = (with("{}"), with("{memory: 24GiB}"));
    assert_eq!(part["instances"][0]["devices"][0]["peak_mib"], whole["instances"][0]["devices"][0]["peak_mib"]);
    assert!(part["gpus"][0]["usable_mib"].as_f64().unwrap() < 24576.0, "{part}");
}

#[test]
fn a_runtime_that_no_profile_uses_yet_is_locked_too() {
    let files = locked();
    std::os::unix::fs::symlink(real::llama_server_build("7880"), files.path("next")).unwrap();
    let more = format!(
        "defaults: {{runtime: cuda}}\nruntimes: {{next: {{bin: {}, backend: cuda}}, elsewhere: {{bin: /nowhere, backend: cpu}}, ",
        files.path("next").display()
    );
    files.set_fleet(&files.read("fleet/fleet.yaml").replace("runtimes: {", &more));
    files.fleet("lock --check").exits(0);
    assert_eq!(files.fleet("lock").exits(0).says("has a new runtime").stderr, "");
    assert!(!files.fleet("plan").stderr.contains("out of date"));

    files.remove("next").fleet("lock --check").exits(0);
    files.profile("a", "model: llama31-8b-q4_k_m.gguf\nctx: 8k\ncache_ram: 0\nruntime: next");
    files.fleet("lint --strict").exits(0);
}
