//! `status`, `logs`, `stop`, `start` and `doctor`.

use std::process::Command;

use crate::scene::{PORT, eventually, scene};
use crate::support::real::program;
use crate::support::run::{FLEET, run};

#[test]
fn a_stopped_server_stays_down_through_applies_and_reboots() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "runtime: stand-in").profile("other", "runtime: stand-in\nport: 7002");
    scene.apply();
    scene.fleet("stop chat").exits(0);
    scene.fleet("plan --check").exits(0);
    scene.files.profile("chat", "runtime: stand-in\nctx_size: 768");
    assert_eq!(scene.plan(), ["update chat"]);
    scene.apply();
    scene.bed.reboot("den");
    scene.status_when("other", |row| row["state"] == "ready");
    assert_eq!((scene.status("chat")["state"].as_str(), scene.context("den")), (Some("stopped"), None));
    scene.fleet("restart chat").exits(2).says("fleet start chat");
    scene.fleet("start chta").exits(2).says("did you mean `chat`?");
    scene.fleet("start chat").exits(0);
    assert_eq!(scene.context("den"), Some(768));
}

#[test]
fn status_shows_every_server_although_a_host_is_unreachable() {
    let scene = scene!(&["den", "gone"], "user");
    scene.files.profile("chat", "host: den").profile("lost", "host: gone\nruntime: stand-in");
    scene.apply();
    run(scene.bed.on_network("ip").args(["link", "set", &scene.bed.link("gone"), "down"])).exits(0);
    scene.status_when("chat", |row| row["tokens_per_second"].is_number());

    let status = scene.fleet("status --format json").exits(2).json();
    let (chat, lost) = (&status["instances"][0], &status["instances"][1]);
    assert_eq!([&chat["state"], &lost["state"], &lost["name"]], ["ready", "unreachable", "lost"]);
    assert_eq!(chat["url"], format!("http://127.0.0.1:{PORT}"));
    // The clients may have its one slot at that moment.
    assert!(matches!(chat["busy_slots"].as_u64(), Some(0 | 1)), "{chat}");
    assert!(["measured_mib", "estimated_mib"].iter().all(|key| chat["ram"][key].as_u64() > Some(100)), "{chat}");
    scene.fleet("apply --yes").exits(2).says("nothing was changed");

    let metrics =
        scene.fleet("status --format prometheus").says(r#"fleet_server_up{fleet="test",host="den",name="chat"} 1"#);
    scene.files.write("metrics", metrics.says(r#"fleet_host_up{fleet="test",host="gone"} 0"#).stdout);
    let metrics = std::fs::File::open(scene.files.path("metrics")).unwrap();
    run(Command::new(program("prometheus", "promtool")).args(["check", "metrics"]).stdin(metrics)).exits(0);
}

#[test]
fn the_dashboard_fits_80_columns_follows_changes_and_quits() {
    let scene = scene!(&["den"], "user");
    scene.edit_fleet("systemd: user}", "systemd: user, gpus: [{card: RTX 3090}]}");
    scene.edit_fleet("stand-in, backend: cpu", "stand-in, backend: cuda");
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    let tmux = |args: &[&str]| {
        run(scene
            .bed
            .on_network("tmux")
            .current_dir(scene.files.root())
            .arg("-uS")
            .arg(scene.files.path("tmux"))
            .args(args))
    };
    tmux(&[
        "new-session",
        "-d",
        "-x",
        "80",
        "-y",
        "24",
        &format!("{FLEET} status --watch; echo ended $?; read -t 60 _"),
    ])
    .exits(0);
    // A capture can come in the middle of a frame.
    let shows = |parts: &[&str]| {
        let has_all = |screen: &String| parts.iter().all(|part| screen.contains(part));
        eventually(|| Some(tmux(&["capture-pane", "-p"]).stdout).filter(has_all))
    };

    shows(&["ready", "MiB / ESTIMATE", "http://127.0.0.1:7001", "den card 0 RTX 3090", "█"]);
    scene.fleet("stop chat").exits(0);
    shows(&["stopped"]);
    tmux(&["send-keys", "q"]).exits(0);
    shows(&["ended 0"]);
    tmux(&["send-keys", "Enter"]).exits(0);
}

#[test]
fn logs_are_merged_limited_and_followed() {
    for systemd in ["user", "none"] {
        let scene = scene!(&["a", "b"], systemd);
        scene.files.profile("one", "host: a\nruntime: stand-in").profile("two", "host: b\nruntime: stand-in");
        scene.apply();
        scene.fleet("restart one").exits(0);
        let logs = scene.fleet("logs --since 1h").exits(0).stdout;
        let ready: Vec<&str> =
            logs.lines().filter(|line| line.contains("ready at")).filter_map(|line| line.split(' ').nth(2)).collect();
        assert_eq!(ready, ["one", "two", "one"]);
        assert_eq!(scene.fleet("logs -n 2").stdout.lines().count(), 2);
        assert_eq!(scene.fleet("logs --since 2999-01-01").exits(0).stdout, "");

        let mut following = scene.begin("logs two --follow");
        following.wait_for("ready at");
        scene.bed.sh("b", &format!("kill -9 {}", scene.status("two")["pid"])).exits(0);
        following.wait_for("SIGKILL");
        drop(following);
        eventually(|| scene.bed.sh("b", "pgrep --full 'fleet agen[t]|journalct[l]'").stdout.is_empty().then_some(()));
    }
}

#[test]
fn doctor_gives_each_problem_its_cure() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "");
    scene.fleet("doctor").exits(0).says("No problems");

    let setup = format!(
        "touch plain; cp {} lonely; mkdir -p .config/llama.cpp; touch .config/llama.cpp/config.ini",
        crate::support::real::llama_server_build("9222").display()
    );
    scene.bed.ssh("den", &setup).exits(0);
    scene.edit_fleet(
        "runtimes:\n",
        "runtimes:\n  plain: {bin: ~/plain, backend: cpu}\n  lonely: {bin: ~/lonely, backend: cpu}\n",
    );
    scene
        .files
        .profile("plain", "runtime: plain\nport: 7002")
        .profile("lonely", "runtime: lonely\nport: 7003")
        .profile("chat", "load_mode: mlock");
    scene.fleet("lock");
    let found = scene
        .fleet("doctor")
        .exits(1)
        .says("chmod +x /home/op/plain")
        .says("LD_LIBRARY_PATH")
        .says("rm ~/.config/llama.cpp/config.ini");
    found.says("LimitMEMLOCK");
    scene.edit_fleet("ssh: op@den", "ssh: stranger@den");
    scene.fleet("doctor").exits(2).says("ssh-copy-id stranger@den");
}

#[test]
fn a_measurement_holds_for_one_configuration_until_its_build_changes() {
    let scene = scene!(&["den"], "none");
    scene.files.profile("chat", "runtime: stand-in");
    scene.fleet("lock --measure").exits(0).says("chat was not measured");
    scene.apply();
    scene.fleet("lock --measure").exits(0).says("den gives chat");
    let confidence = |args: &str| {
        scene.files.fleet(&format!("fit --format json {args}")).exits(0).json()["instances"][0]["confidence"].clone()
    };
    assert_eq!([confidence(""), confidence("--set ctx_size=1k")], ["measured", "modelled"]);
    scene.fleet("lock --check").exits(0);
    scene.fleet("plan --check").exits(0);

    scene.files.write("tools/stand-in", scene.files.read("tools/stand-in") + "# rebuilt\n");
    scene.fleet("lock").exits(0).says("has a changed runtime");
    assert_eq!(confidence(""), "modelled");
}
