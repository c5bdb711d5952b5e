//! Hosts as an earlier release left them, taken over by this one; and the freezing of this release for later ones.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::scene::{Scene, eventually, prefix_of, scene};
use crate::support::hub::Hub;
use crate::support::released::{self, OF_HOSTS, OF_SAMPLE, releases};
use crate::support::repository;
use crate::support::run::{FLEET, run};
use crate::support::workspace::Workspace;

/// Each host, the account that deploys to it, its state folder and its units.
const HOSTS: [[&str; 4]; 2] = [
    ["den", "op", "/home/op/.local/state/llama-fleet/home", "/home/op/.config/systemd/user"],
    ["box", "root", "/var/lib/llama-fleet/home", "/etc/systemd/system"],
];

const FLEET_YAML: &str = "\
version: 1
name: home
hosts:
  den: {ssh: op@den, ssh_args: [-F, ssh_config], model_dir: /srv/models}
  box: {ssh: root@box, ssh_args: [-F, ssh_config], model_dir: /srv/models, systemd: system}
runtimes:
  cpu: {bin: /opt/llama/bin/llama-server, backend: cpu}
defaults: {host: den, model: small.gguf, port: 7001, ctx_size: 512, cache_ram: 0, threads: 1}
";

/// Gives the hosts the files that the fleet names.
fn furnish(scene: &Scene) {
    for [host, ..] in HOSTS {
        scene.link_usual_paths(host);
        scene.bed.sh(host, "echo not-a-real-key >/etc/llama.key").exits(0);
    }
    fs::copy(scene.bed.ssh_config(), scene.files.path("fleet/ssh_config")).unwrap();
}

fn copy_contents(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    run(Command::new("cp").args(["-R", "--no-target-directory"]).args([from, to])).exits(0);
}

#[test]
fn their_servers_boot_and_are_reported_rolled_back_and_removed() {
    for release in releases() {
        let scene = scene!(&["den", "box"], "user");
        copy_contents(&release.join("deployed"), &scene.files.path("fleet"));
        furnish(&scene);
        for [host, account, state, _] in HOSTS {
            copy_contents(&release.join("hosts").join(host), &scene.bed.path(host, "/"));
            let upgrade = format!("install -D {FLEET} {state}/bin/fleet; echo 0.0.0 >{state}/bin/fleet.id");
            scene.bed.sh(host, &format!("{upgrade}; chown -R {account}: {state}; chown -R op: /home/op")).exits(0);
            scene.bed.reboot(host);
        }
        for (name, state) in [("chat", "ready"), ("keyed", "ready"), ("held", "stopped")] {
            scene.status_when(name, |row| row["state"] == state);
        }
        assert_eq!(scene.context("den"), Some(1024));
        scene.assert_answers("den");
        for command in OF_HOSTS {
            released::assert_keeps_fields(&release, command, &scene.fleet(&format!("{command} --format json")).json());
        }

        // The binary and the model are other files than those that it was deployed with.
        eventually(|| (scene.fleet("rollback --host den --yes --no-undo").status == 0).then_some(()));
        assert_eq!(scene.context("den"), Some(512));
        scene.fleet("apply --yes --no-undo").exits(0);
        scene.fleet("plan --check").exits(0);
        scene.fleet("down --yes").exits(0);
        for [host, _, state, _] in HOSTS {
            assert!(scene.server_pids(host).is_empty() && !scene.bed.path(host, state).exists());
        }
    }
}

#[test]
#[ignore = "scripts/freeze runs it, once for each release"]
fn freeze_this_release() {
    let release = released::folder().join(env!("CARGO_PKG_VERSION"));
    assert!(!release.exists(), "{} is frozen already; raise the version in Cargo.toml", release.display());
    let scene = scene!(&["den", "box"], "user");
    deploy(&scene);

    let frozen = tempfile::tempdir().unwrap();
    let write = |path: &Path, text: &str| llama_fleet::base::files::write(path, text.as_bytes(), 0o644).unwrap();
    write(
        &frozen.path().join("interface.txt"),
        &released::interface().into_iter().map(|line| line + "\n").collect::<String>(),
    );
    let sample = Workspace::sample();
    for command in OF_SAMPLE {
        write(&released::report_path(frozen.path(), command), &released::report_on_sample(&sample, command).stdout);
    }
    for command in OF_HOSTS {
        write(&released::report_path(frozen.path(), command), &scene.fleet(&format!("{command} --format json")).stdout);
    }
    copy_contents(&repository().join("fleet"), &frozen.path().join("sample"));
    copy_contents(&scene.files.remove("fleet/ssh_config").path("fleet"), &frozen.path().join("deployed"));
    for [host, _, state, units] in HOSTS {
        let kept = format!("find {state} {units} -path '*fleet*' ! -type d ! -path '*/bin/*' ! -name reserve");
        let archive = scene.bed.path(host, "/root/kept.tar");
        scene.bed.sh(host, &format!("{kept} | tar --create --file /root/kept.tar --files-from -")).exits(0);
        let folder = frozen.path().join("hosts").join(host);
        fs::create_dir_all(&folder).unwrap();
        run(Command::new("tar").args(["--extract", "--no-same-owner", "--file"]).arg(archive).current_dir(folder))
            .exits(0);
    }
    remove_this_machine(frozen.path(), &scene);
    copy_contents(frozen.path(), &release);
}

/// Leaves one of everything that is stored: generations, a hold, a secret, a shipped file, a pin, measurements and trials.
fn deploy(scene: &Scene) {
    let hub = Hub::start_with(scene.bed.on_network("python3"), crate::fetch::GATEWAY, None);
    hub.publish("acme/small", "main", &[("small-F16.gguf", &scene.model)]);
    let chat = "chat_template_file: chat.jinja\nenv: {MTMD_NOTE: {file: /etc/llama.key}}\n";
    let template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n";
    scene.files.set_fleet(FLEET_YAML).write("fleet/chat.jinja", template).profile("chat", chat);
    scene.files.profile("held", "port: 7002\nbind: 0.0.0.0\n");
    scene.files.profile("keyed", "host: box\napi_key_file: /etc/llama.key\nverify: {prompt: Name a colour.}\n");
    scene.files.profile("remote", "model: hf:acme/small:F16\nstate: stopped\n");
    furnish(scene);
    run(&mut crate::fetch::controller(scene, &hub, "lock")).exits(0);
    scene.apply();
    scene.files.profile("chat", &format!("{chat}ctx_size: 1k\n"));
    scene.apply();
    for command in ["tune chat --vary ubatch_size=64 --prompt 32 --generate 8 --yes", "lock --measure", "stop held"] {
        scene.fleet(command).exits(0);
    }
    // So that the plan has a change in it.
    scene.files.profile("chat", &format!("{chat}ctx_size: 2k\n"));
}

/// Links on the hosts lead to the cache of whoever runs this, whose name and folders are no part of a release.
fn remove_this_machine(folder: &Path, scene: &Scene) {
    let prefix = prefix_of(&scene.server).display().to_string();
    let account = format!("@{}", llama_fleet::base::machine::machine_name());
    for path in run(Command::new("find").arg(folder).args(["-type", "f"])).stdout.lines() {
        let text = fs::read_to_string(path).unwrap().replace(&prefix, "/opt/llama").replace(&account, "@laptop");
        fs::write(path, text.replace(scene.model.to_str().unwrap(), "/srv/models/small.gguf")).unwrap();
    }
}
