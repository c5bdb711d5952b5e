//! A unit that a profile `replaces` gets its place back when that profile is rolled back or taken down.

use crate::scene::{PORT, Scene, scene};

/// A hand-made unit of this build, with clients on it, and a profile that replaces it.
fn with_old_unit(scene: &Scene, build: &str) {
    let server = crate::support::real::llama_server_build(build);
    let command =
        format!("{} -m {} -a old --port {PORT} -c 256 -np 1 -t 1 --no-warmup", server.display(), scene.model.display());
    let unit = format!("[Service]\nExecStart={command}\nTimeoutStopSec=2\n[Install]\nWantedBy=default.target\n");
    scene
        .bed
        .ssh("den", &format!("mkdir -p .config/systemd/user; echo '{unit}' >.config/systemd/user/old.service"))
        .exits(0);
    scene.bed.ssh("den", "systemctl --user enable --now old").exits(0);
    scene.files.profile("chat", "replaces: old.service");
}

#[track_caller]
fn assert_served_by(scene: &Scene, alias: &str) {
    scene.assert_clients_served("den", PORT);
    assert_eq!(scene.get("den", PORT, "/v1/models").unwrap()["data"][0]["id"], alias);
    let old =
        scene.bed.ssh("den", "systemctl --user is-enabled old; systemctl --user is-active --quiet old && echo up");
    assert_eq!(old.stdout, if alias == "old" { "enabled\nup\n" } else { "disabled\n" });
}

#[test]
fn a_rollback_and_a_down_give_it_back() {
    let scene = scene!(&["den"], "user");
    with_old_unit(&scene, "7880");
    assert_served_by(&scene, "old");
    scene.apply();
    scene.fleet("rollback --yes").exits(0).says("restore old.service");
    assert_served_by(&scene, "old");

    scene.apply();
    // The line has done its work, and operators delete it.
    scene.files.profile("chat", "");
    scene.apply();
    scene.fleet("down chat --yes").exits(0).says("old.service on den has its place back");
    assert_served_by(&scene, "old");

    scene.files.profile("chat", "replaces: old.service");
    scene.apply();
    scene.fleet("down --yes --keep-replaced").exits(0);
    assert_eq!(scene.server_pids("den"), [0; 0]);
}

#[test]
fn a_rollback_to_a_unit_that_no_longer_starts_is_undone() {
    let scene = scene!(&["den"], "user");
    with_old_unit(&scene, "9222");
    scene.apply();
    scene.send_clients_away("den");
    scene
        .bed
        .ssh(
            "den",
            "sed -i 's/-a old/--no-such-flag/' .config/systemd/user/old.service; systemctl --user daemon-reload",
        )
        .exits(0);
    scene.fleet("rollback --yes").exits(1).says("old.service does not start");
    scene.bring_usual_clients("den");
    assert_served_by(&scene, "chat");
}

#[test]
fn an_older_build_that_closed_connections_keep_out_is_started_again_once_they_have_gone() {
    let scene = scene!(&["den"], "user");
    // With no client yet, the new server has no reason to reuse the port.
    scene.send_clients_away("den");
    with_old_unit(&scene, "7880");
    scene.apply();
    scene.bring_usual_clients("den");
    assert_served_by(&scene, "chat");
    scene.fleet("down --yes").exits(0).says("closed connections hold");
    assert_served_by(&scene, "old");
}
