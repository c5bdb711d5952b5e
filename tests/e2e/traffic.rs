//! What only shows with clients about: closed connections, crowds, and queues.

use std::thread::sleep;
use std::time::Duration;

use crate::scene::{PORT, Scene, eventually, scene};

const CLOSED_CONNECTIONS: &str = "closed connections hold";

/// Waits until a client's closed connection holds the port, as one does for a minute.
fn leave_closed_connections(scene: &Scene) {
    scene.assert_clients_served("den", PORT);
    eventually(|| {
        (!scene.bed.sh("den", &format!("ss -Htn state time-wait sport {PORT}")).stdout.is_empty()).then_some(())
    });
}

#[test]
fn a_newer_build_follows_an_older_one_on_its_port_at_once_and_so_does_the_undo() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "runtime: b7880");
    scene.apply();
    leave_closed_connections(&scene);

    scene.files.profile("chat", "verify: {prompt: Say hello., expect: zzzzzz}");
    let failed = scene.fleet("apply --yes").exits(1).says("does not hold").says("failed and was rolled back");
    leave_closed_connections(&scene);
    scene.files.profile("chat", "");
    let applied = scene.apply();
    scene.assert_clients_served("den", PORT);
    assert!(!(failed.stderr + &applied.stderr).contains(CLOSED_CONNECTIONS));
}

#[test]
fn an_older_build_follows_a_newer_one_at_once_in_a_system_unit_and_otherwise_when_it_can() {
    for (systemd, waits) in [("system", false), ("none", true)] {
        let scene = scene!(&["den"], systemd);
        scene.files.profile("chat", "");
        scene.apply();
        leave_closed_connections(&scene);
        scene.files.profile("chat", "runtime: b7880");
        assert_eq!(scene.apply().stderr.contains(CLOSED_CONNECTIONS), waits, "{systemd}");
        scene.assert_clients_served("den", PORT);
        assert_eq!(scene.status("chat")["restarts"], 0);
    }
}

#[test]
fn a_server_with_more_streams_than_threads_is_left_to_work_and_is_replaced_if_it_freezes() {
    let scene = scene!(&["den"], "user");
    scene
        .files
        .profile("chat", "runtime: b7880\nctx_size: 4k\nbatch_size: 32\nubatch_size: 32\nservice: {stall_timeout: 6s}");
    scene.apply();
    let before = scene.status("chat");
    scene.bring_crowd("den", 12, 4000);
    sleep(Duration::from_secs(25));
    assert_eq!(scene.curl("den", &format!("--max-time 1 http://127.0.0.1:{PORT}/slots")), None);
    let crowded = scene.status("chat");
    assert_eq!((&crowded["state"], &crowded["pid"]), (&before["state"], &before["pid"]));

    scene.bed.sh("den", &format!("kill -STOP {}", before["pid"])).exits(0);
    scene.status_when("chat", |row| row["restarts"] == 1 && row["state"] == "ready");
}

#[test]
fn verification_goes_before_a_queue_of_clients_where_the_build_lets_it() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "");
    scene.apply();
    // Each takes some seconds, so the whole queue takes longer than the timeout.
    scene.bring_crowd("den", 16, 80);
    scene.files.profile("chat", "verify: {prompt: What is the capital of France?, expect: Paris}");
    assert!(!scene.apply().stderr.contains("too busy"));
}

#[test]
fn verification_that_cannot_get_past_clients_is_bounded_and_says_what_it_left() {
    let scene = scene!(&["den"], "user");
    let profile =
        |verify: &str| format!("runtime: b6441\nctx_size: 4k\nservice: {{drain_timeout: 1s}}\nverify: {{{verify}}}");
    scene.files.profile("chat", &profile("timeout: 1h"));
    scene.apply();
    let before = scene.server_pids("den");
    scene.bring_crowd("den", 16, 4000);
    scene.files.profile("chat", &profile("timeout: 3s, prompt: Say hello., expect: hello"));
    scene.fleet("apply --yes").exits(1).says("its clients kept it from answering").says("rolled back");
    scene.files.profile("chat", &profile("timeout: 3s"));
    scene.apply().says("too busy for 3 s to check: its answer");
    assert_eq!(scene.server_pids("den"), before);
}

#[test]
fn a_restart_makes_the_checks_of_an_apply_before_it_stops_anything() {
    let scene = scene!(&["den"], "user");
    let (server, model) = (scene.server.display(), scene.model.display());
    let wrapper =
        format!("printf '#!/bin/sh\\nexec {server} \"$@\"\\n' >server; chmod +x server; ln -s {model} model.gguf");
    scene.bed.ssh("den", &wrapper).exits(0);
    scene.edit_fleet("runtimes:\n", "runtimes:\n  mine: {bin: ~/server, backend: cpu}\n");
    scene.files.profile("chat", "runtime: mine\nmodel: ~/model.gguf");
    scene.apply();
    scene.assert_clients_served("den", PORT);

    scene.bed.ssh("den", "mv model.gguf elsewhere").exits(0);
    scene.fleet("restart chat --no-undo").exits(1).says("nothing was changed").says("cannot read ~/model.gguf");
    scene.bed.ssh("den", "mv elsewhere model.gguf; cp model.gguf new; mv new model.gguf").exits(0);
    scene.fleet("restart chat").exits(1).says("~/model.gguf changed").says("--no-undo");
    scene.assert_clients_undisturbed("den", PORT);
    scene.fleet("restart chat --no-undo").exits(0);
    scene.fleet("restart chat").exits(0);

    scene.fleet("stop chat").exits(0);
    scene.bed.ssh("den", "rm model.gguf").exits(0);
    scene.fleet("start chat").exits(1).says("cannot read ~/model.gguf");
    assert_eq!(scene.status("chat")["held"], true);
}
