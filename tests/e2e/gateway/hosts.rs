//! One gateway for several hosts.

use std::collections::BTreeSet;

use serde_json::json;

use super::FRONT;
use crate::scene::{eventually, scene};
use crate::support::run::run;

#[test]
fn conversations_are_spread_and_stay_and_a_model_of_another_host_is_served_over_tls() {
    let scene = scene!(&["den", "box"], "user");
    let certify = "openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=fleet -addext subjectAltName=DNS:fleet";
    run(std::process::Command::new("sh").args(["-c", certify]).current_dir(scene.files.path("fleet"))).exits(0);
    scene.set_two_replicas("stand-in", "ssl_cert_file: {local: cert.pem}, ssl_key_file: {local: key.pem}");
    ["den", "box"].into_iter().for_each(|host| scene.send_clients_away(host));
    scene.files.profile("far", "host: box\nport: null\nruntime: stand-in");
    scene.apply();
    let ask = |request: &str| {
        scene.http("den", &format!("-k -H 'X-Api-Key: {}' https://127.0.0.1:{FRONT}{request}", super::KEY))
    };
    eventually(|| {
        Some(ask("/v1/models").json())
            .filter(|models| models["data"][0]["slots"] == 2 && models["data"][1]["id"] == "far")
    });
    assert_eq!(ask("/echo?model=far").json()["host"], "box");

    let host_of = |opening: &str, turns: usize| {
        let messages =
            Vec::from_iter((0..turns).map(|turn| json!({"role": "user", "content": format!("{opening} {turn}")})));
        ask(&format!("/echo -d '{}'", json!({"model": "chat", "messages": messages}))).json()["host"].to_string()
    };
    let homes = ["a", "b", "c", "d"].map(|opening| host_of(opening, 1));
    assert_eq!(BTreeSet::from(homes.clone()).len(), 2);
    for turns in 2..5 {
        assert_eq!(
            ["d", "b", "c", "a"].map(|opening| host_of(opening, turns)),
            [3, 1, 2, 0].map(|index| homes[index].clone())
        );
    }
    assert_eq!(ask("/echo?model=far -H 'X-Fleet-Hop: 1'").status, 503);
    scene.fleet("status").exits(0).says("den gateway ready at https://10.213.0.2:9000, also for box");
}

#[test]
fn a_replica_that_is_changing_or_cut_off_is_passed_over() {
    let scene = scene!(&["den", "box"], "user");
    scene.set_two_replicas("real", "");
    scene.send_clients_away("box");
    scene.apply();
    scene.bring_crowd_to("den", &[FRONT], 4, 4);
    scene.assert_clients_served("den", FRONT);
    let served_by_box = || scene.fleet("logs on-box -n 99999").stdout.matches("total time").count();
    eventually(|| (served_by_box() > 4).then_some(()));

    scene.fleet("stop on-box").exits(0);
    scene.fleet("start on-box").exits(0);
    scene.fleet("restart on-den on-box").exits(0);
    scene.assert_clients_undisturbed("den", FRONT);

    scene.set_link("box", "down");
    eventually(|| scene.fleet("status --host den").stdout.contains("it passes over box").then_some(()));
    // Every client is served again, and only a stream that box had begun can have been cut.
    let mut seen = Vec::new();
    eventually(|| {
        seen.extend(scene.clients_saw("den", FRONT));
        (scene.front("den", "/metrics").body.contains("requests_in_flight{model=\"chat\"} 4") && seen.len() > 40)
            .then_some(())
    });
    seen.retain(|outcome| outcome != "answered");
    assert!(seen.is_empty() || seen == ["cut"], "{seen:?}");
    scene.set_link("box", "up");
    let before = eventually(|| Some(served_by_box()).filter(|count| *count > 0));
    eventually(|| (served_by_box() > before + 2).then_some(()));
}
