//! What `plan` finds on a host that lint could not.

use crate::scene::scene;

#[test]
fn edits_to_a_unit_are_found_and_undone() {
    let scene = scene!(&["den"], "system");
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    let on_host = |script: &str| scene.bed.sh("den", &format!("cd /etc/systemd/system; {script}")).exits(0);

    on_host("cp fleet-chat.service /tmp/unit; sed -i 's/--ctx-size 512/--ctx-size 256/' fleet-chat.service");
    scene.fleet("plan --check").exits(1).says("its unit was edited");
    on_host("systemctl daemon-reload; systemctl restart fleet-chat; cp /tmp/unit fleet-chat.service");
    assert_eq!(scene.status("chat")["drift"][0], "it runs with other arguments");
    assert_eq!(scene.plan(), ["restart chat"]);
    scene.apply();
    assert_eq!(scene.context("den"), Some(512));

    on_host("systemctl stop fleet-chat; systemctl disable llama-fleet-test");
    scene.fleet("plan --check").exits(1).says("start   chat").says("at boot");
    scene.apply();
    scene.fleet("plan --check").exits(0);

    on_host(
        "mkdir fleet-chat.service.d; printf '[Service]\\nNice=3\\n' >fleet-chat.service.d/mine.conf; systemctl daemon-reload",
    );
    scene.fleet("plan --check").exits(1).says("the drop-in /etc/systemd/system/fleet-chat.service.d/mine.conf");
    scene.fleet("down --yes").exits(0);
    on_host("test -f fleet-chat.service.d/mine.conf");
}

#[test]
fn a_build_that_could_not_be_copied_and_was_replaced_leaves_no_way_back() {
    let scene = scene!(&["den"], "user");
    let wrapper = format!(
        "mkdir -p build; printf '#!/bin/sh\\n{} \"$@\"\\n' >build/server; chmod +x build/server; touch build/libllama.so",
        scene.server.display()
    );
    scene.bed.ssh("den", &wrapper).exits(0);
    scene.edit_fleet("runtimes:\n", "runtimes:\n  mine: {bin: ~/build/server, backend: cpu}\n");
    scene.edit_fleet("systemd: user", "systemd: user, download_dir: /etc/not-writable");
    scene.files.profile("chat", "runtime: mine");
    scene.apply().says("no copy of /home/op/build/server was kept");
    let before = scene.server_pids("den");

    scene.bed.ssh("den", "echo rebuilt >build/libllama.so").exits(0);
    scene.fleet("plan").exits(0).says("restart chat").says("no way back: /home/op/build/libllama.so");
    scene.fleet("apply --yes").exits(1).says("--no-undo");
    assert_eq!(scene.server_pids("den"), before);
    scene.fleet("apply --yes --no-undo").exits(0);
    // The wrapper does not `exec`, and its server must be ended all the same.
    let after = scene.server_pids("den");
    assert!(after.len() == 1 && after != before);
    scene.fleet("plan --check").exits(0);
}

#[test]
fn files_must_be_present_whole_and_usable() {
    let scene = scene!(&["den"], "system");
    let model = scene.model.display();
    scene.bed.sh("den", &format!("head -c 5000000 {model} >/srv/part.gguf; mkdir -m 700 /srv/private; ln -s {model} /srv/private/model.gguf")).exits(0);
    let refused = |profile: &str, text: &str| {
        scene.files.profile("chat", profile);
        scene.fleet("apply --yes").exits(1).says(text);
    };
    refused("model: /srv/absent.gguf", "/srv/absent.gguf");
    scene.edit_fleet("runtimes:\n", "runtimes:\n  plain: {bin: /etc/hostname, backend: cpu}\n");
    refused("runtime: plain", "cannot ask /etc/hostname for its flags: Permission denied");
    refused("model: /srv/part.gguf", "/srv/part.gguf");
    refused("model: /srv/private/model.gguf", "the unit's account cannot open /srv/private");
    refused("service: {user: nobody-here}", "there is no account `nobody-here`");
    refused("api_key_file: /etc/absent.key", "cannot read /etc/absent.key");
    refused("bind: 192.0.2.1\nallow: {public-without-key: a test}", "cannot listen on 192.0.2.1");
    scene.bed.sh("den", "mkdir /etc/llama.cpp; touch /etc/llama.cpp/config.ini").exits(0);
    refused("", "/etc/llama.cpp/config.ini");
    assert!(!scene.bed.path("den", "/etc/systemd/system/fleet-chat.service").exists());
    scene.files.profile("chat", "runtime: stand-in\nservice: {user: op}\nallow: {host-config-ini: it is empty}");
    scene.apply();
    assert_eq!(scene.bed.sh("den", &format!("stat -c %U /proc/{}", scene.status("chat")["pid"])).stdout, "op\n");
}
