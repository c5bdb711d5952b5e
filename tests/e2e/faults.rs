//! Changes that meet a fault. After each, the host serves wholly the old generation or wholly the new,
//! and the next apply converges.

use std::io::Write;
use std::process::Command;

use crate::scene::{PORT, Running, Scene, eventually, scene};
use crate::support::run::{FLEET, run};

/// Two servers, so that a change can be caught half done.
fn set_context(scene: &Scene, runtime: &str, context: u64) {
    for (name, port) in [("first", PORT), ("second", 7002)] {
        scene.files.profile(name, &format!("runtime: {runtime}\nport: {port}\nctx_size: {context}"));
    }
}

/// The context that both servers have, once the host is at rest.
#[track_caller]
fn whole_generation(scene: &Scene) -> u64 {
    eventually(|| {
        let status = scene.fleet("status --format json");
        (status.status == 0 && status.json()["hosts"][0]["notes"].as_array()?.is_empty()).then_some(())
    });
    let [first, second] = [PORT, 7002]
        .map(|port| scene.get("den", port, "/props").unwrap()["default_generation_settings"]["n_ctx"].clone());
    assert_eq!(first, second);
    first.as_u64().unwrap()
}

#[track_caller]
fn assert_converges(scene: &Scene, context: u64) {
    scene.apply();
    assert_eq!(whole_generation(scene), context);
    scene.fleet("plan --check").exits(0);
}

/// An apply from 512 to 768 that has changed `first`, and is held while `second` loads.
fn half_done(scene: &Scene) -> Running {
    set_context(scene, "stand-in", 512);
    scene.apply();
    set_context(scene, "stand-in", 768);
    scene.bed.sh("den", "echo reading >/srv/fault-second").exits(0);
    let mut apply = scene.begin("apply --yes");
    apply.wait_for("loading second");
    apply
}

fn let_second_load(scene: &Scene) {
    scene.bed.sh("den", "rm /srv/fault-second").exits(0);
}

#[test]
fn the_controller_is_killed_at_each_step() {
    let scene = scene!(&["den"], "user");
    let mut context = 256;
    set_context(&scene, "real", context);
    scene.apply();
    for step in [
        "changes on",
        "stopping first",
        "loading first",
        "verifying first",
        "first is serving",
        "loading second",
        "verifying second",
    ] {
        set_context(&scene, "real", context + 256);
        scene.begin("apply --yes").wait_for(step);
        if step == "changes on" {
            // Killed so early, it may or may not have handed the change over.
            eventually(|| (scene.fleet("apply --yes").status == 0).then_some(()));
        }
        context += 256;
        assert_eq!(whole_generation(&scene), context, "killed at `{step}`");
    }
    scene.fleet("plan --check").exits(0);
    scene.assert_answers("den");
}

#[test]
fn the_link_is_cut() {
    let scene = scene!(&["den"], "none");
    scene.edit_fleet("ssh_args: [", "ssh_args: [-o, ServerAliveInterval=1, -o, ConnectTimeout=2, ");
    let mut apply = half_done(&scene);
    let link = |state| run(scene.bed.on_network("ip").args(["link", "set", &scene.bed.link("den"), state])).exits(0);
    link("down");
    apply.wait_for("waiting for the host to say");
    let_second_load(&scene);
    eventually(|| scene.get("den", 7002, "/health"));
    assert_eq!(scene.fleet("status --format json").exits(2).json()["instances"][0]["state"], "unreachable");
    link("up");
    apply.finish().exits(0).says("is at generation 2");
    assert_eq!(whole_generation(&scene), 768);
}

#[test]
fn the_power_fails_in_the_middle_of_a_change() {
    let scene = scene!(&["den"], "system");
    drop(half_done(&scene));
    assert_eq!(scene.context("den"), Some(768));
    scene.bed.sh("den", "pkill --signal STOP --full '^fleet worker' && rm /srv/fault-second").exits(0);
    scene.bed.cut_power("den");
    assert_eq!(whole_generation(&scene), 512);
    assert_converges(&scene, 768);
}

#[test]
fn the_host_reboots_while_the_controller_watches() {
    let scene = scene!(&["den"], "user");
    set_context(&scene, "real", 512);
    scene.apply();
    set_context(&scene, "real", 768);
    // Frozen, it is slow to stop, so the change cannot end first.
    let second = scene.status("second")["pid"].clone();
    scene.bed.sh("den", &format!("kill -STOP {second}")).exits(0);
    let mut apply = scene.begin("apply --yes");
    apply.wait_for("stopping second");
    let cut = "pkill --signal KILL --full '^fleet worker|/fleet agen[t]'";
    scene.bed.sh("den", &format!("{cut}; kill -CONT {second}; systemctl stop sshd")).exits(0);
    scene.bed.reboot("den");
    apply.finish().exits(1).says("cut short");
    assert_eq!(whole_generation(&scene), 512);
    assert_converges(&scene, 768);
}

#[test]
fn a_worker_that_dies_blocks_nobody() {
    let scene = scene!(&["den"], "user");
    drop(half_done(&scene));
    scene.bed.sh("den", "pkill --signal KILL --full '^fleet worker'").exits(0);
    let_second_load(&scene);
    scene.fleet("status").says("was cut short");
    set_context(&scene, "stand-in", 512);
    assert_converges(&scene, 512);
}

#[test]
fn a_second_apply_is_told_who_holds_the_host() {
    let scene = scene!(&["den"], "user");
    let first = half_done(&scene);
    scene.fleet("apply --yes").exits(2).says("being changed by `fleet apply` by root@");
    scene.fleet("down --yes").exits(2).says("being changed by");
    let_second_load(&scene);
    first.finish().exits(0);
    assert_converges(&scene, 768);
}

/// An apply on a terminal, stopped at its question. The returned function says yes.
fn at_the_question(scene: &Scene) -> impl FnOnce() -> crate::support::run::Ran {
    let (reader, mut keyboard) = std::io::pipe().unwrap();
    let mut command: Command = scene.bed.on_network("script");
    command.args(["--quiet", "--return", "--command", &format!("{FLEET} apply"), "/dev/null"]).env("NO_COLOR", "1");
    let mut apply = Running::start(command.current_dir(scene.files.root()).stdin(reader));
    apply.wait_for("on 1 host");
    move || {
        writeln!(keyboard, "y").unwrap();
        apply.finish()
    }
}

#[test]
fn a_port_is_stolen_after_the_plan() {
    let scene = scene!(&["den"], "user");
    set_context(&scene, "real", 512);
    scene.apply();
    set_context(&scene, "real", 768);
    // The old build shares a port without a word, and the thief answers /health for it.
    scene.files.profile("third", "runtime: b6441\nport: 7003");
    let consent = at_the_question(&scene);
    let thief = crate::support::real::llama_server_build("6441");
    scene
        .bed
        .sh(
            "den",
            &format!(
                "systemd-run --unit thief {} -m {} --port 7003 -c 256 -t 1 --no-warmup",
                thief.display(),
                scene.model.display()
            ),
        )
        .exits(0);
    eventually(|| scene.get("den", 7003, "/health"));

    consent().exits(1).says("third: port 7003 is taken");
    scene.files.remove("fleet/profiles/third.yaml");
    assert_eq!(whole_generation(&scene), 512);
    scene.bed.sh("den", "systemctl is-active thief && systemctl stop thief").exits(0);
    scene.files.profile("third", "runtime: b6441\nport: 7003");
    assert_converges(&scene, 768);
}

#[test]
fn a_host_that_changed_since_the_plan_refuses_it() {
    let scene = scene!(&["den"], "user");
    set_context(&scene, "stand-in", 512);
    let consent = at_the_question(&scene);
    set_context(&scene, "stand-in", 768);
    scene.apply();
    consent().exits(2).says("changed since the plan");
    assert_eq!(whole_generation(&scene), 768);
}

#[test]
fn the_disk_is_full_before_a_change_or_fills_during_it() {
    let scene = scene!(&["den"], "user");
    scene
        .bed
        .sh("den", "mount -t tmpfs -o size=200M,uid=2000,mode=755 tmpfs /home/op && systemctl restart user@2000")
        .exits(0);
    let fill = || scene.bed.sh("den", "cat /dev/zero >>/home/op/filler; true").exits(0);
    let apply = half_done(&scene);
    fill();
    let_second_load(&scene);
    apply.finish().exits(1).says("No space left").says("failed and was rolled back");
    assert_eq!(whole_generation(&scene), 512);

    fill();
    scene.fleet("apply --yes").exits(2).says("No space left");
    assert_eq!(whole_generation(&scene), 512);
    scene.fleet("doctor").exits(1).says("free some space");
    scene.bed.sh("den", "rm /home/op/filler").exits(0);
    assert_converges(&scene, 768);
}

#[test]
fn a_unit_with_a_name_like_ours_is_never_touched() {
    let scene = scene!(&["den"], "system");
    let units = "cd /etc/systemd/system; for name in chat other; do printf '[Service]\\nExecStart=/bin/sleep 999\\n' >fleet-$name.service; done";
    scene.bed.sh("den", &format!("{units}; systemctl start fleet-chat fleet-other")).exits(0);
    scene.files.profile("chat", "runtime: stand-in");
    scene.fleet("apply --yes").exits(1).says("/etc/systemd/system/fleet-chat.service belongs to someone else");
    scene.files.remove("fleet/profiles/chat.yaml").profile("ours", "runtime: stand-in");
    scene.apply();

    scene.edit_fleet("name: test", "name: rival");
    scene.bed.sh("den", "echo '[Unit]' >/etc/systemd/system/llama-fleet-rival.service").exits(0);
    scene
        .fleet("apply --yes")
        .exits(1)
        .says("belongs to the fleet `test`")
        .says("rival.service belongs to someone else");
    scene.fleet("down --yes").exits(0);
    assert!(scene.context("den").is_some());
    scene.edit_fleet("name: rival", "name: test");
    scene.fleet("down --yes").exits(0);
    assert_eq!(
        scene
            .bed
            .sh("den", "systemctl is-active fleet-chat fleet-other; ls /etc/systemd/system | grep -c fleet")
            .stdout,
        "active\nactive\n3\n"
    );
}

#[test]
fn a_host_that_cannot_be_restored_is_named_and_blocks_nothing() {
    let scene = scene!(&["den"], "none");
    set_context(&scene, "stand-in", 512);
    scene.apply();
    set_context(&scene, "stand-in", 768);
    scene.bed.sh("den", "echo 500 >/srv/fault-second").exits(0);
    scene.fleet("apply --yes").exits(1).says("den could not be restored");
    let_second_load(&scene);
    assert_converges(&scene, 768);
}

#[test]
fn state_from_a_newer_release_is_refused() {
    let scene = scene!(&["den"], "none");
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    scene
        .bed
        .sh("den", "sed -i 's/\"format\": 1/\"format\": 99/' /home/op/.local/state/llama-fleet/test/fleet-state.json")
        .exits(0);
    for command in ["apply --yes", "down --yes", "status"] {
        scene.fleet(command).exits(2).says("format 99");
    }
    assert!(scene.context("den").is_some());
}
