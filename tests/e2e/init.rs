//! `fleet init`, from a machine as it is to a server that answers.

use serde_json::json;

use crate::scene::{Scene, scene};
use crate::support::run::{FLEET, Ran};
use crate::support::skeletons::skeleton;

fn init(scene: &Scene, destination: &str) -> Ran {
    std::fs::remove_dir_all(scene.files.path("fleet")).unwrap();
    let config = scene.bed.ssh_config();
    scene.fleet(&format!("init --ssh {destination} --ssh-arg -F --ssh-arg {} --format json", config.display())).exits(0)
}

#[test]
fn what_it_finds_over_ssh_is_served_with_no_edit_for_any_account() {
    let scene = scene!(&["den"], "user");
    let (server, model) = (scene.server.display(), scene.model.display());
    for (account, systemd) in [("op", "user"), ("root", "system")] {
        let setup = format!("cd ~{account}; mkdir bin models; ln -s {server} bin; ln -s {model} models/chat.gguf");
        scene.bed.sh("den", &setup).exits(0);
        assert_eq!(init(&scene, &format!("{account}@den")).json()["host"]["systemd"], systemd);
        for command in ["lint --strict", "lock --check", "apply --yes"] {
            scene.fleet(command).exits(0);
        }
        assert_eq!(scene.get("den", 8080, "/v1/models").unwrap()["data"][0]["id"], "chat");
        scene.fleet("down --yes").exits(0);
    }
    scene.bed.sh("den", "test -e /root/.local/state/llama-fleet").exits(1);
}

#[test]
fn a_bare_container_gets_a_clean_fleet_and_what_to_do_next() {
    let scene = scene!(&["den"], "none");
    let hide = "mount -t tmpfs none /run; mount -t tmpfs none /usr/local/bin";
    let script =
        format!("cd /srv; unshare --mount sh -ec '{hide}; {FLEET} init; {FLEET} lint --strict; {FLEET} lock --check'");
    let ran = scene.bed.sh("den", &script).exits(0).says("no llama-server was found").says("no model was found");
    ran.says("mv fleet/profiles/_example.yaml fleet/profiles/chat.yaml");
    scene.bed.sh("den", "grep 'systemd: none' /srv/fleet/fleet.yaml").exits(0);
}

#[test]
fn models_are_fitted_to_the_card_that_the_driver_reports() {
    let scene = scene!(&["den"], "user");
    let device = "/sys/class/drm/card0/device";
    let card = format!(
        "mount -t tmpfs none /sys/class; mkdir -p {device} /srv/models /opt/llama/bin; cd {device}; echo 0x1002 >vendor; \
         echo $((16 << 30)) >mem_info_vram_total; echo $((900 << 20)) >mem_info_vram_used"
    );
    let build = format!(
        "#!/bin/sh\necho '  ROCm0: Radeon (16384 MiB)'\ncat {}\n",
        scene.files.path("tools/help.txt").display()
    );
    scene.bed.sh("den", &card).exits(0);
    std::fs::write(scene.bed.path("den", "/opt/llama/bin/llama-server"), build).unwrap();
    scene.bed.sh("den", "chmod +x /opt/llama/bin/llama-server").exits(0);
    for name in ["qwen3-0.6b-q8_0", "llama31-8b-q4_k_m", "qwen3-30b-a3b-q4_k_m", "qwen3-32b-q4_k_m"] {
        let mut copy = std::process::Command::new("cp");
        crate::support::run::run(
            copy.arg("--sparse=always").arg(skeleton(name)).arg(scene.bed.path("den", "/srv/models")),
        )
        .exits(0);
    }

    let found = init(&scene, "op@den").json();
    assert_eq!(found["runtime"], json!({"bin": "/opt/llama/bin/llama-server", "backend": "rocm"}));
    assert_eq!(
        (&found["profiles"][0]["name"], &found["profiles"][0]["ctx_size"]),
        (&json!("llama31-8b-q4_k_m"), &json!(32768))
    );
    assert!(scene.files.read("fleet/fleet.yaml").contains("other_use: 1024MiB"));
    assert!(scene.files.read("fleet/profiles/qwen3-30b-a3b-q4_k_m.yaml").contains("n_cpu_moe: "));
    assert!(scene.files.read("fleet/profiles/qwen3-32b-q4_k_m.yaml").contains("n_gpu_layers: "));
    scene.fleet("lint --strict").exits(0);
    scene.fleet("fit").exits(0);
}

#[test]
fn a_second_host_joins_and_the_first_stays_as_it_was() {
    let scene = scene!(&["den", "attic"], "user");
    let (server, model) = (scene.server.display(), scene.model.display());
    for host in ["den", "attic"] {
        scene.bed.ssh(host, &format!("mkdir bin models; ln -s {server} bin; ln -s {model} models/chat.gguf")).exits(0);
    }
    init(&scene, "op@den");
    scene.apply();
    let joining = format!("init --ssh op@attic --ssh-arg -F --ssh-arg {}", scene.bed.ssh_config().display());
    scene.fleet(&joining).exits(0).says("Added attic to fleet/fleet.yaml");
    for command in ["lint --strict", "lock --check", "plan --check --host den", "apply --yes"] {
        scene.fleet(command).exits(0);
    }
    assert_eq!(scene.get("attic", 8080, "/v1/models").unwrap()["data"][0]["id"], "chat-2");
    scene.fleet(&joining).exits(2).says("has the host `attic` already");
}
