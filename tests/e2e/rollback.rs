//! Which generation each host returns to.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::scene::{PORT, Scene, scene};

fn apply_context(scene: &Scene, hosts: &[&str], context: u64) -> String {
    for host in hosts {
        scene.files.profile(&format!("on-{host}"), &format!("host: {host}\nruntime: stand-in\nctx_size: {context}"));
    }
    scene.fleet("apply --yes --format json").exits(0).json()["run"].as_str().unwrap().into()
}

fn generation_file(scene: &Scene, host: &str, number: u64) -> PathBuf {
    scene.bed.path(host, &format!("/home/op/.local/state/llama-fleet/test/fleet-data/generations/{number}.json"))
}

fn contexts(scene: &Scene) -> [u64; 2] {
    ["a", "b"].map(|host| scene.context(host).unwrap())
}

#[test]
fn a_run_from_a_clock_that_was_behind_is_still_the_latest() {
    const BEHIND: &str = "20010101-000000-000";
    let scene = scene!(&["a", "b"], "user");
    apply_context(&scene, &["a", "b"], 512);
    apply_context(&scene, &["a", "b"], 768);
    apply_context(&scene, &["a"], 1024);
    let file = generation_file(&scene, "a", 3);
    let mut generation: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    (generation["run"]["id"], generation["run"]["time"]) = (json!(BEHIND), json!(978_307_200));
    fs::write(file, generation.to_string()).unwrap();
    scene.assert_clients_served("b", PORT);

    assert_eq!(scene.fleet("history --format json").json()["generations"][0]["run"], BEHIND);
    assert!(!scene.fleet("rollback --yes").exits(0).stdout.contains("this undoes"));
    assert_eq!(contexts(&scene), [768, 768]);
    scene.fleet("rollback --yes").exits(0).says("this undoes `fleet rollback`");
    assert_eq!(contexts(&scene), [1024, 768]);
    scene.assert_clients_undisturbed("b", PORT);

    apply_context(&scene, &["a", "b"], 256);
    scene.fleet(&format!("rollback --yes --to {BEHIND}")).exits(0);
    assert_eq!(contexts(&scene), [1024, 768]);
}

#[test]
fn a_host_that_cannot_return_to_a_run_is_named() {
    let scene = scene!(&["a", "b"], "user");
    let alone = apply_context(&scene, &["a"], 256);
    let first = apply_context(&scene, &["a", "b"], 512);
    apply_context(&scene, &["a", "b"], 768);
    scene.fleet(&format!("rollback --to {alone}")).says("b had no servers yet after that run");

    // As a thirty-first generation would.
    fs::remove_file(generation_file(&scene, "b", 1)).unwrap();
    scene.fleet(&format!("rollback --yes --to {first}")).exits(1).says("its history starts at generation 2");
    assert_eq!(contexts(&scene), [768, 768]);
    scene.fleet(&format!("rollback --yes --to {first} --keep-going")).exits(1).says("a is at generation 4");
    assert_eq!(contexts(&scene), [512, 768]);
}
