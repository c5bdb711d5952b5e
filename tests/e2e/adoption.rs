//! From a hand-made unit to a fleet: import, lock, apply.

use serde_json::{Value, json};

use crate::front::FRONT;
use crate::scene::{PORT, Scene, eventually, scene};

const KEY: &str = "hunter2hunter2";

/// The unit and its env file, on the host. It leaves the slots to llama-server.
fn write_old_unit(scene: &Scene, folder: &str, more: &str) {
    let settings = format!("MODEL={}\n# Short, as the host is small.\nCTX=768\n", scene.model.display());
    let unit = format!(
        "[Service]\nTimeoutStopSec=3\nEnvironmentFile={folder}/chat.env\n{more}\nExecStart=/bin/sh -c '{} -m $MODEL --port {PORT} -c $CTX -t 1 \\\n  \
         --no-warmup --cache-ram 0 2>&1 | tee /dev/null'\n",
        scene.server.display()
    );
    scene.bed.sh("den", &format!("mkdir -p {folder}")).exits(0);
    std::fs::write(scene.bed.path("den", &format!("{folder}/chat.env")), settings).unwrap();
    std::fs::write(scene.bed.path("den", &format!("{folder}/chat.service")), unit).unwrap();
}

/// What a client can see of the server.
fn shape(scene: &Scene) -> Value {
    let props =
        eventually(|| scene.curl("den", &format!("-H 'Authorization: Bearer {KEY}' http://127.0.0.1:{PORT}/props")));
    json!([props["total_slots"], props["default_generation_settings"], props["model_path"]])
}

#[test]
fn a_unit_is_imported_from_its_file_and_replaced_by_a_server_of_the_same_shape() {
    let scene = scene!(&["den"], "system");
    write_old_unit(&scene, "/etc/systemd/system", "Nice=3\n[Install]\nWantedBy=multi-user.target\n[Service]");
    scene.bed.sh("den", "systemctl enable --now chat.service").exits(0);
    let before = shape(&scene);
    assert_eq!(before[0], 4);

    // On the host itself, with no fleet yet.
    let fleet =
        |args: &str| scene.bed.sh("den", &format!("cd /root && {} {args}", crate::support::run::FLEET)).exits(0);
    fleet("import /etc/systemd/system/chat.service").says("Wrote 1 profile and fleet/fleet.yaml");
    scene.bed.sh("den", "cat /root/fleet/profiles/chat.yaml").says("# Short, as the host is small.\nctx_size: 768");
    fleet("lock");
    fleet("apply --yes").says("stopping chat.service");

    assert_eq!(shape(&scene), before);
    scene.assert_answers("den");
    let states =
        scene.bed.sh("den", "systemctl is-enabled chat; systemctl is-active fleet-chat; ps -o ni= -C llama-server");
    assert_eq!(states.stdout.split_whitespace().collect::<Vec<_>>(), ["disabled", "active", "3"]);
    fleet("plan --check");
}

#[test]
fn a_running_server_is_imported_over_ssh_without_its_key_and_replaced() {
    let scene = scene!(&["den"], "user");
    write_old_unit(
        &scene,
        "/home/op/.config/systemd/user",
        &format!("Environment=LLAMA_API_KEY={KEY} LLAMA_ARG_TOP_K=7"),
    );
    scene.bed.sh("den", "chown -R op /home/op/.config").exits(0);
    scene.bed.ssh("den", "systemctl --user start chat.service").exits(0);
    let before = shape(&scene);
    assert_eq!(before[1]["params"]["top_k"], 7);

    let imported = scene.fleet("import --running --host den --format json").exits(0);
    assert_eq!(imported.json()["profiles"][0]["gaps"], json!(["api_key_file"]));
    let profile = scene.files.read("fleet/profiles/chat.yaml");
    assert!(profile.contains("replaces: chat.service") && !format!("{imported:?}{profile}").contains(KEY), "{profile}");
    scene.fleet("lint").exits(1).says("unfilled-gap");

    scene.bed.ssh("den", &format!("echo {KEY} >key")).exits(0);
    scene.files.profile("chat", &profile.replace("api_key_file: TODO", "api_key_file: ~/key"));
    scene.fleet("lock").exits(0);
    scene.apply().says("stopping chat.service");
    assert_eq!(shape(&scene), before);
    assert_eq!(scene.bed.ssh("den", "systemctl --user is-active fleet-chat").stdout, "active\n");
    assert_eq!(scene.server_pids("den").len(), 1);
    scene.fleet("import --running").exits(1).says("no llama-server runs on den");
}

#[test]
fn a_unit_that_runs_more_than_the_server_is_not_named_for_replacing() {
    let scene = scene!(&["den"], "system");
    let server = format!(
        "cd {} && ./llama-server -m {} -c 256 -t 1 --no-warmup",
        scene.server.parent().unwrap().display(),
        scene.model.display()
    );
    scene.bed.sh("den", &format!("systemd-run --unit scheduler sh -c '{server} & exec tail -f /dev/null'")).exits(0);
    let port = eventually(|| [8080, 9931].into_iter().find(|port| scene.get("den", *port, "/health").is_some()));

    let report =
        scene.fleet("import --running --dry-run").exits(0).says("stop it first").says(&format!("port: {port}\n"));
    assert!(!report.stdout.contains("replaces") && !report.stdout.contains("runtime"), "{report:?}");
}

#[test]
fn a_unit_of_two_servers_comes_back_whole_when_one_of_their_profiles_fails() {
    let scene = scene!(&["den"], "system");
    let server = format!("{} -m {} -c 256 -np 1 -t 1 --no-warmup", scene.server.display(), scene.model.display());
    let unit = format!(
        "[Service]\nTimeoutStopSec=3\nExecStart=/bin/sh -c '{server} -a one --port {PORT} & {server} -a two --port 7002'\n[Install]\nWantedBy=multi-user.target\n"
    );
    std::fs::write(scene.bed.path("den", "/etc/systemd/system/pair.service"), &unit).unwrap();
    scene.bed.sh("den", "systemctl enable --now pair.service").exits(0);
    let old_state = || scene.bed.sh("den", "systemctl is-enabled pair; systemctl is-active pair").stdout;
    scene.files.write("pair.service", unit);
    scene.fleet("import pair.service").exits(0).says("Wrote 2 profiles\n");

    let two = scene.files.read("fleet/profiles/two.yaml");
    scene.files.profile("two", &format!("{two}verify: {{prompt: Say hello., expect: zzzzzz}}\n"));
    scene.fleet("apply --yes").exits(1).says("stopping pair.service");
    assert_eq!(old_state(), "enabled\nactive\n");

    scene.files.profile("two", &two);
    scene.apply();
    assert_eq!((old_state().as_str(), scene.server_pids("den").len()), ("disabled\ninactive\n", 2));
}

#[test]
fn init_imports_a_running_server_with_the_context_that_it_says_it_has() {
    let scene = scene!(&["den"], "user");
    let (server, model) = (scene.server.display(), scene.model.display());
    let command =
        format!("{server} -m {model} --port {PORT} -t 1 --no-warmup --cache-ram 0 --api-key-file /home/op/key");
    scene.send_clients_away("den");
    scene.bed.ssh("den", &format!("echo {KEY} >key; systemd-run --user --unit chat {command}")).exits(0);
    let before = shape(&scene);

    std::fs::remove_dir_all(scene.files.path("fleet")).unwrap();
    let ssh = format!("--ssh op@den --ssh-arg -F --ssh-arg {}", scene.bed.ssh_config().display());
    scene.fleet(&format!("init {ssh} --bin {server} --import")).exits(0).says("what the running server says it has");
    scene.fleet("lock").exits(0);
    scene.apply().says("stopping chat.service");
    assert_eq!(shape(&scene), before);
}

#[test]
fn a_router_is_replaced_at_its_own_port_by_models_on_demand_and_comes_back() {
    let scene = scene!(&["den"], "system");
    let (server, model) = (scene.server.display(), scene.model.display());
    let presets = format!(
        "[*]\nc = 256\nt = 1\nnp = 1\ncache-ram = 0\nno-warmup = true\nmodel = {model}\n[chat]\nalias = talk\n[other]\n"
    );
    let unit =
        format!("[Service]\nExecStart={server} --models-preset /etc/presets.ini --port {FRONT}\nTimeoutStopSec=3\n");
    std::fs::write(scene.bed.path("den", "/etc/presets.ini"), &presets).unwrap();
    std::fs::write(scene.bed.path("den", "/etc/systemd/system/router.service"), &unit).unwrap();
    scene.bed.sh("den", "systemctl start router").exits(0);
    let answers = |name: &str| {
        let body = format!(r#"{{"model": "{name}", "prompt": "Hi", "max_tokens": 2}}"#);
        eventually(|| scene.curl("den", &format!("http://127.0.0.1:{FRONT}/v1/completions -d '{body}'")));
    };
    let router = || scene.bed.sh("den", "systemctl is-active router").stdout;
    answers("chat");
    scene.bring_crowd_to("den", &[FRONT], 2, 4);

    scene.files.write("router.service", unit).write("presets.ini", presets);
    scene.fleet("import router.service presets.ini").exits(0).says("added a gateway");
    scene.apply().says("stopping router.service");
    ["chat", "talk", "other"].into_iter().for_each(answers);
    assert_eq!(router(), "inactive\n");

    scene.fleet("rollback --yes").exits(0).says("restore router.service");
    answers("other");
    assert_eq!(router(), "active\n");
}
