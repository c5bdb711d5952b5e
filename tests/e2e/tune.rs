//! `fleet tune` on a real host: what it measures, and that the live server always comes back.

use serde_json::Value;

use crate::scene::{PORT, Scene, eventually, scene};

const QUICK: &str = "--prompt 32 --generate 8 --repeats 2";

fn states(report: &Value) -> Vec<&str> {
    report["candidates"].as_array().unwrap().iter().map(|candidate| candidate["state"].as_str().unwrap()).collect()
}

/// The server is as it was deployed, and nothing of the sweep is left running.
#[track_caller]
fn assert_is_back(scene: &Scene) {
    scene.status_when("chat", |row| row["state"] == "ready" && scene.context("den").is_some());
    eventually(|| (scene.fleet("plan --check").status == 0).then_some(()));
    assert_eq!(scene.fleet("history --format json").json()["generations"].as_array().unwrap().len(), 1);
    assert_eq!(scene.bed.sh("den", "ss --no-header --listening --tcp 'sport >= 61300'").stdout, "");
}

#[test]
fn a_real_sweep_is_measured_with_speculation_and_without() {
    let scene = scene!(&["den"], "user");
    let profile = "ubatch_size: 16\nspeculative: {type: ngram-mod}\n";
    scene.files.profile("chat", profile);
    scene.apply();
    let tune = |rest: &str| {
        scene.fleet(&format!("tune chat --vary ubatch_size=64 --for prefill {rest} --prompt 64 --generate 8"))
    };
    tune("").exits(2).says("pass `--yes`");

    let report = tune("--yes --format json").exits(0).says("chat is serving").json();
    assert_eq!(states(&report), ["measured"; 3]);
    assert_eq!((&report["speculation"]["with"], &report["speculation"]["without"]), (&"A".into(), &"B".into()));
    for candidate in report["candidates"].as_array().unwrap() {
        let is_measured =
            |pointer| candidate.pointer(pointer).and_then(Value::as_f64).is_some_and(|figure| figure > 0.0);
        assert!(["/prefill/mean", "/generation/mean", "/ram_mib"].into_iter().all(is_measured), "{candidate}");
    }
    assert_eq!(report["prompt_tokens"], 64);
    assert_is_back(&scene);
    scene.assert_answers("den");

    // From here on nothing is measured, so nothing is asked and nothing restarts.
    let pid = scene.status("chat")["pid"].clone();
    let shown = tune("").exits(0).says("prefill, tokens/s").says("Best for prefill");
    // Which of the two was faster depends on the machine, and so do the words before these.
    shown.says("tokens a second with it (A), and").says("without (B)");
    assert_eq!(tune("--format csv").exits(0).stdout.lines().count(), 4);
    assert_eq!(scene.files.read("fleet/profiles/chat.yaml"), profile);
    assert_eq!(scene.status("chat")["pid"], pid);
}

#[test]
fn a_model_that_no_profile_names_is_measured_and_one_that_is_not_there_is_left_out() {
    let scene = scene!(&["den"], "none");
    scene.files.profile("chat", "");
    scene.fleet("lock").exits(0);
    scene.apply();
    let vary = format!("--vary model={},/srv/absent.gguf", crate::support::real::small_model().display());
    let ran = scene.fleet(&format!("tune chat --yes {QUICK} {vary} --format json")).exits(0);
    let report = ran.json();
    assert_eq!(states(&report), ["measured", "measured", "left_out"]);
    let absent = &report["candidates"][2];
    assert_eq!(absent["settings"]["model"], "/srv/absent.gguf");
    assert!(absent["reason"].as_str().unwrap().contains("there is no such file"), "{report}");
    assert!(!ran.stderr.contains("out of date"), "{ran:?}");
    assert_is_back(&scene);
}

/// The stand-in's speeds follow from its flags, and it dies when asked for 3 threads.
fn with_stand_in(systemd: &str) -> Option<Scene> {
    let scene = Scene::new(&["den"], systemd)?;
    scene.files.profile("chat", "runtime: stand-in\nubatch_size: 128  # as it always was\n");
    scene.apply();
    Some(scene)
}

#[test]
fn a_candidate_that_crashes_is_reported_and_the_best_of_the_rest_is_written() {
    let Some(scene) = with_stand_in("user") else { return };
    scene.bed.sh("den", "echo crash-with-3-threads >/srv/fault-chat").exits(0);
    let args = format!("tune chat --yes {QUICK} --vary threads=3,1 --vary ubatch_size=256 --write --format json");
    let report = scene.fleet(&args).exits(0).json();
    assert_eq!(states(&report), ["measured", "failed", "measured"]);
    assert!(report["candidates"][1]["reason"].as_str().unwrap().contains("SIGABRT"), "{report}");
    assert_eq!(
        scene.files.read("fleet/profiles/chat.yaml"),
        "runtime: stand-in\nubatch_size: 256  # as it always was\n"
    );
    assert_eq!(scene.plan(), ["restart chat"]);
    assert!(scene.context("den").is_some());
}

#[test]
fn an_interrupted_sweep_puts_the_server_back_and_resumes() {
    let Some(scene) = with_stand_in("none") else { return };
    let args = format!("tune chat --yes {QUICK} --vary ubatch_size=256");
    scene.bed.sh("den", "echo stall-with-ubatch-256 >/srv/fault-chat").exits(0);

    let mut sweep = scene.begin(&args);
    sweep.wait_for("trying 2 of 2").wait_for("warming up");
    assert_eq!(scene.get("den", PORT, "/health"), None);
    sweep.interrupt();
    sweep.finish().exits(2).says("was not reached").says("everything is as it was");
    assert!(scene.context("den").is_some(), "it must be back before the command ends");

    // The controller is killed outright.
    scene.begin(&args).wait_for("trying 1 of 1").wait_for("warming up");
    assert_is_back(&scene);

    // The worker is, so the controller has the host recover.
    let mut sweep = scene.begin(&args);
    sweep.wait_for("warming up");
    scene.bed.sh("den", "pkill -9 --full '^fleet worker'").exits(0);
    sweep.finish().exits(2).says("cut short");
    assert_is_back(&scene);

    scene.fleet(&format!("{args} --budget 2s")).exits(0).says("the budget ran out");
    assert_is_back(&scene);

    scene.bed.sh("den", "rm /srv/fault-chat").exits(0);
    scene.fleet(&args).exits(0).says("results of 1 candidate").says("trying 1 of 1").says("+ ubatch_size: 256");
}

#[test]
fn a_link_that_is_lost_and_a_reboot_both_bring_the_server_back() {
    let Some(scene) = with_stand_in("user") else { return };
    let args = format!("tune chat --yes {QUICK} --vary ubatch_size=256");
    scene.bed.sh("den", "echo stall-with-ubatch-256 >/srv/fault-chat").exits(0);
    let mut sweep = scene.begin(&args);
    sweep.wait_for("trying 2 of 2").wait_for("warming up");
    scene.bed.sh("den", "pkill --full '^sshd.*: op@'").exits(0);
    sweep.finish().exits(2).says("its controller went away");
    assert_is_back(&scene);

    let mut sweep = scene.begin(&args);
    sweep.wait_for("warming up");
    scene.bed.reboot("den");
    drop(sweep);
    assert_is_back(&scene);
}

#[test]
fn a_unit_that_a_profile_replaces_is_given_back_and_nothing_is_deployed() {
    let scene = scene!(&["den"], "system");
    let unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n";
    std::fs::write(scene.bed.path("den", "/etc/systemd/system/old.service"), unit).unwrap();
    scene.bed.sh("den", "systemctl enable --now old.service").exits(0);
    scene.files.profile("chat", "runtime: stand-in\nreplaces: old.service\nlocked: [threads]");
    scene.fleet("tune chat --vary threads=1,2").exits(2).says("`threads`: it is locked");
    scene.fleet("tune chat --prompt 4k").exits(2).says("a slot holds 512");
    scene.fleet("tune chat --vary parallel=1,2,3,4,5,6,7,8 --vary batch_size=1,2,3,4,5,6,7").exits(2).says("limit");

    let report = scene.fleet("tune chat --yes --format json").exits(0).says("stopping old.service").json();
    assert_eq!(report["candidates"][1]["changes"], serde_json::json!({"ubatch_size": 256}));
    assert_eq!(scene.bed.sh("den", "systemctl is-enabled old; systemctl is-active old").stdout, "enabled\nactive\n");
    assert_eq!(scene.plan(), ["create chat"]);
    assert!(!scene.bed.path("den", "/etc/systemd/system/fleet-chat.service").exists());
}
