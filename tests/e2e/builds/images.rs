//! `image`, with real Podman, Docker and a registry.

use crate::front::{FRONT, KEY};
use crate::scene::{PORT, Scene, eventually, scene};
use crate::support::run::unwrapped;

const IMAGE: &str = "127.0.0.1:5000/llama:server";
/// A test host has no firewall or bridge to give it.
const DOCKERD: &str = "dockerd --iptables=false --ip6tables=false --bridge=none --ip-forward=false --ip-masq=false";

fn set_up(scene: &Scene, engine: &str) {
    let put = |path: &str, text: &str| {
        llama_fleet::base::files::write(&scene.bed.path("den", path), text.as_bytes(), 0o644).unwrap()
    };
    let unit = |command: &str| {
        format!("[Service]\nExecStart={command}\nDelegate=yes\n[Install]\nWantedBy=multi-user.target\n")
    };
    put("/etc/containers/policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#);
    put("/etc/containers/registries.conf", "[[registry]]\nlocation = '127.0.0.1:5000'\ninsecure = true\n");
    put(
        "/etc/registry.yml",
        "{version: 0.1, storage: {filesystem: {rootdirectory: /srv/registry}}, http: {addr: '127.0.0.1:5000'}}",
    );
    put("/etc/systemd/system/registry.service", &unit("docker-registry serve /etc/registry.yml"));
    put("/etc/systemd/system/docker.service", &unit(&format!("{DOCKERD} --group op")));
    let server = scene.server.display();
    let gather = format!(
        "mkdir -p /srv/image/{{app,lib,lib64}}; cd /srv/image; cp {server} app; cp /lib64/ld-linux* lib64; \
         cp $(ldd {server} | awk '/=>/ {{print $3}}') lib"
    );
    let daemon = if engine == "docker" { "docker" } else { "" };
    scene.bed.sh("den", &format!("systemctl enable --now registry {daemon} && {gather}")).exits(0);
    eventually(|| (scene.bed.sh("den", &format!("{engine} ps && curl 127.0.0.1:5000")).status == 0).then_some(()));
    // Larger batches would need the BLAS library, which the image lacks.
    scene.edit_fleet("defaults:\n", "defaults:\n  ubatch_size: 16\n");
    scene.use_runtime(&format!("image: '{IMAGE}', engine: {engine}"));
}

/// The engine is left without it, so that it must be pulled.
fn push(scene: &Scene, engine: &str, variable: &str) {
    let changes =
        format!("-c 'ENTRYPOINT [\"/app/llama-server\"]' -c 'ENV LLAMA_ARG_HOST=0.0.0.0' -c 'ENV {variable}'");
    let import = format!("tar -C /srv/image -c . | {engine} import {changes} - {IMAGE}");
    scene.bed.sh("den", &format!("{import} && {engine} push {IMAGE} && {engine} rmi {IMAGE}")).exits(0);
}

fn containers(scene: &Scene, engine: &str) -> usize {
    scene.bed.sh("den", &format!("{engine} ps --all --quiet")).exits(0).stdout.lines().count()
}

fn kill_supervisor(scene: &Scene) {
    scene.bed.sh("den", "pkill -KILL --full 'bin/flee[t] supervise'").exits(0);
}

fn serves_like_a_process(engine: &str) {
    let scene = scene!(&["den"], "system");
    set_up(&scene, engine);
    scene.fleet("lock").exits(2).says("cannot pull");
    push(&scene, engine, "BUILD_MARK=first");
    scene
        .bed
        .sh("den", &format!("umask 077; echo {KEY} >/etc/llama.key; echo hidden-value >/etc/llama.token"))
        .exits(0);
    scene.files.profile("chat", "runtime: mine\napi_key_file: /etc/llama.key\nenv: {TOKEN: {file: /etc/llama.token}}");
    scene.fleet("lock").exits(0).says("runtimes.mine: llama:server@");
    assert!(scene.files.read("fleet/fleet.lock").contains(r#""llama": true"#));
    scene.fleet("export kubernetes").exits(0).says("127.0.0.1:5000/llama@sha256:").says("- /app/llama-server");
    scene.apply();
    scene.assert_runs("first");
    let status = scene.status("chat");
    assert!(status["ram"]["measured_mib"].as_u64().unwrap() > 100, "{status}");
    scene.fleet("logs chat").says("model loaded");
    let (pid, model) = (&status["pid"], scene.model.display());
    scene
        .bed
        .sh(
            "den",
            &format!("grep -q TOKEN=hidden-value /proc/{pid}/environ && grep '{model} ro,' /proc/{pid}/mountinfo"),
        )
        .exits(0);
    scene.bed.sh("den", "grep -l 'hidden-valu[e]' /proc/[0-9]*/cmdline").exits(1);
    assert!(!scene.fleet("import --running --host den --dry-run").stdout.contains("/app/llama-server"));

    scene.bed.sh("den", &format!("kill -KILL {pid}")).exits(0);
    let status = scene.status_when("chat", |status| status["restarts"] == 1 && status["state"] == "ready");
    assert!(status["last_cause"].as_str().unwrap().contains("SIGKILL"), "{status}");
    kill_supervisor(&scene);
    scene.status_when("chat", |now| now["state"] == "ready" && now["pid"] != status["pid"]);
    assert_eq!((containers(&scene, engine), scene.server_pids("den").len()), (1, 1));

    push(&scene, engine, "LLAMA_ARG_CTX_SIZE=8");
    scene.fleet("lock").exits(0).says("up to date");
    scene.fleet("lock --update").exits(2).says("sets LLAMA_ARG_CTX_SIZE");
    push(&scene, engine, "BUILD_MARK=second");
    scene.fleet("lock --update").exits(0);
    scene.set_usual_gateway("den", "");
    scene.apply();
    scene.bed.cut_power("den");
    scene.assert_runs("second");
    scene.bring_crowd_to("den", &[FRONT], 2, 8);
    scene.assert_clients_served("den", FRONT);
    scene.fleet("prune --keep 1 --yes").exits(0).says("llama:server@");
    scene.fleet("restart chat").exits(0);
    scene.assert_clients_undisturbed("den", FRONT);
    scene.fleet("rollback --yes").exits(0).says("pulling");
    scene.fleet("down --yes").exits(0);
    assert_eq!((containers(&scene, engine), scene.server_pids("den").len()), (0, 0));
}

#[test]
fn podman_serves_like_a_process() {
    serves_like_a_process("podman");
}

#[test]
fn docker_serves_like_a_process() {
    serves_like_a_process("docker");
}

#[test]
fn without_root_or_systemd_docker_runs_a_local_image_that_ends_with_its_supervisor_and_podman_is_refused() {
    let scene = scene!(&["den"], "none");
    set_up(&scene, "docker");
    scene.bed.sh("den", "tar -C /srv/image -c . | docker import -c 'ENV BUILD_MARK=local' - mine").exits(0);
    scene.use_runtime("image: mine, engine: podman");
    scene.fleet("lock").exits(2).says("rootless Podman is not supported");
    scene.use_runtime("image: mine");
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.assert_runs("local");
    kill_supervisor(&scene);
    eventually(|| (containers(&scene, "docker") == 0 && scene.context("den").is_none()).then_some(()));
    scene.apply();
    scene.bed.sh("den", "systemctl stop docker").exits(0);
    scene.status_when("chat", |status| {
        status["waiting_for"].as_str().is_some_and(|what| what.contains("container engine"))
    });
    scene.bed.sh("den", "systemctl start docker").exits(0);
    scene.assert_clients_served("den", PORT);
}

#[test]
fn a_container_with_a_card_keeps_its_drivers_kernels_through_a_restart() {
    let scene = scene!(&["den"], "system");
    set_up(&scene, "podman");
    // There is no card, so the image's program counts its starts where a driver would write, and uses the CPU.
    let program = r#"#!/app/sh
        case "$*" in *ROCm0*) echo start >>"$XDG_CACHE_HOME/starts";; esac
        for word; do shift; [ "$word" = ROCm0 ] && word=none; set -- "$@" "$word"; done; exec /app/real "$@""#;
    scene.bed.sh("den", "cd /srv/image/app && mv llama-server real && cp /bin/dash sh && cp sh llama-server").exits(0);
    std::fs::write(scene.bed.path("den", "/srv/image/app/llama-server"), program).unwrap();
    push(&scene, "podman", "BUILD_MARK=first");
    scene.edit_fleet("mine: {backend: cpu", "mine: {backend: rocm");
    scene.edit_fleet("systemd: system}", "systemd: system, gpus: [{card: RX 7900 XTX}]}");
    // A server with a card is verified with a whole ubatch.
    scene.files.profile("chat", "runtime: mine\nbatch_size: 32");
    for command in ["lock", "apply --yes", "restart chat"] {
        scene.fleet(command).exits(0);
    }
    let starts = scene.bed.sh("den", "cat /run/llama-fleet-chat/kernels/starts").stdout;
    assert_eq!(starts, "start\nstart\n");
}

#[test]
fn a_compose_service_stays_with_the_engine_that_has_its_image() {
    let scene = scene!(&["den"], "system");
    set_up(&scene, "docker");
    let (folder, model) = (scene.model.parent().unwrap().display(), scene.model.display());
    let (mount, flags) = (format!("{folder}:{folder}"), format!("-m {model} --port {PORT} -c 256 -t 1 -ub 16"));
    let image = r#"tar -C /srv/image -c . | docker import -c 'ENTRYPOINT ["/app/llama-server"]' - acme/llama:server"#;
    let up = format!("docker run -d --name llm-chat-1 --network host -v {mount} acme/llama:server {flags}");
    scene.bed.sh("den", &format!("{image} && {up}")).exits(0);
    scene.assert_clients_served("den", PORT);
    let status = || unwrapped(&scene.fleet("status").stdout);
    scene.files.remove("fleet/profiles/chat.yaml").profile("other", "runtime: stand-in\nport: 7002");
    scene.apply();
    assert!(status().contains("`fleet import` writes one from its Compose file"), "{}", status());

    let service = format!("{{image: 'acme/llama:server', network_mode: host, volumes: ['{mount}'], command: {flags}}}");
    scene.files.write("compose.yaml", format!("name: llm\nservices:\n  chat: {service}\n"));
    scene.fleet("import compose.yaml").exits(0);
    scene.files.set_fleet(&scene.files.read("fleet/fleet.yaml").replace("backend: TODO", "backend: cpu"));
    assert!(status().contains("until `fleet apply` replaces it with chat"), "{}", status());
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.bed.sh("den", "docker ps --format '{{.Names}}'").says("fleet-chat-");
    scene.assert_clients_served("den", PORT);
}

fn takes_over_from_a_container(engine: &str, restart: &str) {
    let scene = scene!(&["den"], "system");
    set_up(&scene, engine);
    push(&scene, engine, "BUILD_MARK=first");
    let folder = scene.model.parent().unwrap().display();
    let flags =
        format!("-m {} -a old --port {PORT} -c 256 -np 1 -t 1 -ub 16 --no-warmup --cache-ram 0", scene.model.display());
    // A test host has no bridge, and no control groups to give Podman.
    let more = if engine == "podman" { "--cgroups disabled" } else { "" };
    let run = format!(
        "{engine} run -d --name old --restart {restart} --network host {more} -v {folder}:{folder} {IMAGE} {flags}"
    );
    scene.bed.sh("den", &run).exits(0);
    let old = || {
        scene
            .bed
            .sh(
                "den",
                &format!(
                    "{engine} inspect --format '{{{{.State.Running}}}} {{{{.HostConfig.RestartPolicy.Name}}}}' old"
                ),
            )
            .stdout
    };
    scene.assert_clients_served("den", PORT);

    scene.files.remove("fleet/profiles/chat.yaml");
    scene.files.write("chat.sh", run).fleet("import chat.sh").exits(0);
    scene.fleet("lock").exits(0);
    let imported = scene.files.read("fleet/profiles/chat.yaml");
    scene.files.profile("chat", &format!("{imported}verify: {{prompt: Say hello., expect: zzzzzz}}\n"));
    scene.fleet("apply --yes").exits(1).says("stopping container:old");
    assert_eq!(old(), format!("true {restart}\n"));

    let limit = if engine == "docker" { "service: {unit: {MemoryMax: 2G}}\n" } else { "" };
    scene.files.profile("chat", &format!("{imported}{limit}"));
    scene.apply();
    scene.assert_clients_served("den", PORT);
    assert_eq!(old(), format!("false {}\n", restart.replace("always", "no")));
    let limited = scene.bed.sh("den", "pgrep --full 'docker run.*--memory=214748364[8]'");
    assert_eq!(limited.status == 0, engine == "docker");

    scene.fleet("rollback --yes").exits(0).says("restore container:old");
    scene.assert_clients_served("den", PORT);
    assert_eq!(old(), format!("true {restart}\n"));
}

#[test]
fn a_container_of_dockers_is_imported_and_replaced_and_comes_back() {
    takes_over_from_a_container("docker", "always");
}

#[test]
fn a_container_of_podmans_is_imported_and_replaced_and_comes_back() {
    takes_over_from_a_container("podman", "on-failure");
}
