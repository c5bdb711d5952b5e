//! A host's real build is asked how large a server's buffers are.

use serde_json::Value;

use crate::scene::{PORT, Scene, scene};
use crate::support::real;

/// Where its figures come from, and its cache in MiB.
fn figures(scene: &Scene, args: &str) -> (String, u64) {
    let server = scene.fleet(&format!("fit chat --format json {args}")).json()["instances"][0].take();
    (server["source"].as_str().unwrap().into(), server["ram"]["kv_mib"].as_f64().unwrap() as u64)
}

fn locked_probe(scene: &Scene) -> Value {
    serde_json::from_str::<Value>(&scene.files.read("fleet/fleet.lock")).unwrap()["hosts"]["den"]["probes"]["chat"]
        .take()
}

#[test]
fn a_build_is_asked_beside_a_running_server_and_its_answer_lasts_as_long_as_the_build() {
    let scene = scene!(&["den"], "none");
    scene.bed.sh("den", "echo key >/srv/key").exits(0);
    scene.files.profile("chat", "ctx_size: 4096\nenv: {TOKEN: {file: /srv/key}}");
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.assert_clients_served("den", PORT);
    let (pids, (source, replayed)) = (scene.server_pids("den"), figures(&scene, ""));
    assert_eq!((source.as_str(), locked_probe(&scene)), ("replay", Value::Null));

    scene.fleet("lock --probe").exits(0).says(&format!("den sizes chat: {replayed} MiB of cache in RAM"));
    assert_eq!(figures(&scene, ""), ("probe".into(), replayed));
    assert_eq!(figures(&scene, "--set ctx_size=8192"), ("corrected_replay".into(), 2 * replayed));
    scene.fleet("fit").exits(0).says("as its build sized them");
    scene.fleet("lock --probe").exits(0).says("is up to date");
    scene.fleet("lock --check").exits(0);
    assert_eq!((scene.plan(), scene.server_pids("den")), (Vec::new(), pids));
    scene.assert_clients_undisturbed("den", PORT);

    scene.edit_fleet(&scene.server.to_string_lossy(), &real::llama_server_build("7880").to_string_lossy());
    scene.fleet("lock").exits(0);
    assert_eq!((figures(&scene, "").0.as_str(), locked_probe(&scene)), ("replay", Value::Null));
    scene.files.profile("chat", "runtime: b6441");
    scene.fleet("lock --probe").exits(0).says("chat was not probed: its build has no fitting pass");
}

#[test]
fn where_there_is_no_room_it_is_asked_inside_the_apply() {
    let scene = scene!(&["den"], "user");
    scene.edit_fleet("systemd: user", "systemd: user, ram: 900MiB");
    scene.files.profile("chat", "");
    scene.apply();
    scene.fleet("lock --probe").exits(0).says("chat is probed by the next apply that starts it").says("RAM is");
    assert_eq!(locked_probe(&scene)["answer"], Value::Null);

    scene.files.profile("chat", "ctx_size: 1024");
    let said = scene.apply().says("the lock now has what the build said of chat").stderr;
    assert!(said.find("its build has sized chat").unwrap() < said.find("chat is serving").unwrap(), "{said}");
    assert_eq!(figures(&scene, "").0, "probe");
    scene.fleet("lock --check").exits(0);
    scene.assert_clients_served("den", PORT);
}
