//! What `fleet lock` pins, and what needs no network afterwards.

use serde_json::json;

use crate::support::hub::{Hub, TOKEN, sha256};
use crate::support::real;
use crate::support::run::run;
use crate::{command, fleet_in, lock_of, skeleton, workspace};

#[test]
fn a_pin_serves_offline_and_moves_only_when_told() {
    let hub = Hub::start();
    let (old, new) = (skeleton("qwen3-0.6b-q8_0"), skeleton("lfm2-1.2b-q8_0"));
    let commit = hub.publish("acme/m", "main", &[("m-Q8_0.gguf", &old)]);
    let files = workspace("hf:acme/m:Q8_0");
    let fleet = |args: &str| fleet_in(&files, &hub, args);
    fleet("lint").exits(1).says("hf:acme/m:Q8_0 is not pinned in the lock");
    fleet("command chat").exits(2).says("run `fleet lock`");
    assert!(hub.requests().is_empty());

    hub.set_faults(json!({"private": true}));
    run(command(&hub, "lock").current_dir(files.root()).env("HF_TOKEN", TOKEN)).exits(0).says("is pinned to");
    let file = json!({"source": format!("hf:acme/m@{commit}/m-Q8_0.gguf"), "bytes": old.metadata().unwrap().len(), "sha256": sha256(&old)});
    assert_eq!(lock_of(&files)["pinned"]["hf:acme/m:Q8_0"]["files"], json!([file]));
    let lock = files.read("fleet/fleet.lock");
    assert!(!lock.contains(TOKEN) && !lock.contains(&hub.url));

    hub.set_faults(json!({}));
    hub.publish("acme/m", "main", &[("m-Q8_0.gguf", &old), ("m-F16.gguf", &new)]);
    hub.requests();
    for offline in ["lint --strict", "fit", "render", "lock --check", "plan"] {
        fleet(offline).exits(0);
    }
    assert!(hub.requests().is_empty());

    let line = fleet("command chat").exits(0).says("/fleet/state/downloads/").stdout;
    fleet("lock --update").exits(0).says("has the same content");
    assert_eq!(fleet("command chat").stdout, line, "a commit that leaves the file alone restarts nothing");

    hub.publish("acme/m", "main", &[("m-Q8_0.gguf", &new)]);
    fleet("lock --update --check").exits(1).says("has changed").says("run `fleet lock --update`");
    assert_eq!(fleet("command chat").stdout, line);
    fleet("lock chat --update").exits(0);
    assert_ne!(fleet("command chat").stdout, line);
}

#[test]
fn a_projector_and_adapter_are_pinned_apart_and_unused_pins_go() {
    let hub = Hub::start();
    let [model, projector, lora] = ["gemma3-12b-q4_k_m", "mmproj-gemma3-12b-f16", "lora-llama31-8b-f16"].map(skeleton);
    hub.publish("acme/m", "main", &[("m-Q4_K_M.gguf", &model), ("mmproj-F16.gguf", &projector), ("lora.gguf", &lora)]);
    let files = workspace("hf:acme/m\nmmproj: hf:acme/m\nlora_scaled: hf:acme/m/lora.gguf:0.5");
    let pinned = || lock_of(&files)["pinned"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    fleet_in(&files, &hub, "lock").exits(0);
    assert_eq!(pinned(), ["hf:acme/m", "hf:acme/m/lora.gguf", "hf:acme/m:mmproj"]);
    let line = fleet_in(&files, &hub, "command chat").exits(0).says("/mmproj-F16.gguf").says("/lora.gguf:0.5").stdout;
    assert!(!line.contains("hf:"), "{line}");

    files.profile("chat", "model: hf:acme/m");
    fleet_in(&files, &hub, "lock").exits(0).says("hf:acme/m:mmproj is no longer needed");
    assert_eq!(pinned(), ["hf:acme/m"]);
}

#[test]
fn a_url_is_read_whole_for_its_checksum_unless_that_is_given() {
    let hub = Hub::start();
    let (model, sum) = (real::small_model(), sha256(&real::small_model()));
    let url = hub.plain_url("acme/m", &hub.publish("acme/m", "main", &[("m.gguf", &model)]), "m.gguf");
    for (name, is_read_whole) in [(url.clone(), true), (format!("{url}#sha256={}", sum.to_uppercase()), false)] {
        let files = workspace(&name);
        fleet_in(&files, &hub, "lock").exits(0);
        assert_eq!(lock_of(&files)["pinned"][&name]["files"][0]["sha256"], sum);
        let whole = format!("bytes=0-{}", model.metadata().unwrap().len() - 1);
        assert_eq!(hub.requests().iter().any(|request| request["range"] == whole), is_read_whole);
    }
}

#[test]
fn a_name_that_cannot_be_pinned_costs_the_lock_nothing() {
    let hub = Hub::start();
    hub.publish("acme/m", "main", &[("m-Q8_0.gguf", &skeleton("qwen3-0.6b-q8_0"))]);
    let files = workspace("hf:acme");
    fleet_in(&files, &hub, "lint").exits(1).says("chat.yaml:1").says("names no file on the Hub");
    files.profile("chat", "model: hf:acme/m");
    fleet_in(&files, &hub, "lock").exits(0);
    let lock = files.read("fleet/fleet.lock");
    hub.set_faults(json!({"gated": true}));
    fleet_in(&files, &hub, "lock --update").exits(2).says("gated");
    assert_eq!(files.read("fleet/fleet.lock"), lock);
}
