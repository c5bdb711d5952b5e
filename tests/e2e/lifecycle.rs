//! A server's whole life on one machine, under each way of running it. The controller runs on the host itself.

use crate::scene::{PORT, Scene, eventually, scene};
use crate::support::run::Ran;

fn lives_and_is_removed(scene: &Scene, fleet: impl Fn(&str) -> Ran, reboot: impl Fn()) {
    scene.files.profile("chat", "verify: {prompt: 'What is the capital of France?', expect: paris}");
    fleet("apply --yes").exits(0).says("chat is serving");
    scene.assert_answers("den");
    assert_eq!(scene.context("den"), Some(512));
    let first = scene.server_pids("den");
    assert_eq!(fleet("status --format json").exits(0).json()["instances"][0]["pid"], first[0]);

    fleet("apply --yes").exits(0).says("Nothing to change");
    assert_eq!(scene.server_pids("den"), first);

    scene.files.profile("chat", "ctx_size: 1k");
    fleet("plan --check").exits(1).says("restart chat").says("- --ctx-size 512").says("+ --ctx-size 1024");
    fleet("apply --yes").exits(0);
    assert_eq!(scene.context("den"), Some(1024));
    fleet("plan --check").exits(0);

    let second = scene.server_pids("den");
    assert_eq!(second.len(), 1);
    scene.bed.sh("den", &format!("kill -9 {}", second[0])).exits(0);
    let status = eventually(|| {
        Some(fleet("status --format json").json()["instances"][0].clone())
            .filter(|row| row["state"] == "ready" && row["restarts"] == 1)
    });
    assert!(status["last_cause"].as_str().unwrap().contains("SIGKILL"), "{status}");
    assert_ne!(scene.server_pids("den"), second);
    scene.assert_answers("den");
    fleet("logs chat").exits(0).says("fleet: killed by SIGKILL").says("fleet: ready at");

    reboot();
    assert_eq!(eventually(|| scene.context("den")), 1024);
    scene.assert_answers("den");

    fleet("down --yes").exits(0).says("Removed 1 server");
    assert_eq!(scene.get("den", PORT, "/health"), None);
    assert!(scene.server_pids("den").is_empty());
    // The account's lock is held while `down` works, and goes with the next boot.
    let leftovers = "find /etc/systemd /var/lib /home/op /run -name '*fleet*' -not -name llama-fleet.lock \
                     -not -path '/run/*/systemd/*' -not -path '/run/systemd/*'";
    assert_eq!(scene.bed.sh("den", leftovers).stdout, "");
}

#[test]
fn as_a_user_unit() {
    let scene = scene!(&["den"], "user");
    scene.make_local("user");
    lives_and_is_removed(&scene, |args| scene.bed.ssh("den", &scene.local_fleet(args)), || scene.bed.reboot("den"));
}

#[test]
fn as_a_system_unit() {
    let scene = scene!(&["den"], "system");
    scene.make_local("system");
    lives_and_is_removed(&scene, |args| scene.bed.sh("den", &scene.local_fleet(args)), || scene.bed.reboot("den"));
}

#[test]
fn without_systemd() {
    let scene = scene!(&["den"], "none");
    scene.make_local("none");
    let fleet = |args: &str| scene.bed.ssh("den", &scene.local_fleet(args));
    lives_and_is_removed(&scene, fleet, || {
        scene.bed.reboot("den");
        assert_eq!(fleet("status --format json").exits(1).json()["instances"][0]["state"], "missing");
        fleet("apply --yes").exits(0).says("start   chat");
    });
}

#[test]
fn lingering_that_is_off_is_said_clearly() {
    let scene = scene!(&["den"], "user");
    scene.bed.sh("den", "loginctl disable-linger op").exits(0);
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply().says("lingering is off for op").says("sudo loginctl enable-linger op");
    scene.fleet("doctor").exits(1).says("sudo loginctl enable-linger op");
}

#[test]
fn nothing_is_deployed_with_a_lint_error_or_without_consent() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "cache_type_k: q8_0\ncache_type_v: q8_0\nflash_attn: off");
    scene.fleet("apply --yes").exits(1).says("quantized-v");
    scene.files.profile("chat", "");
    scene.fleet("apply").exits(2).says("--yes");
    assert!(scene.server_pids("den").is_empty());
    assert!(!scene.bed.path("den", "/home/op/.config/systemd").exists());
}
