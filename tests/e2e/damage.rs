//! Damaged files can be mended, and a host that hangs blocks no other.

use crate::scene::{PORT, Scene, eventually, scene};

const STATE: &str = "/home/op/.local/state/llama-fleet/test";

/// Two generations, a shipped file, a held server and a stopped one. Returns the pid of the server that runs.
fn deploy(scene: &Scene) -> serde_json::Value {
    scene.files.write("fleet/chat.jinja", "{{ messages }}");
    scene.files.profile("chat", "runtime: stand-in\nchat_template_file: chat.jinja");
    scene.apply();
    scene.files.profile("held", "runtime: stand-in\nport: 7002");
    scene.files.profile("spare", "runtime: stand-in\nport: 7003\nstate: stopped");
    scene.apply();
    scene.fleet("stop held").exits(0);
    scene.assert_clients_served("den", PORT);
    scene.status("chat")["pid"].clone()
}

/// But for those that are only there for a moment: a file that is being written, and an event on its way.
fn files(scene: &Scene) -> Vec<String> {
    let list = format!("find {STATE} -type f ! -name '.tmp*' ! -name 'event-*' | sort");
    let found = scene.bed.sh("den", &format!("install --owner op /dev/null {STATE}/fleet-data/pending.json; {list}"));
    found.stdout.lines().map(str::to_owned).collect()
}

/// A new file takes its place, since a running binary cannot be written to.
fn damage(scene: &Scene, file: &str, content: &str) {
    let script =
        format!("printf '{content}' >{file}.new && {{ chmod --reference {file} {file}.new; mv {file}.new {file}; }}");
    scene.bed.ssh("den", &script).exits(0);
}

#[track_caller]
fn assert_as_deployed(scene: &Scene, file: &str) {
    let status = eventually(|| Some(scene.fleet("status --format json")).filter(|status| status.status == 0)).json();
    let states: Vec<_> =
        status["instances"].as_array().unwrap().iter().map(|row| row["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["ready", "stopped", "stopped"], "{file}");
}

fn each_file_in_turn(systemd: &str) {
    let scene = scene!(&["den"], systemd);
    let pid = deploy(&scene);
    let files = files(&scene);
    assert!(files.len() >= 14, "{files:?}");
    for (index, file) in files.iter().enumerate() {
        // Each apply that mends makes a generation, and it is the one in force that matters most.
        let newest = format!("ls -v {STATE}/fleet-data/generations/* | tail -1");
        let file =
            &if file.ends_with("/2.json") { scene.bed.sh("den", &newest).stdout.trim().into() } else { file.clone() };
        damage(&scene, file, if index % 2 == 0 || file.contains("/bin/") { "" } else { r#"{"cut": "# });
        assert_as_deployed(&scene, file);
        let mend_themselves = ["facts.json", "/lock", "status.json", ".log", "/bin/", "/record/"];
        if !mend_themselves.iter().any(|name| file.contains(name)) {
            scene.fleet("doctor").exits(1).says(&format!("{file} is damaged"));
        }
        scene.apply();
        let status = scene.fleet("status --format json").exits(0).json();
        assert_eq!(
            (&status["instances"][0]["pid"], &status["hosts"][0]["notes"]),
            (&pid, &serde_json::json!([])),
            "{file}"
        );
    }
    scene.assert_clients_undisturbed("den", PORT);
    scene.fleet("history").exits(0);
    scene.fleet("doctor").exits(0);
}

#[test]
fn apply_mends_any_one_file_under_systemd_and_restarts_nothing() {
    each_file_in_turn("user");
}

#[test]
fn apply_mends_any_one_file_without_systemd_and_restarts_nothing() {
    each_file_in_turn("none");
}

#[test]
fn the_servers_boot_with_any_one_file_empty() {
    let scene = scene!(&["den"], "user");
    deploy(&scene);
    let units = ["/home/op/.config/systemd/user/fleet-chat.service".to_owned()];
    for file in files(&scene).iter().filter(|file| !file.ends_with("bin/fleet")).chain(&units) {
        scene.bed.ssh("den", &format!("cp -p {file} whole; : >{file}")).exits(0);
        scene.bed.cut_power("den");
        eventually(|| scene.get("den", PORT, "/health"));
        assert_as_deployed(&scene, file);
        scene.bed.ssh("den", &format!("cp whole {file}")).exits(0);
    }

    // With both records gone, the units' own marks are enough.
    scene.bed.ssh("den", &format!("cd {STATE}/fleet-data; truncate --size 0 spare-record.json generations/*")).exits(0);
    scene.bed.cut_power("den");
    scene.assert_clients_served("den", PORT);
    eventually(|| (scene.fleet("apply --yes").status == 0).then_some(()));
    assert_as_deployed(&scene, "both records");
}

#[test]
fn emptied_units_are_written_again() {
    let scene = scene!(&["den"], "user");
    deploy(&scene);
    scene
        .bed
        .ssh("den", "truncate --size 0 .config/systemd/user/*fleet*.service; systemctl --user daemon-reload")
        .exits(0);
    scene.fleet("doctor").exits(1).says("fleet-chat.service was edited, emptied or deleted");
    scene.apply();
    scene.fleet("plan --check").exits(0);
    assert_as_deployed(&scene, "the units");
}

#[test]
fn with_the_state_folder_deleted_apply_keeps_the_servers_and_down_finds_them() {
    for (systemd, state) in [("user", STATE), ("none", STATE), ("system", "/var/lib/llama-fleet/test")] {
        let scene = scene!(&["den"], systemd);
        scene.files.profile("chat", "").profile("gone", "runtime: stand-in\nport: 7002");
        scene.apply();
        let before = scene.server_pids("den");
        scene.assert_clients_served("den", PORT);

        scene.bed.sh("den", &format!("mv {state} /var/tmp/gone.$RANDOM")).exits(0);
        scene.status_when("chat", |row| row["state"] == "ready");
        scene.status_when("gone", |row| row["state"] == "ready");
        scene.files.remove("fleet/profiles/gone.yaml");
        assert_eq!(scene.plan(), ["remove gone", "update chat"], "{systemd}");
        scene.apply();
        scene.fleet("plan --check").exits(0);
        scene.assert_clients_undisturbed("den", PORT);
        assert_eq!((scene.server_pids("den"), scene.get("den", 7002, "/health")), (before, None));

        scene.bed.sh("den", &format!("mv {state} /var/tmp/gone.$RANDOM")).exits(0);
        scene.fleet("down --yes").exits(0).says("Removed 1 server");
        let left = scene
            .bed
            .sh("den", "pgrep -af 'supervis[e]|llama-serve[r]'; find /etc/systemd /home/op /var/lib -name '*fleet*'");
        assert_eq!(left.stdout, "", "{systemd}");
    }
}

#[test]
fn a_host_whose_systemctl_hangs_blocks_no_other() {
    let scene = scene!(&["den", "box"], "user");
    scene.files.profile("on-den", "host: den\nruntime: stand-in").profile("on-box", "host: box\nruntime: stand-in");
    let hang = "printf '#!/bin/sh\\nexec sleep 9999\\n' >/opt/hang; chmod +x /opt/hang; mount --bind /opt/hang /usr/bin/systemctl";
    scene.bed.sh("box", hang).exits(0);
    scene.fleet("apply --yes --keep-going").exits(2).says("box: `systemctl show` gave no answer in 30 s");
    scene.assert_clients_served("den", PORT);
}

#[test]
fn nothing_depends_on_tmp_or_on_a_lock_that_another_account_can_hold() {
    let scene = scene!(&["den"], "user");
    let hold = "systemd-run --uid nobody flock /tmp/llama-fleet.lock sleep 9999";
    scene
        .bed
        .sh(
            "den",
            &format!("{hold}; until [ -e /tmp/llama-fleet.lock ]; do sleep 0.1; done; mount --bind -o ro /tmp /tmp"),
        )
        .exits(0);
    scene.files.profile("chat", "");
    scene.apply();
    assert_eq!(scene.bed.sh("den", "stat -c %a /run/user/2000/llama-fleet.lock").stdout, "600\n");
}
