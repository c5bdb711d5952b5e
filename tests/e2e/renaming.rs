//! A renamed profile keeps its loaded model.

use crate::scene::{PORT, Scene, scene};

fn rename(scene: &Scene, from: &str, to: &str) {
    let text = scene.files.read(&format!("fleet/profiles/{from}.yaml"));
    scene.files.remove(&format!("fleet/profiles/{from}.yaml")).profile(to, &text);
}

fn alias(scene: &Scene) -> String {
    scene.get("den", PORT, "/v1/models").unwrap()["data"][0]["id"].as_str().unwrap().into()
}

/// But for logs and the record, which tell of the past.
fn files_named(scene: &Scene, name: &str) -> String {
    scene
        .bed
        .sh(
            "den",
            &format!(
                "find /home/op /etc/systemd /var/lib/llama-fleet -name '*{name}*' ! -name '*.log' ! -path '*/record/*'"
            ),
        )
        .stdout
}

fn through_renames_an_undo_and_a_rollback(systemd: &str) {
    let scene = scene!(&["den"], systemd);
    scene.files.profile("first", "");
    scene.apply();
    let process = scene.server_pids("den");
    scene.assert_clients_served("den", PORT);

    rename(&scene, "first", "second");
    scene.files.profile("unsound", "port: 7002\nruntime: stand-in\nverify: {prompt: It has no chat route.}");
    scene.fleet("apply --yes").exits(1).says("rolled back");
    scene.files.remove("fleet/profiles/unsound.yaml");
    assert_eq!((scene.plan(), files_named(&scene, "second")), (vec!["rename second".into()], String::new()));
    scene.apply().says("its alias follows its name at its next start");
    rename(&scene, "second", "third");
    scene.apply();
    scene.fleet("plan --check").exits(0);
    scene.fleet("status").exits(0).says("it runs as first until its next start");
    scene.fleet("logs third").says("third | ");
    scene.fleet("rollback --yes").exits(0);
    rename(&scene, "third", "first");
    scene.apply();
    scene.fleet("doctor").says("No problems");
    rename(&scene, "first", "last");
    scene.apply();
    scene.assert_clients_undisturbed("den", PORT);
    assert_eq!((scene.server_pids("den"), alias(&scene)), (process, "first".into()));

    if systemd == "none" {
        drop(scene.fleet("restart last").exits(0))
    } else {
        scene.bed.reboot("den")
    }
    scene.assert_clients_served("den", PORT);
    assert_eq!(alias(&scene), "last");
    assert_eq!(["first", "second", "third"].map(|name| files_named(&scene, name)), [""; 3]);
}

#[test]
fn a_model_stays_loaded_under_systemd() {
    through_renames_an_undo_and_a_rollback("system");
}

#[test]
fn a_model_stays_loaded_without_systemd() {
    through_renames_an_undo_and_a_rollback("none");
}

#[test]
fn a_new_profile_can_take_the_old_name() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "runtime: stand-in\nalias: mine");
    scene.apply();
    rename(&scene, "chat", "talk");
    scene.apply();
    scene.files.profile("chat", "runtime: stand-in\nport: 7002");
    scene.fleet("apply chat --yes").exits(0).says("it still runs as chat");
    scene.fleet("status").exits(0);
    scene.fleet("plan --check").exits(0);
    assert_eq!(alias(&scene), "mine");
}
