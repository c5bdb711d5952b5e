//! Changes across hosts, over SSH.

use std::process::Command;

use crate::scene::{PORT, Scene, eventually, scene};
use crate::support::run::run;

const HOSTS: [&str; 3] = ["a", "b", "c"];

fn set_context(scene: &Scene, context: u64) {
    for host in HOSTS {
        scene.files.profile(&format!("on-{host}"), &format!("host: {host}\nctx_size: {context}"));
    }
}

fn contexts(scene: &Scene) -> [Option<u64>; 3] {
    HOSTS.map(|host| scene.context(host))
}

/// A build that prints its help as well as any, and then cannot serve.
pub fn add_bad_build(scene: &Scene) {
    let script = format!(
        "#!/bin/sh\ncase $1 in --help|--version) exec {} \"$@\";; esac\necho 'error: invalid argument: --model' >&2; exit 1\n",
        scene.server.display()
    );
    scene.files.write("tools/bad", script);
    run(Command::new("chmod").arg("755").arg(scene.files.path("tools/bad"))).exits(0);
    scene.edit_fleet(
        "runtimes:\n",
        &format!("runtimes:\n  bad: {{bin: {}, backend: cpu}}\n", scene.files.path("tools/bad").display()),
    );
}

#[test]
fn a_bad_build_on_one_host_puts_every_host_back() {
    let scene = scene!(&HOSTS, "user");
    set_context(&scene, 512);
    scene.fleet("apply --yes --parallel 2").exits(0);
    add_bad_build(&scene);
    set_context(&scene, 768);
    scene.files.profile("on-b", "host: b\nruntime: bad");
    let untouched = scene.server_pids("c");

    scene
        .fleet("apply --yes")
        .exits(1)
        .says("| error: invalid argument: --model")
        .says("a was rolled back")
        .says("c was not touched");
    assert_eq!(contexts(&scene), [Some(512); 3]);
    assert_eq!(scene.server_pids("c"), untouched);
    assert_eq!(scene.fleet("history --format json").json()["generations"].as_array().unwrap().len(), 3);

    let outcomes = scene.fleet("apply --yes --keep-going --format json").exits(1).json();
    let outcomes: Vec<_> =
        outcomes["hosts"].as_array().unwrap().iter().map(|host| host["outcome"].as_str().unwrap()).collect();
    assert_eq!(outcomes, ["changed", "rolled_back", "changed"]);
    assert_eq!(contexts(&scene), [Some(768), Some(512), Some(768)]);

    set_context(&scene, 768);
    assert_eq!(scene.plan(), ["restart on-b"]);
    scene.apply();
    assert_eq!(contexts(&scene), [Some(768); 3]);
    scene.assert_answers("b");
}

#[test]
fn a_first_apply_that_fails_leaves_no_unit_on_any_host() {
    let scene = scene!(&["a", "b"], "system");
    add_bad_build(&scene);
    scene.files.profile("good", "host: a").profile("broken", "host: b\nruntime: bad");
    scene.fleet("apply --yes").exits(1);
    for host in ["a", "b"] {
        assert_eq!(scene.bed.sh(host, "find /etc/systemd -name '*fleet*'; pgrep llama-server").stdout, "");
    }
    scene.fleet("logs broken").exits(0).says("invalid argument");
    assert_eq!(scene.plan(), ["create good", "create broken"]);
}

#[test]
fn history_and_rollback_work_while_the_profiles_are_broken() {
    let scene = scene!(&["den"], "none");
    let git = |args: &str| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        run(Command::new("git").current_dir(scene.files.root()).args(identity).args(args.split(' ')))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    };
    git("init --quiet");
    let mut commits = Vec::new();
    for context in [512, 768, 1024] {
        scene.files.profile("chat", &format!("runtime: stand-in\nctx_size: {context}"));
        git("add --all");
        git("commit --quiet --message=change");
        commits.insert(0, git("rev-parse HEAD"));
        scene.apply();
    }
    let history = scene.fleet("history --format json").exits(0).json()["generations"].as_array().unwrap().clone();
    assert_eq!(history.iter().map(|generation| generation["commit"].as_str().unwrap()).collect::<Vec<_>>(), commits);
    assert!(history[0]["current"] == true && history[0]["user"].as_str().unwrap().starts_with("root@"));
    git("checkout --quiet HEAD~1");
    scene.fleet("plan").exits(0).says("is not an ancestor of yours");

    scene.files.profile("chat", "ctx_size: [");
    scene.fleet("rollback --yes").exits(0);
    assert_eq!(scene.context("den"), Some(768));
    scene.fleet(&format!("rollback --yes --to {}", history[2]["run"].as_str().unwrap())).exits(0);
    assert_eq!(scene.context("den"), Some(512));
    scene.fleet("rollback --yes --to nonsense").exits(2).says("fleet history");
    for command in ["status", "logs chat", "restart chat", "stop chat", "start chat", "down --yes"] {
        scene.fleet(command).exits(0);
    }
    assert_eq!(scene.context("den"), None);
}

#[test]
fn a_narrowed_apply_prunes_nothing_and_a_whole_one_does() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("one", "runtime: stand-in").profile("two", "runtime: stand-in\nport: 7002");
    scene.apply();
    scene.files.remove("fleet/profiles/two.yaml").profile("one", "runtime: stand-in\nport: 7002\nalias: uno");
    scene.fleet("apply --yes one").exits(1).says("port 7002 is taken by two");
    scene.files.profile("three", "runtime: stand-in\nport: 7003");
    scene.fleet("apply --yes three").exits(0);
    assert!([PORT, 7002, 7003].iter().all(|&port| scene.get("den", port, "/health").is_some()));

    assert_eq!(scene.plan(), ["remove two", "restart one"]);
    scene
        .apply()
        .says("clients of one must move")
        .says("must ask for `uno`")
        .says("clients of two on port 7002 will reach one");
    assert_eq!(scene.get("den", 7002, "/v1/models").unwrap()["data"][0]["id"], "uno");
    assert!(!scene.bed.path("den", "/home/op/.config/systemd/user/fleet-two.service").exists());

    scene.files.profile("three", "runtime: stand-in\nport: 7003\nstate: stopped");
    assert_eq!(scene.plan(), ["stop three"]);
    scene.apply();
    assert_eq!(scene.get("den", 7003, "/health"), None);
}

#[test]
fn the_lock_is_read_over_ssh_goes_stale_and_keeps_a_deleted_host() {
    let scene = scene!(&["a", "b"], "user");
    scene.bed.ssh("a", &format!("ln -s {} model.gguf", scene.model.display())).exits(0);
    scene
        .files
        .profile("one", "host: a\nruntime: stand-in\nmodel: ~/model.gguf")
        .profile("two", "host: b\nruntime: stand-in");
    scene.fleet("lock --check").exits(1);
    scene.files.fleet("lint").exits(1).says("fleet lock --host a");
    scene.fleet("lock").exits(0);
    scene.fleet("lock --check").exits(0);
    scene.files.fleet("lint --strict").exits(0);
    scene.apply();

    let other = crate::support::skeletons::skeleton("qwen3-0.6b-q8_0");
    run(Command::new("cp")
        .args(["--sparse=always", "--remove-destination"])
        .arg(other)
        .arg(scene.bed.path("a", "/home/op/model.gguf")))
    .exits(0);
    scene.fleet("lock --check").exits(1).says("a has a changed model, ~/model.gguf");
    scene.fleet("plan").says("the lock is out of date");

    let text = scene.files.read("fleet/fleet.yaml");
    scene.edit_fleet(text.lines().find(|line| line.contains("op@b")).unwrap(), "");
    scene.files.remove("fleet/profiles/two.yaml");
    scene.fleet("lock").exits(0).says("b is no longer in fleet.yaml");
    assert!(scene.context("b").is_some());
    scene.fleet("down --yes --host b").exits(0);
    assert!(scene.context("b").is_none() && scene.context("a").is_some());
    assert!(!scene.fleet("lock").exits(0).stderr.contains("no longer"));
}

#[test]
fn replaces_takes_over_from_a_hand_written_unit_and_gives_it_back_on_failure() {
    let scene = scene!(&["den"], "system");
    let unit = format!(
        "[Service]\nExecStart={} -m {} --port {PORT} -c 256 -np 1 -t 1 --no-warmup\n[Install]\nWantedBy=multi-user.target\n",
        scene.server.display(),
        scene.model.display()
    );
    std::fs::write(scene.bed.path("den", "/etc/systemd/system/old.service"), unit).unwrap();
    scene.bed.sh("den", "systemctl enable --now old.service").exits(0);
    let old_state = || scene.bed.sh("den", "systemctl is-enabled old; systemctl is-active old").stdout;
    assert_eq!(eventually(|| scene.context("den")), 256);

    scene.files.profile("chat", "");
    scene.fleet("apply --yes").exits(1).says("port 7001 is taken by llama-server");
    add_bad_build(&scene);
    scene.files.profile("chat", "replaces: old.service\nruntime: bad");
    scene.fleet("apply --yes").exits(1).says("stopping old.service");
    assert_eq!((eventually(|| scene.context("den")), old_state().as_str()), (256, "enabled\nactive\n"));

    scene.files.profile("chat", "replaces: old.service");
    scene.apply();
    assert_eq!((scene.context("den"), old_state().as_str()), (Some(512), "disabled\ninactive\n"));
    assert_eq!(scene.plan(), [""; 0]);
}

#[test]
fn servers_load_one_at_a_time_at_boot() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("first", "runtime: stand-in").profile("second", "runtime: stand-in\nport: 7002");
    scene.apply();
    scene.bed.sh("den", "echo reading >/srv/fault-first").exits(0);
    scene.bed.reboot("den");
    scene.status_when("first", |row| row["pid"].is_number());
    let second = scene.status("second");
    assert!(second["state"] == "loading" && second["pid"].is_null(), "{second}");
    scene.bed.sh("den", "rm /srv/fault-first").exits(0);
    scene.status_when("second", |row| row["state"] == "ready");
}

#[test]
fn a_replaced_unit_that_was_stopped_stays_so_when_another_host_fails() {
    let scene = scene!(&["a", "b"], "user");
    let unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=default.target\n";
    let install = format!("mkdir -p .config/systemd/user && printf '{unit}' >.config/systemd/user/old.service");
    scene.bed.ssh("a", &format!("{install} && systemctl --user enable old")).exits(0);
    scene.bed.sh("b", "echo out-of-memory >/srv/fault-two").exits(0);
    scene.files.profile("one", "host: a\nruntime: stand-in\nreplaces: old.service");
    scene.files.profile("two", "host: b\nruntime: stand-in");
    scene.fleet("apply --yes").exits(1).says("since another host failed");
    let state = scene.bed.ssh("a", "systemctl --user is-enabled old; systemctl --user is-active old").stdout;
    assert_eq!(state, "enabled\ninactive\n");
}

#[test]
fn a_trace_explains_a_failed_apply_from_the_link_to_the_supervisor() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "verify: {prompt: Hello, expect: no such words}");
    let steps = ["den: asking for a change", "step: Start(\"chat\")", "systemctl start", "checked its answer: Err("];
    let undo = ["undoing Pending", "chat | fleet: ready at", "the change ended: Ok(Undone("];
    let traced = scene.fleet("-vv apply --yes").exits(1);
    let found = [steps.as_slice(), &undo].concat().into_iter().map(|line| traced.stderr.find(line));
    let found: Vec<_> = found.collect();
    assert!(found[0].is_some() && found.is_sorted(), "{found:?} in {}", traced.stderr);
    assert!(!scene.fleet("apply --yes").exits(1).stderr.contains("step:"));
}
