//! Units under real systemd: text arrives whole, and the hardening holds.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::json;

use crate::scene::{PORT, Scene, scene};
use crate::support::seeded;

/// What systemd, a shell or YAML would each take for their own, and then seeded random text.
fn awkward_texts() -> Vec<String> {
    let known = [
        r#"{"s":"a\nb\"c"}"#,
        r"blk\.\d+\b\s",
        "a%hb%z",
        "$NOPE",
        "${HOME}",
        ";",
        "it's",
        "a\\",
        "",
        " ",
        "one\ntwo\r\n",
        "# no",
        "~/x",
        "`id`",
        "é\u{fffe}\u{85}\u{7f}😀",
    ];
    let mut runner = proptest::test_runner::TestRunner::new(seeded(1));
    let random = (0..60).map(|_| prop_oneof!["[ -~]{0,12}", "[^\\x00]{1,8}"].new_tree(&mut runner).unwrap().current());
    known.into_iter().map(String::from).chain(random).collect()
}

fn of_process(scene: &Scene, pid: u64, file: &str) -> Vec<String> {
    scene
        .bed
        .sh("den", &format!("cat /proc/{pid}/{file}"))
        .exits(0)
        .stdout
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

fn text_arrives_byte_for_byte(systemd: &str) {
    let scene = scene!(&["den"], systemd);
    let texts = awkward_texts();
    let extra_args: Vec<&str> = texts.iter().flat_map(|text| ["--reverse-prompt", text]).collect();
    let env: serde_json::Map<_, _> =
        texts.iter().enumerate().map(|(index, text)| (format!("TEXT_{index}"), json!(text))).collect();
    // JSON is YAML, once the characters that YAML will not take raw are escaped.
    let escape =
        |c: char| if c.is_ascii() && c != '\u{7f}' { c.to_string() } else { format!("\\U{:08x}", u32::from(c)) };
    let profile: String = json!({"extra_args": extra_args, "env": env}).to_string().chars().map(escape).collect();
    scene.files.profile("chat", &profile);
    scene.apply();

    let pid = scene.server_pids("den")[0];
    assert!(
        of_process(&scene, pid, "cmdline")
            .ends_with(&extra_args.iter().map(|word| word.to_string()).collect::<Vec<_>>())
    );
    assert_eq!(json!(of_process(&scene, pid, "cmdline")), scene.fleet("command chat --format json").json()["argv"]);
    let environment = of_process(&scene, pid, "environ");
    for (index, text) in texts.iter().enumerate() {
        assert!(environment.contains(&format!("TEXT_{index}={text}")), "{text:?}");
    }
    assert_eq!(scene.plan(), [""; 0]);
}

#[test]
fn text_arrives_byte_for_byte_in_a_user_unit() {
    text_arrives_byte_for_byte("user");
}

#[test]
fn text_arrives_byte_for_byte_without_systemd() {
    text_arrives_byte_for_byte("none");
}

#[test]
fn system_units_verify_are_hardened_and_keep_keys_out_of_sight() {
    let scene = scene!(&["den"], "system");
    scene
        .bed
        .sh("den", r"umask 077; printf '# ours\r\nopen-sesame \r\n' >/etc/chat.key; echo hush-hush >/etc/token")
        .exits(0);
    scene.files.profile("chat", "api_key_file: /etc/chat.key\napi_prefix: /llm\nenv: {HF_TOKEN: {file: /etc/token}}\nservice: {unit: {Nice: 5, After: sshd.service}}");
    scene.edit_fleet("systemd: system}", "systemd: system, gpus: [{card: RTX 3090}]}");
    scene
        .edit_fleet("runtimes:\n", &format!("runtimes:\n  cuda: {{bin: {}, backend: cuda}}\n", scene.server.display()));
    scene.files.profile("card", "runtime: cuda\nstate: stopped");
    let applied = scene.apply();
    scene.fleet("lock").exits(0);

    scene.bed.sh("den", "cd /etc/systemd/system; systemd-analyze verify --recursive-errors=no fleet-*.service llama-fleet-test.service").exits(0);
    for (unit, most) in [("chat", 25), ("card", 40)] {
        scene.bed.sh("den", &format!("systemd-analyze security --threshold={most} fleet-{unit}.service")).exits(0);
    }
    let pid = scene.server_pids("den")[0];
    assert_ne!(scene.bed.sh("den", &format!("stat -c %u /proc/{pid}")).stdout.trim(), "0");
    assert_eq!(scene.bed.sh("den", &format!("ps -o nice= {pid}")).stdout.trim(), "5");
    assert!(of_process(&scene, pid, "environ").contains(&"HF_TOKEN=hush-hush".into()));

    let props =
        |key: &str| scene.curl("den", &format!("-H 'Authorization: Bearer {key}' http://127.0.0.1:{PORT}/llm/props"));
    assert!(props("open-sesame").is_some() && props("# ours").is_none());
    let seen = scene.bed.sh("den", "ps -eo args ww; systemctl show fleet-chat; cat /etc/systemd/system/fleet-*; journalctl; grep -rI '' /var/lib/llama-fleet");
    let seen = [
        seen.stdout,
        applied.stdout,
        applied.stderr,
        scene.files.read("fleet/fleet.lock"),
        scene.fleet("plan --format json").stdout,
    ]
    .concat();
    assert!(seen.contains("chat.key") && !seen.contains("open-sesame") && !seen.contains("hush-hush"));

    scene.bed.sh("den", "echo new-key >/etc/chat.key").exits(0);
    assert_eq!(scene.plan(), ["restart chat"]);
    scene.apply();
    assert!(props("new-key").is_some() && props("open-sesame").is_none());
    scene.bed.sh("den", "echo '# none' >/etc/chat.key").exits(0);
    scene.fleet("apply --yes").exits(1).says("holds no key");
    assert!(props("new-key").is_some());
}

#[test]
fn the_sample_fleets_units_verify() {
    let scene = scene!(&["den"], "user");
    let home = |path: &str| scene.bed.path("den", &format!("/home/op/{path}"));
    std::fs::create_dir_all(home(".local/state/llama-fleet/sample/bin")).unwrap();
    std::os::unix::fs::symlink(crate::support::run::FLEET, home(".local/state/llama-fleet/sample/bin/fleet")).unwrap();
    for name in ["small", "moe", "fork"].map(|name| format!("fleet-{name}.service")) {
        std::fs::copy(crate::support::repository().join("units/den").join(&name), home(&name)).unwrap();
        assert_eq!(
            scene
                .bed
                .ssh("den", &format!("systemd-analyze --user verify --recursive-errors=no ./{name}"))
                .exits(0)
                .stderr,
            ""
        );
    }
}

#[test]
fn a_shipped_template_reaches_the_host_and_editing_it_restarts_the_server() {
    let scene = scene!(&["den"], "user");
    let template = |word: &str| {
        format!("\u{feff}{word}\r\n{{% for message in messages %}}{{{{ message.content }}}}{{% endfor %}}")
    };
    scene
        .files
        .write("fleet/chat.jinja", template("first"))
        .profile("chat", "chat_template_file: chat.jinja\njinja: true");
    scene.apply();
    assert!(scene.get("den", PORT, "/props").unwrap()["chat_template"].as_str().unwrap().starts_with("first\n"));
    scene.files.write("fleet/chat.jinja", template("second"));
    assert_eq!(scene.plan(), ["restart chat"]);
    scene.apply();
    assert!(scene.get("den", PORT, "/props").unwrap()["chat_template"].as_str().unwrap().starts_with("second\n"));
    assert_eq!(scene.bed.sh("den", "find /home/op -name chat.jinja | wc -l").stdout.trim(), "1");
}

#[test]
fn system_units_are_deployed_through_sudo_and_home_stays_the_logins() {
    let scene = scene!(&["den"], "system");
    scene.edit_fleet("root@den", "op@den");
    scene.bed.ssh("den", &format!("ln -s {} model.gguf", scene.model.display())).exits(0);
    scene.files.profile("chat", "model: ~/model.gguf");
    scene.fleet("apply --yes").exits(2).says("`sudo` without a password");

    scene.bed.sh("den", "echo 'op ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers; chmod 440 /etc/sudoers").exits(0);
    scene.apply();
    assert_eq!(scene.get("den", PORT, "/props").unwrap()["model_path"], "/home/op/model.gguf");
    assert_eq!(scene.bed.sh("den", "stat -c %U /var/lib/llama-fleet/test/bin/fleet").stdout, "root\n");
    scene.make_local("system");
    scene.bed.ssh("den", &scene.local_fleet("plan --check")).exits(0);
    scene.bed.ssh("den", &scene.local_fleet("down --yes")).exits(0);
    assert_eq!(scene.context("den"), None);
}
