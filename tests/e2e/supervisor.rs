//! The supervisor, with the real server wherever that can be made to misbehave, and otherwise the stand-in.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::scene::{PORT, Running, Scene, eventually, scene};

fn signal(scene: &Scene, signal: &str, pid: &Value) {
    scene.bed.sh("den", &format!("kill -{signal} {pid}")).exits(0);
}

fn set_fault(scene: &Scene, faults: &str) {
    scene.bed.sh("den", &format!("echo {faults} >/srv/fault-chat")).exits(0);
}

/// The status of `chat` once the process that it had has been replaced by one that serves.
#[track_caller]
fn replaced(scene: &Scene, before: &Value) -> Value {
    scene.status_when("chat", |row| row["state"] == "ready" && row["pid"] != before["pid"])
}

fn cause(status: &Value) -> &str {
    status["last_cause"].as_str().unwrap()
}

/// A stream that has begun, and has 40 tokens to go.
fn begin_stream(scene: &Scene) -> Running {
    let request = r#"{"prompt": "Once", "n_predict": 40, "ignore_eos": true, "stream": true, "temperature": 0}"#;
    let mut stream = Running::start(
        &mut scene.bed.shell("den", &format!("curl -sN http://127.0.0.1:{PORT}/completion -d '{request}'")),
    );
    stream.wait_for("data:");
    stream
}

fn drains_and_replaces_a_frozen_server(runtime: &str, systemd: &str) {
    let scene = scene!(&["den"], systemd);
    scene.files.profile("chat", &format!("runtime: {runtime}\nservice: {{stall_timeout: 6s}}"));
    scene.apply();
    let stream = begin_stream(&scene);
    scene.fleet("restart chat").exits(0);
    stream.finish().exits(0).says(r#""tokens_predicted":40"#).says(r#""stop":true"#);

    let before = scene.status("chat");
    signal(&scene, "STOP", &before["pid"]);
    assert!(cause(&replaced(&scene, &before)).starts_with("stalled"));
    assert_eq!(scene.server_pids("den").len(), 1);
    scene.assert_answers("den");
    assert!(!scene.fleet("logs chat").stdout.contains("GET /slots"));
}

#[test]
fn drains_and_replaces_a_frozen_server_under_systemd() {
    drains_and_replaces_a_frozen_server("real", "user");
}

#[test]
fn drains_and_replaces_a_frozen_old_build_without_systemd() {
    drains_and_replaces_a_frozen_server("b6441", "none");
}

#[test]
fn a_model_that_is_truncated_under_the_server_fails_it_at_once_in_plain_words() {
    let scene = scene!(&["den"], "system");
    scene.bed.sh("den", &format!("cp {} /srv/model.gguf", scene.model.display())).exits(0);
    // This build writes out its log before it exits. Build 9222 may not.
    scene.files.profile("chat", "model: /srv/model.gguf\nruntime: b7880");
    scene.apply();
    scene.bed.sh("den", "truncate --size 5M /srv/model.gguf").exits(0);
    assert_eq!(scene.curl("den", &format!("http://127.0.0.1:{PORT}/completion -d '{{\"prompt\": \"a b c\"}}'")), None);

    let failed = scene.status_when("chat", |row| row["state"] == "failed");
    assert!(cause(&failed).starts_with("a model cannot be loaded") && failed["restarts"] == 1, "{failed}");
    eventually(|| (scene.bed.sh("den", "systemctl is-failed fleet-chat").status == 0).then_some(()));
    let errors =
        scene.bed.sh("den", "journalctl --unit fleet-chat --priority err").says("SIGBUS").says("error loading model");
    assert!(!errors.stdout.contains("ready at"));

    scene.bed.sh("den", &format!("cp {} /srv/model.gguf", scene.model.display())).exits(0);
    assert_eq!(scene.plan(), ["start chat"]);
    scene.apply();
}

#[test]
fn a_sleeper_falls_asleep_stays_so_and_wakes_for_a_request() {
    let scene = scene!(&["den"], "user");
    scene.send_clients_away("den");
    scene.files.profile("chat", "sleep_idle_seconds: 2\nservice: {stall_timeout: 4s}");
    scene.apply();
    let asleep = scene.status_when("chat", |row| row["state"] == "sleeping");
    sleep(Duration::from_secs(7));
    assert_eq!(scene.fleet("logs chat").stdout.matches("server is entering sleeping state").count(), 1);
    assert_eq!(scene.fleet("status --format json").exits(0).json()["instances"][0]["state"], "sleeping");
    scene.assert_answers("den");
    assert_eq!(scene.status("chat")["pid"], asleep["pid"]);
}

#[test]
fn no_server_outlives_its_supervisor() {
    for (systemd, state_after) in [("none", "missing"), ("user", "ready")] {
        let scene = scene!(&["den"], systemd);
        scene.files.profile("chat", "");
        scene.apply();
        let before = scene.server_pids("den")[0];
        scene.bed.sh("den", &format!("kill -9 $(ps -o ppid= {before})")).exits(0);
        eventually(|| (!scene.server_pids("den").contains(&before)).then_some(()));
        let after = scene.status_when("chat", |row| row["state"] == state_after);
        assert!(systemd == "none" || cause(&after) == "its supervisor was killed");
    }
}

#[test]
fn a_server_that_makes_no_progress_is_replaced_and_a_slow_one_is_not() {
    let scene = scene!(&["den"], "none");
    scene.files.profile("chat", "runtime: stand-in\nservice: {stall_timeout: 3s, drain_timeout: 1s}");
    scene.apply();
    for fault in ["slow", "stuck-slots reading", "stuck-slots burning"] {
        set_fault(&scene, fault);
        sleep(Duration::from_secs(6));
        assert_eq!(scene.status("chat")["restarts"], 0, "{fault}");
    }
    for (earlier, fault) in ["stuck-slots", "busy", "500"].into_iter().enumerate() {
        let before = scene.status("chat");
        set_fault(&scene, fault);
        scene.status_when("chat", |row| row["restarts"] == earlier + 1);
        set_fault(&scene, "");
        assert!(cause(&replaced(&scene, &before)).starts_with("stalled"), "{fault}");
    }
}

#[test]
fn a_server_that_fails_every_completion_is_unhealthy_and_then_replaced() {
    let scene = scene!(&["den"], "none");
    scene.files.profile("chat", "runtime: stand-in\nservice: {stall_timeout: 8s}");
    scene.apply();
    set_fault(&scene, "failed-completions");
    let unhealthy = scene.status_when("chat", |row| row["state"] == "unhealthy");
    assert_eq!(unhealthy["note"], "every request fails: /completion answered 500: scripted");
    scene.status_when("chat", |row| row["restarts"] == 1);
    set_fault(&scene, "");
    assert!(cause(&replaced(&scene, &unhealthy)).starts_with("every request fails"));
}

#[test]
fn a_real_server_that_fails_every_chat_is_unhealthy_and_a_clients_mistakes_are_not_held_against_it() {
    let scene = scene!(&["den"], "none");
    scene.send_clients_away("den");
    scene.files.profile("chat", "runtime: b7880\nservice: {stall_timeout: 4s}");
    scene.apply();
    let send_five = |body: &str| {
        let request = format!("http://127.0.0.1:{PORT}/v1/chat/completions -d '{body}'");
        (0..5).for_each(|_| assert_eq!(scene.curl("den", &request), None));
    };
    send_five("{");
    sleep(Duration::from_secs(3));
    assert_eq!(scene.status("chat")["state"], "ready");

    // It gets through the build's own check at load, which uses other words.
    let template = "{% if messages[0].content in ['Hello', 'Hi'] %}{{ raise_exception('broken') }}{% endif %}\
                    {% for m in messages %}{{ m.content }}{% endfor %}";
    scene.files.write("fleet/chat.jinja", template);
    scene.files.profile("chat", "runtime: b7880\nchat_template_file: chat.jinja\nservice: {stall_timeout: 4s}");
    scene.apply();
    send_five(r#"{"messages": [{"role": "user", "content": "Hi"}]}"#);
    let unhealthy = scene.status_when("chat", |row| row["state"] == "unhealthy");
    assert!(unhealthy["note"].as_str().unwrap().starts_with("every chat fails"), "{unhealthy}");
    sleep(Duration::from_secs(6));
    scene.bring_usual_clients("den");
    assert_eq!(scene.status_when("chat", |row| row["state"] == "ready")["pid"], unhealthy["pid"]);
}

#[test]
fn a_server_that_dies_while_it_loads_is_never_blamed_on_its_port() {
    let scene = scene!(&["den"], "none");
    // Its header is whole, so only the load finds that the tensor is not there.
    let rename = "s/blk.29.ffn_up.weight/blk.29.ffn_xx.weight/";
    scene.bed.sh("den", &format!("LC_ALL=C sed '{rename}' {} >/srv/bad.gguf", scene.model.display())).exits(0);
    let mut unexplained = Vec::new();
    for runtime in ["real", "b7880"].repeat(5) {
        scene.files.profile("chat", &format!("model: /srv/bad.gguf\nruntime: {runtime}"));
        let ran = scene.fleet("apply --yes").exits(1);
        if ran.stderr.contains("blk.29.ffn_up.weight") {
            ran.says("chat: a model cannot be loaded");
        } else {
            ran.says("chat: exited with status 1");
            unexplained.push(runtime);
        }
    }
    // On a busy machine, build 9222 now and then exits before its logger has written the error (llama.cpp issue 22142).
    assert!(unexplained.len() < 5 && !unexplained.contains(&"b7880"), "{unexplained:?}");
}

#[test]
fn a_server_that_ignores_sigterm_and_never_finishes_is_ended_for_certain() {
    let scene = scene!(&["den"], "user");
    set_fault(&scene, "deaf slow");
    scene.files.profile("chat", "runtime: stand-in\nservice: {drain_timeout: 1s}");
    scene.apply();
    scene.fleet("stop chat").exits(0);
    assert_eq!(scene.bed.sh("den", "pgrep --full 'stand-i[n]'").stdout, "");
    scene.fleet("logs chat").says("waiting for 1 request").says("are cut");
}

#[test]
fn a_load_is_waited_for_while_it_advances() {
    let scene = scene!(&["den"], "none");
    set_fault(&scene, "reading");
    scene.files.profile("chat", "runtime: stand-in\nservice: {start_timeout: 2s}");
    let mut apply = scene.begin("apply --yes");
    apply.wait_for("loading chat");
    sleep(Duration::from_secs(6));
    set_fault(&scene, "");
    apply.finish().exits(0);
}

#[test]
fn restarts_are_capped_and_the_cause_names_the_card() {
    let scene = scene!(&["den"], "user");
    scene.edit_fleet("systemd: user}", "systemd: user, gpus: [{card: RTX 3090, count: 2}]}");
    scene.edit_fleet("stand-in, backend: cpu", "stand-in, backend: cuda");
    scene.bed.ssh("den", "systemctl --user set-environment LLAMA_ARG_CTX_SIZE=7 GGML_X=1 AIP_MODE=PREDICTION").exits(0);
    scene
        .files
        .profile("chat", "runtime: stand-in\ngpus: [1]\nenv: {GGML_CUDA_NO_PINNED: 1}\nservice: {restart_limit: 2}");
    scene.apply().says("its cards were not checked");
    let environment = scene.bed.sh("den", "cat /tmp/environment-chat").json();
    let is_llamas = |name: &&String| ["LLAMA", "GGML", "AIP"].iter().any(|start| name.starts_with(start));
    assert_eq!(environment.as_object().unwrap().keys().filter(is_llamas).collect::<Vec<_>>(), ["GGML_CUDA_NO_PINNED"]);
    assert_eq!(environment["CUDA_VISIBLE_DEVICES"], "1");
    assert!(environment["XDG_CONFIG_HOME"].as_str().unwrap().starts_with("/run/"));

    set_fault(&scene, "out-of-memory");
    signal(&scene, "KILL", &scene.status("chat")["pid"]);
    let failed = scene.status_when("chat", |row| row["state"] == "failed");
    assert_eq!((cause(&failed), &failed["restarts"]), ("out of memory on card 1", &Value::from(2)));
    scene.fleet("status").exits(1).says("out of memory on card 1");
    scene.fleet("doctor").exits(1).says("systemctl --user unset-environment LLAMA_ARG_CTX_SIZE");
}

/// Takes several minutes: `cargo test --test e2e soak -- --ignored --nocapture`.
#[test]
#[ignore = "a soak, run by hand"]
fn soak() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "parallel: 2\nservice: {restart_limit: 100, restart_window: 1s}");
    scene.apply();
    let request = r#"{"prompt": "a", "n_predict": 2}"#;
    let steady = format!(
        "for _ in $(seq 5000); do curl -s -m 30 -o /dev/null http://127.0.0.1:{PORT}/completion -d '{request}'; sleep 0.5; done"
    );
    scene
        .bed
        .sh(
            "den",
            &format!("systemd-run --unit steady bash -c {}", shlex::try_quote(&steady.replace('$', "$$")).unwrap()),
        )
        .exits(0);
    for _ in 0..50 {
        let stream = begin_stream(&scene);
        scene.fleet("restart chat").exits(0);
        stream.finish().exits(0).says(r#""tokens_predicted":40"#).says(r#""stop":true"#);
    }
    let supervisor_kib = |status: &Value| {
        scene
            .bed
            .sh("den", &format!("ps -o rss= $(ps -o ppid= {})", status["pid"]))
            .stdout
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    let mut status = scene.status("chat");
    let resident: Vec<u64> = (0..20)
        .map(|_| {
            signal(&scene, "KILL", &status["pid"]);
            status = replaced(&scene, &status);
            supervisor_kib(&status)
        })
        .collect();
    eprintln!("50 restarts lost no request. The supervisor's resident KiB after each of 20 kills: {resident:?}");
    assert!(resident[19] <= resident[2] + 256);
}
