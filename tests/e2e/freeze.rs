//! Records what this release offers and stores, for later ones to be tested against.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::released::{HOSTS, copy_contents, furnish};
use crate::scene::{Scene, eventually, prefix_of, scene};
use crate::support::hub::Hub;
use crate::support::released::{self, OF_HOSTS, OF_SAMPLE};
use crate::support::repository;
use crate::support::run::run;
use crate::support::workspace::Workspace;

const FLEET_YAML: &str = "\
version: 1
name: home
hosts:
  den: {ssh: op@den, ssh_args: [-F, ssh_config], model_dir: /srv/models}
  box: {ssh: root@box, ssh_args: [-F, ssh_config], model_dir: /srv/models, systemd: system}
runtimes:
  cpu: {bin: /opt/llama/bin/llama-server, backend: cpu}
  built: {source: {git: 'file:///srv/wrapper', rev: b1, patches: [mark.patch]}, backend: cpu}
  packed: {url: 'ARCHIVE', backend: cpu}
notify: {url: 'http://127.0.0.1:9/hook'}
defaults: {host: den, runtime: cpu, model: small.gguf, port: 7001, ctx_size: 512, cache_ram: 0, threads: 1}
";

/// Its `llama-server` is a script, so that what a host stores of it is text.
const PROJECT: &str = r#"set -e; mkdir /srv/wrapper; cd /srv/wrapper
printf '#!/bin/sh\nexec /opt/llama/bin/llama-server "$@"\n' >llama-server; chmod +x llama-server
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.14)
project(wrapper NONE)
add_custom_target(llama-server COMMAND install -D ${CMAKE_SOURCE_DIR}/llama-server bin/llama-server)
END
git init -q; git add .; git -c user.name=test -c user.email=test@example.org commit -qm first; git tag b1
tar -czf /srv/wrapper.tar.gz llama-server; sed -i '1a # Patched.' llama-server; git diff"#;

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
        let small =
            r"! -path '*/bin/fleet*' ! -name reserve \( ! -path '*/downloads/*' -o -path '*/downloads/build-*' \)";
        let kept =
            format!("find {state} {units} -regex '.*\\(fleet\\|llama\\)-.*' ! -type d {small} ! -name build.log");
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

/// Leaves one of everything that is stored, but for an image: generations, a hold, secrets, a shipped file, pins, builds, a
/// gateway, a record, measurements and trials.
fn deploy(scene: &Scene) {
    let hub = Hub::start_with(scene.bed.on_network("python3"), crate::fetch::GATEWAY, None);
    hub.publish("acme/small", "main", &[("small-F16.gguf", &scene.model)]);
    let chat = "chat_template_file: chat.jinja\nenv: {MTMD_NOTE: {file: /etc/llama.key}}\n";
    let template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n";
    scene.files.write("fleet/mark.patch", scene.bed.sh("box", PROJECT).exits(0).stdout);
    let archive =
        hub.release("any", &[("wrapper.tar.gz", &fs::read(scene.bed.path("box", "/srv/wrapper.tar.gz")).unwrap())]);
    scene.files.set_fleet(&FLEET_YAML.replace("ARCHIVE", &archive[0]));
    scene.set_usual_gateway("box", "hold: 5m");
    scene.files.write("fleet/chat.jinja", template).profile("chat", chat);
    let in_turn = "state: on-demand\nservice: {keep_cache: true, idle_timeout: 30m}";
    scene.files.profile("night", &format!("host: box\nport: 7004\nruntime: built\n{in_turn}\n"));
    scene.files.profile("spare", "host: box\nport: 7005\nruntime: packed\nstate: stopped\n");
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
    eventually(|| scene.bed.path("den", HOSTS[0][2]).join("fleet-data/record/samples/chat.jsonl").metadata().ok());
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
