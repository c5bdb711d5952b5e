//! How an import fits into the fleet that is there, or starts one.

use serde_json::json;

use crate::support::workspace::{TWO_CARDS, Workspace};
use crate::{FAR_FLEET, assert_note, case, keys, profiles, tried};

const LINE: &str = "/opt/llama/bin/llama-server -m /m/a.gguf -c 4096 -ngl 99";

fn without_fleet(name: &str) -> Workspace {
    let (files, _) = case(name, "");
    std::fs::remove_dir_all(files.path("fleet")).unwrap();
    files
}

#[test]
fn it_starts_a_fleet_whose_files_name_their_schemas() {
    let files = without_fleet("small");
    files.fleet("import small.env --dry-run").exits(0).says("Would write 1 profile");
    assert!(!files.path("fleet").exists());

    let report = files.fleet("import small.env --format json").exits(0).json();
    assert_eq!(report["files"], json!(["fleet/fleet.yaml", "fleet/profiles/small.yaml"]));
    assert!(
        files.read("fleet/profiles/small.yaml").starts_with("# yaml-language-server: $schema=../../schemas/profile")
    );
    assert!(files.path("schemas/profile.schema.json").exists());
    assert!(files.read("fleet/fleet.yaml").contains("bin: /opt/llama/bin/llama-server"));
    assert!(files.read("fleet/fleet.yaml").contains("policy:\n  require_ancestor: true"));
}

#[test]
fn a_new_fleet_has_the_kind_of_units_that_can_replace_the_imported_one() {
    for (name, mode) in [("template", "systemd: system"), ("router", "systemd: user")] {
        let files = without_fleet(name);
        files.fleet("import . --fleet elsewhere").exits(0).says("fleet lock --fleet elsewhere");
        assert!(files.read("elsewhere/fleet.yaml").contains(mode));
    }
}

#[test]
fn a_profile_is_never_overwritten() {
    let (files, _) = case("small", FAR_FLEET);
    files.fleet("import small.env").exits(0);
    files.fleet("import small.env").exits(0).says("says this already");
    let fleet_yaml = files.read("fleet/fleet.yaml");

    files.profile("small", "# Mine.\n").write("small.env", files.read("small.env").replace("/opt/llama", "/opt/other"));
    files.fleet("import small.env").exits(1).says("not written, as fleet/profiles/small.yaml exists");
    assert_eq!(
        (files.read("fleet/profiles/small.yaml"), files.read("fleet/fleet.yaml")),
        ("# Mine.\n".into(), fleet_yaml)
    );
    files.fleet("import small.env --name second").exits(0).says("added the runtime `other`");
}

#[test]
fn a_new_runtime_changes_no_other_profile_and_no_other_byte() {
    let old = format!("\u{feff}# Ours.\n{TWO_CARDS}").replace('\n', "\r\n");
    let files = Workspace::new(&old);
    files.profile("old", "model: /m.gguf\nctx: 4k\nport: 1");
    let before = files.fleet("command old").exits(0).stdout;
    files.fleet("import -- /opt/fork/build/bin/llama-server -m /m/new.gguf -c 512").exits(0);

    assert_eq!(files.fleet("command old").exits(0).stdout, before);
    files.fleet("command new").exits(0).says("/opt/fork/build/bin/llama-server");
    let new = files.read("fleet/fleet.yaml");
    assert!(new.starts_with(&old) && !new.replace("\r\n", "").contains('\n'), "{new:?}");
}

#[test]
fn a_runtime_that_has_no_safe_place_is_a_gap() {
    let fleet_yaml = "hosts: {den: {ssh: den}}\nruntimes: &all {a: {bin: /a, backend: cpu}}\nx-copy: *all\n";
    let files = Workspace::new(fleet_yaml);
    let report = files.fleet(&format!("import --format json -- {LINE}")).exits(0).json();
    assert_eq!(
        (&report["profiles"][0]["gaps"], files.read("fleet/fleet.yaml")),
        (&json!(["runtime"]), fleet_yaml.into())
    );
}

#[test]
fn among_several_hosts_one_is_named_and_only_it_gains_the_runtime() {
    let files = Workspace::new(
        "hosts:\n  den: {ssh: den}\n  attic:\n    ssh: attic\nruntimes: {cpu: {bin: /b, backend: cpu}}\n",
    );
    files.fleet(&format!("import -- {LINE}")).exits(2).says("`--host` and one of attic, den");
    files.fleet(&format!("import --host atic -- {LINE}")).exits(2).says("did you mean `attic`?");
    files.fleet(&format!("import --host attic -- {LINE}")).exits(0);
    assert_eq!(keys(&files.read("fleet/profiles/a.yaml"))["host"], "attic");
    let hosts = keys(&files.read("fleet/fleet.yaml"))["hosts"].clone();
    assert_eq!(
        (&hosts["attic"]["runtimes"]["llama"]["bin"], &hosts["den"]),
        (&json!("/opt/llama/bin/llama-server"), &json!({"ssh": "den"}))
    );
}

#[test]
fn the_fleets_defaults_do_not_change_what_the_original_meant() {
    let files = Workspace::new(&format!(
        "{TWO_CARDS}defaults: {{cache_type_k: q4_0, bind: 0.0.0.0, gpus: [1], sampling: {{top_k: 5}}}}\n"
    ));
    files.fleet(&format!("import -- {LINE}")).exits(0);
    let line = files.fleet("command a").exits(0).says("--host 127.0.0.1").says("--device CUDA0,CUDA1").stdout;
    assert!(!line.contains("q4_0") && !line.contains("--top-k"), "{line}");
}

#[test]
fn hidden_defaults_are_those_of_the_runtimes_own_build() {
    let defaults = |build: &str| {
        let files = Workspace::new(&TWO_CARDS.replace("2026-12", build));
        let profile = profiles(&tried(&files, "-- /opt/llama/bin/llama-server -m /m/a.gguf")).remove(0);
        json!([profile["port"], profile["parallel"], profile["ctx_size"]])
    };
    assert_eq!(defaults("b6441"), json!([8080, null, 4096]));
    assert_eq!(defaults("2026-12"), json!([9931, 4, "TODO"]));
}

#[test]
fn a_command_may_be_words_a_quoted_line_or_only_flags() {
    let files = Workspace::new(TWO_CARDS);
    let line = "CUDA_VISIBLE_DEVICES=1 nohup llama-server --ctx_size=32k -m '/m/a b.gguf' -fa -ctk Q8_0";
    let words = tried(&files, &format!("-- {line}"));
    let profile = &profiles(&words)[0];
    assert_eq!(json!([profile["ctx_size"], profile["model"], profile["gpus"]]), json!([32768, "/m/a b.gguf", [1]]));
    assert_note(
        &words,
        "review",
        "the command:null the profile has what was meant, but `--ctx-size` must be plain digits",
    );
    assert_eq!(profiles(&tried(&files, &format!("-- \"$ {line} &\""))), profiles(&words));
    assert_eq!(
        profiles(&tried(&files, "-- -m a.gguf -c 8"))[0]["model"],
        files.path("a.gguf").canonicalize().unwrap_or(files.path("a.gguf")).to_str().unwrap()
    );
}

#[test]
fn what_cannot_be_imported_says_why() {
    let (files, _) = case("swap", FAR_FLEET);
    files.fleet("import llama-swap.yaml --name one").exits(2).says("several: notes, coder");
    files.fleet("import missing.sh").exits(2).says("cannot import missing.sh");
    files
        .write("backup.sh", "#!/bin/sh\nrsync -a /srv /mnt\n")
        .fleet("import backup.sh")
        .exits(1)
        .says("no server was found");
    files
        .write("torn.sh", "A=1\nllama-server -m 'a.gguf\n")
        .fleet("import torn.sh")
        .exits(2)
        .says("torn.sh:2: this `'` is never closed");
    files.write("pod.yaml", "kind: Pod\n").fleet("import pod.yaml").exits(1).says("neither Compose's");
    files.write("model.gguf", b"GGUF\x03\0\0\0").fleet("import model.gguf").exits(2).says("not a text file");
    assert!(!files.path("fleet/profiles").exists());
}

#[test]
fn a_server_that_had_cards_never_ends_up_on_the_cpu_in_silence() {
    let files = Workspace::new(FAR_FLEET);
    files
        .write("two.sh", format!("/opt/llama/bin/llama-server -m /m/b.gguf --port 1 &\n{LINE}"))
        .fleet("import two.sh")
        .exits(0);
    assert!(files.read("fleet/fleet.yaml").contains("backend: TODO"));

    let files = Workspace::new(&TWO_CARDS.replace("backend: cuda", "backend: cpu"));
    assert_note(&tried(&files, &format!("-- {LINE}")), "review", "the command:null the original asked for cards");
}

#[test]
fn cards_that_were_chosen_by_uuid_get_their_indices_from_the_lock() {
    let files = Workspace::new(FAR_FLEET);
    let gpus_of = |cards: &str, flags: &str| {
        files.write("run.sh", format!("CUDA_VISIBLE_DEVICES={cards} llama-server -m /m.gguf -c 512 {flags}"));
        profiles(&tried(&files, "run.sh"))[0]["gpus"].clone()
    };
    assert_eq!(gpus_of("GPU-cc33", ""), "TODO");

    let cards =
        ["aa11", "bb22", "cc33"].map(|id| json!({"name": "RTX 3090", "total_mib": 24576, "uuid": format!("GPU-{id}")}));
    let site = json!({"fleet": "test", "manager": "system", "state_dir": "/var/lib/llama-fleet/test"});
    let den = json!({"access": {"ssh": "den", "site": site}, "facts": {"gpus": cards}});
    files.write("fleet/fleet.lock", json!({"version": 1, "hosts": {"den": den}}).to_string());
    assert_eq!(gpus_of("GPU-cc33,GPU-aa", ""), json!([2, 0]));
    assert_eq!(gpus_of("GPU-cc33,GPU-bb22", "--device CUDA1"), json!([1]));
    assert_eq!(gpus_of("GPU-dd44", ""), "TODO");
}
