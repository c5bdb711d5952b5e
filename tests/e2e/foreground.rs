//! `fleet run` as the first process of a container.

use crate::scene::{Running, Scene, eventually, scene};

/// Runs the command as process 1 of a pid namespace of its own.
fn as_first_process(scene: &Scene, command: &str) -> Running {
    Running::start(&mut scene.bed.shell("den", &format!("exec unshare --fork --pid --mount-proc {command}")))
}

fn signal_it(scene: &Scene, signal: &str) {
    scene.bed.sh("den", &format!("pkill --signal {signal} --parent $(pgrep --exact unshare)")).exits(0);
}

#[test]
fn it_loads_in_order_prefixes_logs_reaps_and_stops_on_a_signal() {
    let scene = scene!(&["den"], "user");
    scene.make_local("user");
    scene.files.profile("chat", "").profile("next", "runtime: stand-in\nport: 7002");
    let mut run = as_first_process(&scene, &scene.local_fleet("run"));
    run.wait_for("next | fleet: ready at");
    scene.assert_answers("den");

    // Its server is left an orphan, for process 1 to reap.
    scene.bed.sh("den", &format!("kill -9 $(ps -o ppid= {})", scene.server_pids("den")[0])).exits(0);
    run.wait_for("chat | fleet: ready at");
    eventually(|| (!scene.bed.sh("den", "ps -eo stat=").stdout.contains('Z')).then_some(()));

    signal_it(&scene, "TERM");
    let output = run.finish().exits(0).stdout;
    assert!(output.find("chat | fleet: ready at") < output.find("next | fleet: started"), "{output}");
    assert!(output.contains("cleaning up before exit") && scene.server_pids("den").is_empty());
}

#[test]
fn it_brings_back_what_was_deployed_with_no_checkout_and_exits_when_all_has_failed() {
    let scene = scene!(&["den"], "none");
    scene.edit_fleet("op@den", "root@den");
    scene.files.profile("chat", "runtime: stand-in\nservice: {restart_limit: 0}");
    scene.apply();
    scene.bed.reboot("den");
    let mut run = as_first_process(&scene, "/root/.local/state/llama-fleet/test/bin/fleet run --deployed");
    run.wait_for("chat | fleet: ready at");
    assert_eq!(scene.context("den"), Some(512));
    scene.bed.sh("den", "pkill --signal KILL --full '^/usr/bin/python3 .*stand-in'").exits(0);
    run.finish().exits(1).says("every server has failed");
}
