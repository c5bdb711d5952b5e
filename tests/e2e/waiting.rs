//! What is only late is waited for, for as long as it takes, and holds up no other server.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::scene::{PORT, Scene, eventually, scene};

#[track_caller]
fn waits_for(scene: &Scene, name: &str, what: &str) -> Value {
    let status = scene.status_when(name, |row| row["waiting_for"].as_str().is_some_and(|text| text.contains(what)));
    assert_eq!((&status["state"], &status["restarts"]), (&"loading".into(), &0.into()));
    status
}

fn a_late_disk_and_a_late_address(systemd: &str) {
    let scene = scene!(&["den"], systemd);
    let mount = format!(
        "mkdir -p /srv/big-disk && mount -t tmpfs -o mode=755 tmpfs /srv/big-disk && cd /srv/big-disk && \
         ln -s {} model.gguf && echo key >key",
        scene.model.display()
    );
    let connect = "ip address add 10.99.0.1/32 dev lo";
    scene.bed.sh("den", &format!("{mount} && {connect}")).exits(0);
    let impatient = "service: {restart_limit: 1, start_timeout: 5s}";
    let others = format!("runtime: stand-in\n{impatient}\nallow: {{public-without-key: a test}}");
    scene.files.profile("a-disk", &format!("model: /srv/big-disk/model.gguf\n{impatient}"));
    scene.files.profile("b-secret", &format!("port: 7004\nenv: {{NOTE: {{file: /srv/big-disk/key}}}}\n{others}"));
    scene.files.profile("c-address", &format!("port: 7003\nbind: 10.99.0.1\n{others}"));
    scene.files.profile("d-plain", "port: 7002\nruntime: stand-in");
    scene.apply();
    let manager = if systemd == "user" { "--user --machine op@" } else { "" };
    scene.bed.sh("den", &format!("systemctl {manager} show -P After fleet-a-disk")).says(r"srv-big\\x2ddisk.mount");

    scene.bed.reboot("den");
    scene.assert_clients_served("den", 7002);
    // Longer than systemd's and the supervisor's restarts would last.
    sleep(Duration::from_secs(10));
    waits_for(&scene, "a-disk", "the file /srv/big-disk/model.gguf");
    waits_for(&scene, "b-secret", "the file /srv/big-disk/key");
    waits_for(&scene, "c-address", "the address 10.99.0.1");
    scene.fleet("status").exits(1).says("it is waiting for the address 10.99.0.1");

    scene.bed.sh("den", &format!("{mount} && {connect}")).exits(0);
    eventually(|| (scene.fleet("status").status == 0).then_some(()));
    scene.assert_clients_served("den", PORT);
}

#[test]
fn a_disk_and_an_address_that_come_after_the_boot_under_system_units() {
    a_late_disk_and_a_late_address("system");
}

#[test]
fn a_disk_and_an_address_that_come_after_the_boot_under_user_units() {
    a_late_disk_and_a_late_address("user");
}

#[test]
fn a_port_that_is_taken_while_the_server_is_down_is_waited_for() {
    let scene = scene!(&["den"], "none");
    // This build would share the port with any other of its kind.
    scene.files.profile("chat", "runtime: b6441\nservice: {restart_limit: 1}");
    scene.apply();
    let pid = &scene.status("chat")["pid"];
    let squat = format!(
        "import socket, time; s = socket.create_server(('127.0.0.1', {PORT}), reuse_port=True); time.sleep(999)"
    );
    scene.bed.sh("den", &format!("systemd-run --uid op --unit squatter python3 -c \"{squat}\"")).exits(0);
    eventually(|| (scene.bed.sh("den", &format!("ss -Hltn sport {PORT}")).stdout.lines().count() == 2).then_some(()));
    scene.bed.sh("den", &format!("kill -9 {pid}")).exits(0);

    scene.status_when("chat", |row| row["waiting_for"].as_str().is_some_and(|text| text.contains("taken by python3")));
    sleep(Duration::from_secs(3));
    scene.bed.sh("den", "systemctl stop squatter").exits(0);
    scene.assert_clients_served("den", PORT);
    assert_eq!(scene.status("chat")["restarts"], 1);
}

#[test]
fn a_card_is_waited_for_past_the_start_timeout() {
    let scene = scene!(&["den"], "user");
    scene.edit_fleet("systemd: user}", "systemd: user, gpus: [{card: RTX 3090}]}");
    scene.edit_fleet("stand-in, backend: cpu", "stand-in, backend: cuda");
    scene.files.profile("a-card", "runtime: stand-in\nservice: {start_timeout: 3s}");
    scene.files.profile("b-plain", "port: 7002");
    scene.apply();
    scene.bed.sh("den", "echo no-card >/srv/fault-a-card").exits(0);
    scene.bed.reboot("den");
    scene.assert_clients_served("den", 7002);
    sleep(Duration::from_secs(6));
    waits_for(&scene, "a-card", "its cards");
    let status = eventually(|| Some(scene.fleet("status").stdout).filter(|it| it.contains("waiting for its cards")));
    assert!(!status.contains("█ a-card"), "it holds nothing of the card:\n{status}");
    scene.bed.sh("den", "rm /srv/fault-a-card").exits(0);
    scene.assert_clients_served("den", PORT);
    scene.fleet("status").says("█ a-card");
}
