//! `release` and `url`, from a local server.

use serde_json::json;

use super::STORE;
use crate::fetch::{GATEWAY, controller};
use crate::scene::{PORT, Scene, scene};
use crate::support::hub::{Hub, TOKEN};
use crate::support::run::run;

/// `pack` is a command that writes `archive` from the folder `llama`.
fn packed(scene: &Scene, mark: &str, pack: &str) -> Vec<u8> {
    scene.build_tiny(mark);
    let gather = "rm -rf llama archive; mkdir llama; cp -a build/bin/llama-server build/libllama* llama; rm -r build";
    scene.bed.sh("den", &format!("cd /srv; {gather}; {pack}")).exits(0);
    std::fs::read(scene.bed.path("den", "/srv/archive")).unwrap()
}

fn publish(scene: &Scene, hub: &Hub, tag: &str, mark: &str) {
    let archive = packed(scene, mark, "tar czf archive llama");
    let names = ["win-cpu-x64.zip", "ubuntu-vulkan-x64.tar.gz", "ubuntu-x64.tar.gz", "ubuntu-arm64.tar.gz"];
    let names = names.map(|variant| format!("llama-{tag}-bin-{variant}"));
    let bytes = |index| if index < 2 { b"another platform's" } else { &archive[..] };
    hub.release(tag, &Vec::from_iter(names.iter().enumerate().map(|(index, name)| (name.as_str(), bytes(index)))));
    hub.release("v1.0.0", &[("nightly-tag.txt", format!("{tag}\n").as_bytes())]);
}

#[test]
fn a_release_is_pinned_moved_by_update_and_taken_back_when_it_fails() {
    let scene = scene!(&["den"], "system");
    let hub = Hub::start_with(scene.bed.on_network("python3"), GATEWAY, None);
    let fleet = |args: &str| run(&mut controller(&scene, &hub, args));
    publish(&scene, &hub, "b1", "first");
    scene.use_runtime("release: b0");
    fleet("lock").exits(2).says("cannot read the release b0").says("404");
    scene.use_runtime("release: latest");
    fleet("apply --yes").exits(1).says("runtime `mine` is not pinned for den");
    hub.set_faults(json!({"limited": true}));
    fleet("lock").exits(2).says("rate limit, which is higher with a token in GITHUB_TOKEN").says("try again in 50m");
    hub.requests();
    run(controller(&scene, &hub, "lock").env("GITHUB_TOKEN", TOKEN)).exits(0).says("runtimes.mine: b1");
    assert!(hub.requests().iter().all(|request| request["token"].is_null() == request["cdn"]));
    fleet("apply --yes").exits(0);
    scene.assert_runs("first");

    hub.set_faults(json!({}));
    publish(&scene, &hub, "b2", "broken");
    fleet("lock").exits(0).says("up to date");
    assert!(hub.requests().is_empty());
    hub.set_faults(json!({"corrupts": true}));
    scene.use_runtime("release: b2");
    fleet("lock --check").exits(1).says("runtimes.mine");
    fleet("lint --strict").exits(1).says("has changed since it was locked");
    fleet("lock").exits(2).says("came with the SHA-256");
    hub.set_faults(json!({"cuts_after": 1000}));
    fleet("lock").exits(0).says("runtimes.mine: b2");
    scene.assert_clients_undisturbed("den", PORT);
    fleet("apply --yes").exits(1).says("mine b2").says("rolled back");
    scene.assert_runs("first");

    hub.set_faults(json!({}));
    scene.use_runtime("release: latest");
    publish(&scene, &hub, "b3", "third");
    fleet("lock --update").exits(0);
    fleet("apply --yes").exits(0);
    fleet("history").says("~chat (mine b3)");
    assert_eq!(scene.status("chat")["build"], "mine b3");
    fleet("prune --keep 1 --yes").exits(0);
    assert_eq!(scene.entries("build"), 1);
    fleet("rollback --yes").exits(0).says("+ get     mine b1");
    scene.assert_runs("first");
}

#[test]
fn a_bad_archive_or_a_full_disk_is_a_clear_error_and_the_old_server_serves_on() {
    let scene = scene!(&["den"], "system");
    let hub = Hub::start_with(scene.bed.on_network("python3"), GATEWAY, None);
    let lock = |bytes: &[u8], ending: &str| {
        scene.use_runtime(&format!("url: '{}{ending}'", hub.release("any", &[("build", bytes)])[0]));
        run(&mut controller(&scene, &hub, "lock --update"))
    };
    let good = packed(&scene, "first", "python3 -m zipfile -c archive llama");
    lock(&good, "").exits(0);
    scene.apply();
    scene.assert_runs("first");

    lock(&good, &format!("#sha256={}", "0".repeat(64))).exits(2).says("came with the SHA-256");
    lock(b"plain text", "").exits(2).says("neither a .tar.gz nor a .zip");
    lock(&packed(&scene, "a", "tar czf archive tiny"), "").exits(2).says("it holds no llama-server");
    lock(&packed(&scene, "b", "ln -s /etc llama/x; tar czf archive llama"), "")
        .exits(2)
        .says("llama/x leads out of its folder");
    let newer = packed(&scene, "c", r"sed -i 's/GLIBC_2\.34/GLIBC_9.99/' llama/llama-server; tar czf archive llama");
    lock(&newer, "").exits(2).says("it needs glibc 9.99, and this host has glibc 2.");
    scene.bed.sh("den", "mkdir /srv/small; mount -t tmpfs -o size=1M none /srv/small").exits(0);
    scene.edit_fleet("systemd: system", "systemd: system, download_dir: /srv/small");
    lock(&good, "").exits(2).says("/srv/small has").says("run `fleet prune`");
    scene.assert_clients_undisturbed("den", PORT);
    scene.bed.sh("den", &format!("ls {STORE}/*.part/tree")).exits(2);
}
