//! Hosts with made-up cards and systems, and units that need more than the usual rights.

use std::fs;

use serde_json::Value;

use crate::scene::{PORT, Scene, scene};
use crate::support::machines;
use crate::support::run::{FLEET, run};

fn pretend(scene: &Scene, machine: &str) {
    let root = scene.files.path(machine);
    machines::lay_out(machine, &root);
    scene.bed.sh("den", &format!("mount --bind {}/sys/class /sys/class", root.display())).exits(0);
}

fn with_backend(scene: &Scene, backend: &str) {
    scene.edit_fleet("stand-in, backend: cpu", &format!("stand-in, backend: {backend}"));
    scene.files.profile("chat", "runtime: stand-in");
}

fn variable(scene: &Scene, name: &str) -> String {
    let script = format!("tr '\\0' '\\n' </proc/{}/environ | sed -n 's/^{name}=//p'", scene.status("chat")["pid"]);
    scene.bed.sh("den", &script).stdout.trim().into()
}

fn cards_used(scene: &Scene) -> Vec<Value> {
    let report = scene.fleet("fit chat --format json").exits(0).json();
    let name = |device: &Value| report["gpus"][device["gpu"].as_u64().unwrap() as usize]["card"].clone();
    report["instances"][0]["devices"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn a_card_beside_an_integrated_gpu_is_found_by_its_identity_whatever_vulkan_calls_it() {
    let scene = scene!(&["den"], "none");
    pretend(&scene, "radeon-beside-raphael");
    with_backend(&scene, "vulkan");
    scene.bed.sh("den", "echo unknown 0000:03:00.0 0000:0b:00.0 >/tmp/vulkan").exits(0);
    scene.fleet("lock").exits(0);
    assert_eq!(cards_used(&scene), ["RX 7900 XTX"]);
    scene.apply();
    assert_eq!(variable(&scene, "GGML_VK_VISIBLE_DEVICES"), "2");
    scene.fleet("export kubernetes").says("amd.com/gpu");

    scene.bed.sh("den", "echo 0000:0b:00.0 0000:03:00.0 >/tmp/vulkan").exits(0);
    scene.fleet("restart chat").exits(0);
    assert_eq!(variable(&scene, "GGML_VK_VISIBLE_DEVICES"), "0");

    scene.bed.sh("den", "echo wrong-card >/srv/fault-chat").exits(0);
    scene.fleet("restart chat").exits(1).says("it loaded onto card 1, and not card 0");

    let report = scene.fleet("doctor --report").exits(0).says("card 0: RX 7900 XTX").says("ROCm's 1").stdout;
    assert!(!["ab12", "den", "/"].iter().any(|secret| report.replace("GNU/", "").contains(secret)), "{report}");
}

#[test]
fn a_fleet_that_was_locked_with_the_integrated_gpu_first_keeps_its_numbers() {
    let scene = scene!(&["den"], "none");
    pretend(&scene, "radeon-beside-raphael");
    with_backend(&scene, "rocm");
    scene.fleet("lock").exits(0);
    let mut lock: Value = serde_json::from_str(&scene.files.read("fleet/fleet.lock")).unwrap();
    lock["hosts"]["den"]["facts"]["gpus"] = serde_json::json!([
        {"name": "AMD GPU 0x164e", "total_mib": 512},
        {"name": "AMD GPU 0x744c", "total_mib": 24560, "uuid": "GPU-ab12cd34ef56ab78"},
    ]);
    scene.files.write("fleet/fleet.lock", lock.to_string());
    scene.files.profile("chat", "runtime: stand-in\ngpus: [1]");
    scene.fleet("lock").exits(0);
    assert_eq!(cards_used(&scene), ["RX 7900 XTX"]);

    scene.files.profile("chat", "runtime: stand-in\ngpus: [0]");
    scene.bed.sh("den", "mount -t tmpfs none /sys/class/kfd/kfd/proc").exits(0);
    scene.apply();
    assert_eq!(variable(&scene, "ROCR_VISIBLE_DEVICES"), "1");
}

#[test]
fn a_strix_halo_may_be_declared_by_name() {
    let scene = scene!(&["den"], "none");
    pretend(&scene, "strix-halo");
    with_backend(&scene, "rocm");
    scene.edit_fleet("systemd: none", "systemd: none, gpus: [{card: Strix Halo 128GB}]");
    scene.fleet("lock").exits(0);
    assert_eq!(scene.fleet("fit --format json").json()["gpus"][0]["usable_mib"], 98_048);
    scene.apply();
}

#[test]
fn a_system_unit_may_raise_its_priority_and_listen_on_a_low_port() {
    let scene = scene!(&["den"], "system");
    scene.bed.sh("den", "grep -x 1024 /proc/sys/net/ipv4/ip_unprivileged_port_start").exits(0);
    scene.files.profile("chat", "").profile("low", "port: 81\nprio: 1");
    scene.apply();
    assert_eq!(scene.get("den", 81, "/health").unwrap()["status"], "ok");
    let unit = scene.bed.sh("den", "systemctl show fleet-low -p RestrictRealtime -p LimitNICE -p LimitRTPRIO").stdout;
    assert_eq!(Vec::from_iter(unit.lines()), ["LimitNICE=40", "LimitRTPRIO=90", "RestrictRealtime=no"]);
    scene.assert_clients_served("den", PORT);
}

#[test]
fn an_old_systemd_is_refused_by_name() {
    let scene = scene!(&["den"], "system");
    scene.bed.sh("den", "mount -t tmpfs none /usr/local/bin").exits(0);
    let old = r#"printf '#!/bin/sh\ncase "$*" in *=Version*) echo 245.4;; *) exec /usr/bin/systemctl "$@";; esac\n'"#;
    scene.bed.sh("den", &format!("{old} >/usr/local/bin/systemctl; chmod +x /usr/local/bin/systemctl")).exits(0);
    scene.files.profile("chat", "");
    scene.fleet("apply --yes").exits(1).says("it has systemd 245, and fleet needs 247");
    scene.fleet("doctor").exits(1).says("it has systemd 245");
}

#[test]
fn under_selinux_the_binary_is_labelled_before_a_unit_runs_it() {
    let scene = scene!(&["den"], "system");
    let script = r#"set -e; mkdir -p /srv/fs/cgroup /srv/fs/selinux
        mount --make-rprivate /; mount --rbind /sys/fs/cgroup /srv/fs/cgroup; mount --rbind /srv/fs /sys/fs; mount --make-rshared /
        echo 1 >/sys/fs/selinux/enforce; mount -t tmpfs none /usr/local/bin; cd /usr/local/bin
        printf '#!/bin/sh\necho "u:r:$3:s0" >/srv/label\n' >chcon
        printf '#!/bin/sh\nif [ "$2" = %%C ]; then cat /srv/label; else exec /usr/bin/stat "$@"; fi\n' >stat; chmod +x chcon stat"#;
    scene.bed.sh("den", script).exits(0);
    scene.files.profile("chat", "");
    scene.apply();
    assert!(!scene.fleet("doctor").stdout.contains("SELinux"));
    scene.bed.sh("den", "echo u:r:var_lib_t:s0 >/srv/label").exits(0);
    scene.fleet("doctor").exits(1).says("sudo chcon -R -t bin_t /var/lib/llama-fleet/test/bin");
}

#[test]
fn a_driver_keeps_its_kernels_through_a_restart_where_the_home_cannot_be_written() {
    let scene = scene!(&["den"], "system");
    pretend(&scene, "strix-halo");
    scene
        .bed
        .sh("den", "printf 'render:x:905:\\nvideo:x:906:\\n' >>/etc/group; mount -t tmpfs none /sys/class/kfd/kfd/proc")
        .exits(0);
    with_backend(&scene, "rocm");
    scene.apply();
    let as_server = |script: &str| {
        let (pid, folder) = (scene.status("chat")["pid"].clone(), variable(&scene, "XDG_CACHE_HOME"));
        scene
            .bed
            .sh("den", &format!("nsenter -t {pid} -m -S $(stat -c %u /proc/{pid}) sh -c 'cd \"{folder}\" && {script}'"))
    };
    as_server("echo compiled >kernel").exits(0);
    scene.fleet("restart chat").exits(0);
    as_server("cat kernel").exits(0).says("compiled");
    assert_eq!(variable(&scene, "CUDA_CACHE_PATH"), variable(&scene, "XDG_CACHE_HOME"));
}

#[test]
fn doctor_warns_of_wsl_and_of_the_older_container_hook() {
    let scene = scene!(&["den"], "system");
    scene.files.profile("chat", "runtime: stand-in");
    let script = r#"set -e; echo 6.6.87.2-microsoft-standard-WSL2 >/srv/kernel; mount --bind /srv/kernel /proc/sys/kernel/osrelease
        mount -t tmpfs none /usr/local/bin; cd /usr/local/bin; echo 1.17.8 >/srv/hook
        printf '#!/bin/sh\necho "NVIDIA Container Runtime Hook version $(cat /srv/hook)"\n' >nvidia-container-runtime-hook; chmod +x *"#;
    scene.bed.sh("den", script).exits(0);
    scene.fleet("doctor").says("this is WSL").says("older container hook");
    scene.bed.sh("den", "echo 1.18.0 >/srv/hook").exits(0);
    assert!(!scene.fleet("doctor").says("this is WSL").stdout.contains("container hook"));
}

#[test]
fn a_host_with_another_processor_gets_the_binary_that_was_shipped_for_it() {
    let scene = scene!(&["den"], "none");
    let other = if std::env::consts::ARCH == "aarch64" { "x86_64" } else { "aarch64" };
    let uname =
        format!(r"printf '#!/bin/sh\necho Linux {other}\n' >/usr/local/bin/uname; chmod +x /usr/local/bin/uname");
    scene.bed.sh("den", &format!("mount -t tmpfs none /usr/local/bin; {uname}")).exits(0);
    scene.files.profile("chat", "runtime: stand-in");
    let installed = scene.files.write("release/bin/fleet", "").path("release/bin/fleet");
    fs::copy(FLEET, &installed).unwrap();
    let lock = || {
        let mut command = scene.bed.on_network(installed.to_str().unwrap());
        run(command.current_dir(scene.files.root()).env("XDG_DATA_HOME", scene.files.path("data")).arg("lock"))
    };
    let name = format!("llama-fleet/fleet-{}-{other}-linux", env!("CARGO_PKG_VERSION"));
    lock()
        .exits(2)
        .says(&format!("{other}-unknown-linux-gnu.tar.gz to {}", scene.files.path("data").join(&name).display()));

    scene.files.write(&format!("data/{name}"), fs::read(FLEET).unwrap());
    lock().exits(2).says(&format!("and the host is {other}"));

    // This host is not what it says, so a script stands in for the other processor's binary.
    let shipped = format!("#!/bin/sh\nexec {FLEET} \"$@\"\n");
    scene.files.write(&format!("release/lib/{name}"), &shipped);
    lock().exits(0);
    let uploaded = scene.bed.path("den", "/home/op/.local/state/llama-fleet/test/bin/fleet");
    assert_eq!(fs::read_to_string(uploaded).unwrap(), shipped);
}

#[test]
fn a_server_on_a_card_is_restarted_started_and_rolled_back_with_no_lock() {
    let scene = scene!(&["den"], "none");
    pretend(&scene, "radeon-beside-raphael");
    scene.bed.sh("den", "echo 0000:0b:00.0 >/tmp/vulkan").exits(0);
    with_backend(&scene, "vulkan");
    scene.apply();
    scene.files.profile("chat", "runtime: stand-in\nctx_size: 768");
    scene.apply();
    assert!(!scene.files.path("fleet/fleet.lock").exists());
    scene.fleet("stop chat").exits(0);
    for command in ["start chat", "restart chat", "rollback chat --yes"] {
        scene.fleet(command).exits(0).says("chat's fit was not checked; run `fleet lock`");
    }
    assert_eq!(scene.context("den"), Some(512));
}
