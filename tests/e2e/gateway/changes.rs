//! Changes and crashes that no client notices.

use std::fs;

use super::{FRONT, KEY};
use crate::scene::{PORT, Running, Scene, eventually, scene};

const FAILS: &str = "verify: {prompt: Say hello., expect: zzzzzz}";
const BESIDE: &str = "the old process serves until";

#[track_caller]
fn assert_unnoticed(scene: &Scene) {
    [PORT, FRONT].into_iter().for_each(|port| scene.assert_clients_undisturbed("den", port));
}

fn bring_clients(scene: &Scene) {
    scene.bring_crowd_to("den", &[PORT, FRONT], 2, 3);
    [PORT, FRONT].into_iter().for_each(|port| scene.assert_clients_served("den", port));
}

fn every_kind_of_change(systemd: &str) {
    let scene = scene!(&["den"], systemd);
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "");
    scene.apply();
    bring_clients(&scene);

    scene.files.profile("chat", "ctx_size: 768");
    scene.apply().says(BESIDE);
    scene.files.profile("chat", &format!("runtime: b7880\n{FAILS}"));
    scene.fleet("apply --yes").exits(1).says("rolled back");
    assert_eq!((scene.context("den"), scene.server_pids("den").len()), (Some(768), 1));
    scene.fleet("logs chat -n 9999").says("ready at");
    scene.fleet("rollback --yes").exits(0);
    scene.fleet("restart chat").exits(0);
    assert_unnoticed(&scene);

    scene.leave_room_for_one();
    scene.files.profile("chat", "ctx_size: 1280");
    scene.apply();
    scene.files.profile("chat", "ctx_size: 1k");
    assert!(!scene.apply().stdout.contains(BESIDE));
    scene.files.profile("chat", FAILS);
    scene.fleet("apply --yes").exits(1).says("rolled back");
    scene.files.profile("chat", "ctx_size: 1k");
    scene.fleet("restart chat").exits(0);
    assert_eq!((scene.context("den"), scene.server_pids("den").len()), (Some(1024), 1));
    assert_unnoticed(&scene);
    scene.fleet("plan --check").exits(0);
    scene.fleet("doctor").exits(0);

    if systemd != "none" {
        scene.bed.reboot("den");
        scene.assert_clients_served("den", FRONT);
    }
    scene.fleet("down --yes").exits(0);
    let left = scene
        .bed
        .sh("den", "pgrep -af 'bin/flee[t]'; find /etc/systemd /home/op /var/lib -name '*fleet*' -o -name '*gateway*'");
    assert_eq!(left.stdout, "");
}

#[test]
fn no_request_fails_under_user_units() {
    every_kind_of_change("user");
}

#[test]
fn no_request_fails_under_system_units() {
    every_kind_of_change("system");
}

#[test]
fn no_request_fails_without_systemd() {
    every_kind_of_change("none");
}

#[test]
fn the_official_clients_notice_no_change_undo_or_sweep_and_queued_requests_finish() {
    let scene = scene!(&["den"], "user");
    scene.send_clients_away("den");
    scene.leave_room_for_one();
    scene.set_usual_gateway("den", "keep_alive: 1s");
    scene.files.profile("chat", "");
    scene.apply();
    let stop = scene.files.path("stop");
    let mut clients = scene.official_clients(stop.to_str().unwrap());
    clients.wait_for("answered");

    scene.fleet("restart chat").exits(0).says("waiting for chat to finish");
    scene.files.profile("chat", FAILS);
    scene.fleet("apply --yes").exits(1);
    scene.files.profile("chat", "");
    scene.fleet("tune chat --vary ubatch_size=64 --prompt 16 --generate 2 --yes").exits(0);
    fs::write(stop, "").unwrap();
    let seen = clients.finish().exits(0).stdout;
    assert!(seen.lines().count() >= 12 && seen.lines().all(|line| line.ends_with(": answered")), "{seen}");
}

#[test]
fn past_hold_a_request_is_refused_in_its_own_apis_shape() {
    let scene = scene!(&["den"], "none");
    scene.set_usual_gateway("den", "hold: 2s");
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    scene.bed.sh("den", &format!("echo reading >/srv/fault-chat; kill -9 {}", scene.status("chat")["pid"])).exits(0);
    let refused = scene.official_clients("once").finish().stdout;
    assert_eq!(refused.matches("retry after 5: ").count(), 6, "{refused}");
    assert_eq!(refused.matches("overloaded_error").count(), 2, "{refused}");

    // A stream that has been kept alive has had its status, and gets the error as an event.
    scene.set_usual_gateway("den", "hold: 3s, keep_alive: 1s");
    scene.apply();
    let stream = scene.front("den", r#"/v1/chat/completions -d '{"stream": true}'"#);
    assert!(stream.status == 200 && stream.body.starts_with(": waiting\n\n: waiting\n\n"), "{}", stream.body);
    let refused = scene.official_clients("once").finish().stdout;
    assert_eq!(refused.matches("chat is still loading after 3s").count(), 6, "{refused}");

    scene.fleet("stop chat").exits(0);
    assert!(scene.front("den", "/completion -d {}").body.contains("held down until `fleet start chat`"));
}

#[test]
fn after_a_crash_a_request_that_had_no_answer_is_sent_again_once() {
    let scene = scene!(&["den"], "system");
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "").profile("echo", "runtime: stand-in\nport: 7002");
    scene.apply();
    let request = r#"{"prompt": "Once", "n_predict": 60, "ignore_eos": true}"#;
    let pid = scene.status("chat")["pid"].clone();
    let crash = format!("(sleep 0.5; kill -9 {pid}) & curl -s http://127.0.0.1:{PORT}/completion -d '{request}'");
    assert_eq!(scene.bed.sh("den", &crash).json()["tokens_predicted"], 60);

    let fatal = scene.front("den", "/upstream/echo/crash -d {}");
    assert_eq!(fatal.status, 502, "{}", fatal.body);
    assert_eq!(scene.status_when("echo", |row| row["state"] == "ready")["restarts"], 2);
}

fn the_gateway_itself(systemd: &str, state: &str) {
    let scene = scene!(&["den"], systemd);
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "parallel: 2\nctx_size: 2k");
    scene.apply();
    bring_clients(&scene);
    let (relay, server) = (scene.gateway_status()["pid"].clone(), scene.server_pids("den"));
    let request = r#"{"prompt": "Once", "n_predict": 150, "ignore_eos": true, "stream": true}"#;
    let mut stream = Running::start(
        &mut scene.bed.shell("den", &format!("curl -sN http://127.0.0.1:{PORT}/completion -d '{request}'")),
    );
    stream.wait_for("data:");

    // As if an earlier release had been deployed, so that the next command uploads this one.
    scene.bed.sh("den", &format!("echo 0.0.1 >{state}/bin/fleet.id")).exits(0);
    scene.set_usual_gateway("den", "hold: 5m");
    scene.files.profile("chat", "parallel: 2\nctx_size: 2k\nbind: 0.0.0.0\napi_key_file: {local: keys}");
    scene.apply().says("it runs an earlier copy of fleet").says("hold: 10m -> 5m");
    assert_ne!(scene.gateway_status()["pid"], relay);
    stream.finish().exits(0).says(r#""tokens_predicted":150"#);
    eventually(|| (scene.bed.sh("den", &format!("test -e /proc/{relay}")).status != 0).then_some(()));
    assert_unnoticed(&scene);
    assert_eq!(scene.server_pids("den"), server);

    for process in ["rela[y]", "gatewa[y]"] {
        let before = scene.gateway_status()["pid"].clone();
        scene.bed.sh("den", &format!("pkill -9 -f 'bin/fleet {process}'")).exits(0);
        assert_eq!(scene.front("den", "/v1/models").status, 200);
        eventually(|| Some(scene.gateway_status()).filter(|now| now["state"] == "ready" && now["pid"] != before));
        let seen = scene.clients_saw("den", FRONT);
        assert!(!seen.contains(&"refused".into()), "{process}: {seen:?}");
        scene.assert_clients_served("den", FRONT);
    }
    scene.fleet("logs --gateway").says("starting another");
    scene.fleet("plan --check").exits(0);
}

#[test]
fn it_is_upgraded_and_crashes_with_its_ports_open_under_systemd() {
    the_gateway_itself("system", "/var/lib/llama-fleet/test");
}

#[test]
fn it_is_upgraded_and_crashes_with_its_ports_open_without_systemd() {
    the_gateway_itself("none", "/home/op/.local/state/llama-fleet/test");
}

#[test]
fn adding_and_removing_it_are_changes_like_any_other() {
    let scene = scene!(&["den"], "user");
    let holder = || scene.bed.sh("den", &format!("ss -Hltnp sport {PORT}")).stdout;
    let (profile, fails) = ("runtime: b7880", format!("runtime: b7880\n{FAILS}"));
    scene.files.profile("chat", profile);
    scene.apply();
    for (gateway, before, after) in [("{}", "llama-server", "fleet"), ("", "fleet", "llama-server")] {
        scene.assert_clients_served("den", PORT);
        scene.set_gateway("den", gateway);
        scene.files.profile("chat", &fails);
        scene.fleet("apply --yes").exits(1).says("the gateway").says("failed and was rolled back");
        assert!(holder().contains(before) && scene.gateway_status().is_null() == (before != "fleet"), "{}", holder());
        scene.assert_clients_served("den", PORT);
        scene.files.profile("chat", profile);
        assert!(!scene.apply().stderr.contains("closed connections"));
        assert!(holder().contains(after) && !holder().contains(before), "{}", holder());
        scene.fleet("plan --check").exits(0);
    }
    scene.fleet("rollback --yes").exits(0).says("the gateway");
    scene.assert_clients_served("den", PORT);

    // Its own address takes the port that the server had, and then a profile stays outside.
    scene.set_gateway("den", &format!("{{port: {PORT}}}"));
    scene
        .files
        .profile("chat", "runtime: b7880\nport: null")
        .profile("apart", "runtime: stand-in\nport: 7002\ndirect: true");
    scene.apply();
    scene.assert_clients_undisturbed("den", PORT);
    assert_eq!(scene.get("den", PORT, "/v1/models").unwrap()["data"].as_array().unwrap().len(), 1);
    assert_eq!(scene.status("chat")["url"], format!("http://127.0.0.1:{PORT}"));
    scene.assert_clients_served("den", 7002);
}

#[test]
fn a_change_that_is_cut_short_and_damaged_files_leave_no_gate_closed() {
    let scene = scene!(&["den"], "none");
    let state = "/home/op/.local/state/llama-fleet/test";
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "runtime: stand-in").profile("later", "runtime: stand-in\nport: 7002");
    scene.apply();
    bring_clients(&scene);
    scene
        .files
        .profile("chat", "runtime: stand-in\nctx_size: 768")
        .profile("later", "runtime: stand-in\nport: 7002\nctx_size: 768");
    scene.bed.sh("den", "echo slow-answer >/srv/fault-later").exits(0);
    scene.begin("apply --yes").wait_for("verifying later");
    scene.bed.sh("den", "pkill -9 -f '^fleet worker' && rm /srv/fault-later").exits(0);
    scene.apply();
    assert_eq!(scene.bed.sh("den", "pgrep -fc 'bin/fleet supervis[e]'").stdout, "2\n");

    for damage in [format!(": >{state}/fleet-data/gateway.json"), format!("mv {state}/fleet-data/gateway /var/tmp")] {
        scene.bed.sh("den", &damage).exits(0);
        scene.fleet("doctor").exits(1);
        scene.apply();
        scene.fleet("doctor").exits(0);
    }
    assert_unnoticed(&scene);
    scene.bed.sh("den", &format!("mv {state} /var/tmp/gone.$RANDOM")).exits(0);
    scene.apply();
    scene.assert_clients_served("den", FRONT);
    scene.bed.sh("den", &format!("mv {state} /var/tmp/gone.$RANDOM")).exits(0);
    scene.fleet("down --yes").exits(0);
    assert_eq!(scene.bed.sh("den", "pgrep -af 'bin/flee[t]'").stdout, "");
}

#[test]
fn fleet_run_has_a_gateway_too() {
    let scene = scene!(&["den"], "none");
    scene.make_local("none");
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "");
    scene
        .bed
        .sh(
            "den",
            &format!(
                "systemd-run --unit container --property KillMode=process --setenv HOME=/root {}",
                scene.local_fleet("run")
            ),
        )
        .exits(0);
    bring_clients(&scene);
    assert_eq!(scene.http("den", &format!("-H 'X-Api-Key: not-{KEY}' http://127.0.0.1:{FRONT}/v1/models")).status, 401);
    scene.bed.sh("den", &scene.local_fleet("restart chat")).exits(0);
    assert_unnoticed(&scene);
    scene.bed.sh("den", "systemctl stop container").exits(0);
    assert_eq!(scene.bed.sh("den", "pgrep -af 'bin/flee[t]|llama-serve[r]'").stdout, "");
}
