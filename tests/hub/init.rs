//! `fleet init` on this machine, with a home folder of its own. `tests/e2e/init.rs` has machines that are bare, or have cards.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::Value;

use crate::skeleton;
use crate::support::hub::split_model;
use crate::support::real;
use crate::support::run::{Ran, fleet, run};
use crate::support::workspace::Workspace;

fn empty() -> Workspace {
    let files = Workspace::new("");
    fs::remove_dir_all(files.path("fleet")).unwrap();
    files
}

fn home_command(files: &Workspace, args: &str) -> Command {
    let mut command = fleet();
    command.env_clear().env("HOME", files.root()).current_dir(files.root()).args(shlex::split(args).unwrap());
    command
}

fn at_home(files: &Workspace, args: &str) -> Ran {
    run(&mut home_command(files, args))
}

fn link(files: &Workspace, relative: &str, to: &std::path::Path) {
    fs::create_dir_all(files.path(relative).parent().unwrap()).unwrap();
    symlink(to, files.path(relative)).unwrap();
}

fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_finds_models_in_the_caches_and_writes_a_fleet_that_is_clean_and_locked() {
    let files = empty();
    link(&files, "llama.cpp/build-cpu/bin/llama-server", &real::llama_server_build("9222"));
    for shard in llama_fleet::llama::gguf::shard_paths(split_model().to_str().unwrap()) {
        let name = shard.rsplit('/').next().unwrap();
        link(
            &files,
            &format!(".cache/huggingface/hub/models--acme--small/snapshots/c0ffee/F16/{name}"),
            shard.as_ref(),
        );
    }
    link(&files, ".cache/llama.cpp/It's #1: Qwen.gguf", &skeleton("qwen3-0.6b-q8_0"));
    for name in [
        "nomic-embed-f16",
        "mmproj-gemma3-12b-f16",
        "lora-llama31-8b-f16",
        "eagle3-llama31-8b-f16",
        "dspark-qwen35-9b-q8_0",
    ] {
        link(&files, &format!("models/{name}.gguf"), &skeleton(name));
    }
    link(&files, "models/again", &files.path("models"));
    files.write("models/cut.gguf", "GGUF");

    let ran = at_home(&files, "init --models ~/models --models .cache --format json")
        .exits(0)
        .says("cut.gguf: the file is truncated");
    assert_eq!(column(&ran.json()["profiles"], "name"), ["small", "it-s-1-qwen", "nomic-embed-f16"]);
    assert_eq!(column(&ran.json()["profiles"], "state"), ["running", "stopped", "stopped"]);
    assert!(files.read("fleet/profiles/nomic-embed-f16.yaml").contains("embeddings: true"));
    for check in ["lint --strict", "fit", "lock --check"] {
        at_home(&files, check).exits(0);
    }
    for (file, folder) in [("fleet/fleet.yaml", "fleet"), ("fleet/profiles/small.yaml", "fleet/profiles")] {
        let schema = files.read(file).lines().next().unwrap().split_once("$schema=").unwrap().1.to_owned();
        assert!(files.path(folder).join(schema).is_file(), "{file}");
    }

    let by_itself =
        at_home(&files, "init --fleet other --format json").exits(0).says("fleet apply --fleet other").json();
    assert!(column(&by_itself["profiles"], "model").iter().any(|model| model.starts_with("~/.cache/huggingface/hub/")));
}

#[test]
fn it_overwrites_nothing_and_leaves_nothing_when_it_refuses() {
    let files = empty();
    let init =
        format!("init --bin {} --models {}", real::llama_server_build("6441").display(), real::small_model().display());
    at_home(&files, "init --bin /no/llama-server").exits(2).says("there is no /no/llama-server");
    at_home(&files, "init --bin /bin/true").exits(2).says("`--bin` takes the path of llama-server");
    at_home(&files, "init --models nowhere").exits(2).says("cannot look for models in");
    at_home(&files, "init --ssh den --models here").exits(2).says("is relative");
    at_home(&files, "init --ssh 'den -p 22'").exits(2).says("go in `--ssh-arg`");
    let second_shard = split_model().with_file_name("small-00002-of-00003.gguf");
    at_home(&files, &format!("init --models {}", second_shard.display())).exits(2).says("name the first shard");
    at_home(&files, "init --models /bin/true").exits(2).says("GGUF");
    at_home(&files, &format!("{init} --env 'A B=1'")).exits(2).says("cannot be a variable's name");
    at_home(&files, &format!("{init} --env CUDA_VISIBLE_DEVICES=0")).exits(2).says("belongs to fleet");
    assert_eq!(fs::read_dir(files.root()).unwrap().count(), 0);

    let profile = "fleet/profiles/smollm2-135m-instruct-f16.yaml";
    files.write(profile, "mine");
    at_home(&files, &init).exits(2).says("is in the way");
    assert!(files.read(profile) == "mine" && !files.path("fleet/fleet.yaml").exists());
    files.remove(profile);
    at_home(&files, &init).exits(0);
    at_home(&files, "lint --strict").exits(0);
    at_home(&files, &init).exits(2).says("already holds a fleet");
}

#[test]
fn a_file_that_is_named_is_a_model_under_any_name() {
    let files = empty();
    link(&files, "blobs/sha256-00ff", &real::small_model());
    let init = format!("init --bin {} --models blobs/sha256-00ff", real::llama_server_build("9222").display());
    at_home(&files, &init).exits(0);
    at_home(&files, "lint sha256-00ff --strict").exits(0);
}

#[test]
fn a_build_that_needs_a_library_path_gets_it_from_beside_itself_the_shell_or_a_flag() {
    let cases = [("moved/lib", "", ""), ("cuda", "cuda:", ""), ("cuda", "", "--env LD_LIBRARY_PATH=~/cuda")];
    for (needed, inherited, flag) in cases {
        let files = empty();
        files.write(&format!("{needed}/library"), "");
        let script = format!(
            "#!/bin/sh\ncase :$LD_LIBRARY_PATH: in *:{}:*) exec {} \"$@\" ;; esac\n\
             echo error while loading shared libraries; exit 127\n",
            files.path(needed).display(),
            real::llama_server_build("9222").display()
        );
        files.write("moved/bin/llama-server", script);
        fs::set_permissions(files.path("moved/bin/llama-server"), fs::Permissions::from_mode(0o755)).unwrap();
        let init = format!("init --bin moved --models {}", real::small_model().display());
        if !flag.is_empty() {
            at_home(&files, &init).exits(2).says("`--env LD_LIBRARY_PATH=DIR`");
        }
        run(home_command(&files, &format!("{init} {flag}")).env("LD_LIBRARY_PATH", inherited)).exits(0);
        at_home(&files, "lock --check").exits(0);
    }
}
