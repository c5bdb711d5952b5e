//! `verify.max_slowdown`. The stand-in's prefill speed is its ubatch size, since no test may depend on real timing.

use crate::front::FRONT;
use crate::scene::scene;

#[test]
fn a_change_that_is_too_slow_is_undone_and_a_rollback_is_not_held_to_it() {
    let scene = scene!(&["den"], "user");
    let apply = |ubatch: u32| {
        scene
            .files
            .profile("chat", &format!("runtime: stand-in\nubatch_size: {ubatch}\nverify: {{max_slowdown: 10%}}"));
        scene.fleet("apply --yes")
    };
    apply(200).exits(0);
    apply(190).exits(0);
    apply(95).exits(1).says("its prefill is 50% slower, at 95.0 tokens a second from 190").says("rolled back");
    apply(400).exits(0);
    scene.fleet("rollback --yes").exits(0);
    apply(400).exits(0);
    // A server that is down is judged by what it did when it was verified.
    scene.bed.ssh("den", "systemctl --user stop fleet-chat").exits(0);
    apply(200).exits(1).says("50% slower");
}

#[test]
fn a_real_server_is_timed_behind_a_gateway_and_no_client_fails() {
    let scene = scene!(&["den"], "system");
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "ctx_size: 256");
    scene.apply();
    scene.bring_crowd_to("den", &[FRONT], 2, 2);
    scene.assert_clients_served("den", FRONT);
    scene.files.profile("chat", "ctx_size: 256\nbatch_size: 1024\nverify: {max_slowdown: 99%}");
    let applied = scene.apply().says("the old chat to be timed");
    assert!(!applied.stderr.contains("not compared"), "{applied:?}");
    scene.assert_clients_undisturbed("den", FRONT);
}
