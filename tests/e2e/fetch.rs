//! Models from the Hub, fetched on throwaway hosts.

use std::process::Command;

use serde_json::json;

use crate::scene::{Running, Scene, eventually, scene};
use crate::support::hub::{Hub, TOKEN, split_model};
use crate::support::run::{FLEET, run};

/// The controller's address on the testbed's network.
pub const GATEWAY: &str = "10.213.0.1";

fn hub_for(scene: &Scene) -> Hub {
    let hub = Hub::start_with(scene.bed.on_network("python3"), GATEWAY, None);
    hub.publish("acme/small", "main", &[("small-F16.gguf", &split_model())]);
    hub
}

pub fn controller(scene: &Scene, hub: &Hub, args: &str) -> Command {
    let mut command = scene.bed.on_network(FLEET);
    hub.direct(&mut command).env("HF_TOKEN", TOKEN).env_remove("FLEET_DIR");
    command.current_dir(scene.files.root()).args(args.split(' '));
    command
}

#[test]
fn a_gated_split_model_is_served_by_a_hardened_unit_and_a_rollback_finds_its_files() {
    let scene = scene!(&["den"], "system");
    let hub = hub_for(&scene);
    let fleet = |args: &str| run(&mut controller(&scene, &hub, args));
    let downloads = "/var/lib/llama-fleet/test/downloads";
    hub.set_faults(json!({"gated": true}));
    scene.files.profile("chat", "model: hf:acme/small:F16");
    fleet("lock").exits(0);
    fleet("plan").exits(0).says("+ fetch   small-F16-00003-of-00003.gguf").says("after downloading 258 MiB");
    fleet("apply --yes").exits(0).says("checksum verified");
    scene.assert_answers("den");
    fleet("plan --check").exits(0);
    let places = "/var/lib /var/log /etc /run/llama-fleet-chat";
    scene.bed.sh("den", &format!("ls -d {places} && ! grep -rsq --exclude='*.gguf' {TOKEN} {places}")).exits(0);

    hub.publish("acme/small", "main", &[("small-F16.gguf", &scene.model)]);
    fleet("lock --update").exits(0);
    fleet("apply --yes").exits(0).says("restart chat");
    hub.requests();
    fleet("rollback --yes").exits(0);
    assert!(hub.requests().is_empty());
    scene.assert_answers("den");

    scene.bed.sh("den", &format!("rm {downloads}/*/small-F16.gguf")).exits(0);
    let ran = fleet("rollback --yes").exits(0).says("downloaded small-F16.gguf");
    assert!(!ran.stdout.contains("no longer the file"), "{ran:?}");
    scene.bed.sh("den", &format!("rm {downloads}/*/small-F16.gguf")).exits(0);
    fleet("apply --yes").exits(0).says("small-F16.gguf was deleted");
    fleet("plan --check").exits(0);

    fleet("down --yes").exits(0).says(&format!("delete {downloads} there"));
    assert_eq!(scene.bed.sh("den", "find /var/lib/llama-fleet -type f").stdout.lines().count(), 4);
}

#[test]
fn nothing_stops_anywhere_until_every_host_has_its_files_and_a_cut_download_resumes() {
    let scene = scene!(&["den", "loft"], "user");
    let hub = hub_for(&scene);
    let fleet = |args: &str| run(&mut controller(&scene, &hub, args));
    scene.files.profile("first", "host: den\nruntime: stand-in");
    scene.apply();
    let pid = scene.status("first")["pid"].clone();
    scene.files.profile("first", "host: den\nruntime: stand-in\nctx_size: 1024");
    scene.files.profile("second", "host: loft\nmodel: hf:acme/small");
    fleet("lock").exits(0);

    hub.set_faults(json!({"private": true}));
    let without_token = run(controller(&scene, &hub, "apply --yes").env_remove("HF_TOKEN"));
    without_token.exits(2).says("den was not touched").says("loft was not changed").says("set HF_TOKEN");

    hub.set_faults(json!({"stalls_at": 20 << 20}));
    let mut apply = Running::start(&mut controller(&scene, &hub, "apply --yes"));
    apply.wait_for("downloading small-F16-00001");
    let held = || scene.bed.sh("loft", "stat -c %s /home/op/.local/state/llama-fleet/test/downloads/*/*.part").stdout;
    eventually(|| (held().trim() == (20 << 20).to_string()).then_some(()));
    drop(apply);
    assert_eq!(scene.status("first")["pid"], pid);

    // The host's own token serves when the controller has none.
    scene.bed.ssh("loft", &format!("mkdir -p .cache/huggingface && echo {TOKEN} >.cache/huggingface/token")).exits(0);
    hub.requests();
    hub.set_faults(json!({"private": true}));
    run(controller(&scene, &hub, "apply --yes").env_remove("HF_TOKEN")).exits(0).says("the last ");
    assert!(hub.requests()[0]["range"].as_str().unwrap().starts_with(&format!("bytes={}-", 20 << 20)));
    scene.assert_answers("loft");
}

#[test]
fn run_fetches_before_it_serves() {
    let scene = scene!(&["den"], "none");
    let hub = hub_for(&scene);
    scene.files.profile("chat", "model: hf:acme/small\nruntime: stand-in");
    run(&mut controller(&scene, &hub, "lock")).exits(0);
    let command = format!("HF_ENDPOINT={} exec {}", hub.url, scene.local_fleet("run"));
    let mut running = Running::start(&mut scene.bed.shell("den", &command));
    running.wait_for("downloaded small-F16-00003-of-00003.gguf").wait_for("chat | fleet: ready at");
}
