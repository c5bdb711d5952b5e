//! The link to a host that is noisy, slow or silent.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::scene::{PORT, Scene, eventually, scene};

const AGENT: &str = "/home/op/.local/state/llama-fleet/test/bin/fleet";

fn write_program(scene: &Scene, host: &str, path: &str, text: &str) {
    let path = scene.bed.path(host, path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// The host takes an upload through `head`. This one takes it in so many parts, a second apart, and then hangs.
fn throttle_upload(scene: &Scene, host: &str, parts: u32, parts_taken: u32) {
    let head = format!(
        "#!/bin/sh\npart=$(($2 / {parts} + 1)) left=$2\nfor _ in $(seq {parts_taken}); do\n  \
         [ $left -lt $part ] && part=$left; /usr/bin/head -c $part; left=$((left - part)); sleep 1\ndone\n\
         [ $left = 0 ] || sleep 600\n"
    );
    write_program(scene, host, "/opt/slow/head", &head);
    write_program(scene, host, "/home/op/.bashrc", "PATH=/opt/slow:$PATH\n");
}

#[test]
fn a_job_that_the_login_script_leaves_running_may_print_anything_at_any_moment() {
    let scene = scene!(&["den"], "user");
    let noise = "import os, time\nwhile True:\n    for text in (b'half a line', b'\\xff{\"error\":\"no\"}\\n', b'x' * 9000):\n        \
                 os.write(1, text); os.write(2, text[:20])\n    time.sleep(0.002)\n";
    write_program(&scene, "den", "/opt/noise.py", noise);
    write_program(&scene, "den", "/home/op/.bashrc", "printf welcome\npython3 /opt/noise.py &\n");
    scene.files.profile("chat", "ctx_size: 512");
    scene.fleet("lock").exits(0);
    scene.apply().says("chat is serving");
    scene.assert_clients_served("den", PORT);
    for command in ["lock --check", "plan --check", "status", "history", "logs chat"] {
        scene.fleet(command).exits(0);
    }
    scene.assert_clients_undisturbed("den", PORT);
}

#[test]
fn a_slow_upload_shows_its_progress_and_a_stuck_one_ends() {
    let scene = scene!(&["slow", "stuck"], "user");
    throttle_upload(&scene, "slow", 40, 40);
    throttle_upload(&scene, "stuck", 40, 2);
    scene.files.profile("one", "host: slow").profile("two", "host: stuck");
    let applied = scene.fleet("apply --yes --keep-going").exits(2);
    applied.says("slow  uploading fleet, 50% of").says("stuck: the upload of fleet did not advance for 30 s");
    scene.assert_clients_served("slow", PORT);
}

#[test]
fn an_agent_that_says_nothing_holds_up_no_other_host() {
    let scene = scene!(&["good", "mute", "stalled"], "user");
    scene.files.profile("one", "host: good").profile("two", "host: mute").profile("three", "host: stalled");
    scene.fleet("lock").exits(0);
    let greeting = r#"echo '{"fleet_protocol":1,"version":"0.1.0","has_frames":true}'"#;
    for (host, first) in [("mute", ":"), ("stalled", greeting)] {
        let agent = format!("#!/bin/sh\n[ $1 = agent ] || exec echo fleet\n{first}\nexec sleep 600\n");
        fs::remove_file(scene.bed.path(host, AGENT)).unwrap();
        write_program(&scene, host, AGENT, &agent);
    }
    let applied = scene.fleet("apply --yes --keep-going").exits(2);
    applied.says("mute: its agent did not start within 30 s").says("stalled: its agent said nothing for 30 s");
    scene.assert_clients_served("good", PORT);
}

#[test]
fn a_quiet_change_is_waited_for_and_one_whose_worker_has_stopped_is_not() {
    let scene = scene!(&["a", "b"], "user");
    scene.files.profile("one", "host: a\nruntime: stand-in").profile("two", "host: b");
    scene.bed.sh("a", "echo reading >/srv/fault-one").exits(0);
    let mut apply = scene.begin("apply --yes --keep-going");
    apply.wait_for("loading one");
    std::thread::sleep(std::time::Duration::from_secs(35));
    let worker = scene.bed.sh("a", "pgrep --full '^fleet worker'").exits(0).stdout;
    assert_eq!(scene.context("b"), None);

    scene.bed.sh("a", &format!("kill -STOP {worker}")).exits(0);
    apply.finish().exits(2).says("a was lost").says("its agent said nothing for 30 s").says("b is at generation 1");
    scene.assert_clients_served("b", PORT);
    scene.bed.sh("a", &format!("rm /srv/fault-one; kill -CONT {worker}")).exits(0);
    eventually(|| (scene.fleet("plan --check").status == 0).then_some(()));
}
