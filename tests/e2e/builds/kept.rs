//! A `bin` is the operator's, and fleet keeps a copy of it.

use super::STORE;
use crate::scene::{PORT, scene};

#[test]
fn a_build_that_was_replaced_in_place_comes_back_at_an_undo_a_restart_a_boot_and_a_rollback() {
    let scene = scene!(&["den"], "system");
    scene.build_tiny("first");
    scene.use_runtime("bin: /srv/build/bin/llama-server, env: {LD_LIBRARY_PATH: /srv/build}");
    scene.fleet("lock").exits(0);
    scene.apply().says("build: mine ");

    scene.build_tiny("broken");
    assert!(!scene.fleet("plan").exits(0).says("restart chat").stdout.contains("no way back"));
    scene.fleet("apply --yes").exits(1).says("SIGABRT").says("rolled back");
    scene.assert_runs("first");
    scene.fleet("status").says("/srv/build/libllama-tiny.so has changed").says("build mine ");
    scene.fleet("restart chat").exits(0);
    scene.bed.reboot("den");
    scene.assert_runs("first");
    scene.fleet("logs chat").says("so its copy runs");

    scene.build_tiny("second");
    scene.apply();
    scene.assert_runs("second");
    scene.fleet("plan --check").exits(0);
    scene.bed.sh("den", "rm -r /srv/build").exits(0);
    scene.fleet("rollback --yes").exits(0);
    scene.assert_runs("first");

    scene.bed.sh("den", &format!("mkdir {STORE}/notes")).exits(0);
    scene.fleet("prune --dry-run").exits(0).says("from /srv/build/bin/llama-server");
    scene.fleet("prune").exits(2).says("--yes");
    assert_eq!(scene.entries("copy"), 3);
    scene.fleet("prune --yes").exits(0);
    assert_eq!(scene.entries("copy"), 2, "only the broken build was in no generation");
    scene.fleet("prune --keep 1 --yes").exits(0);
    scene.fleet("restart chat").exits(0);
    scene.assert_runs("first");
    scene.fleet("down --yes").exits(0);
    assert_eq!(scene.bed.sh("den", &format!("ls {STORE}")).stdout, "notes\n");
}

#[test]
fn a_bare_name_is_pinned_where_it_was_found_and_a_real_build_runs_from_its_copy() {
    let scene = scene!(&["den"], "user");
    scene.use_runtime("bin: llama-server");
    scene.fleet("lock").exits(2).says("there is no llama-server in");
    scene.bed.ssh("den", &format!("mkdir bin; ln -s {} bin", scene.server.display())).exits(0);
    scene.fleet("lock").exits(0);
    scene.fleet("command chat").says("/home/op/bin/llama-server --");
    scene.apply();

    let older = crate::support::real::llama_server_build("7880");
    scene.bed.ssh("den", &format!("mkdir -p .local/bin; ln -s {} .local/bin", older.display())).exits(0);
    scene.fleet("lock --check").exits(0);
    scene.fleet("lock --update").exits(0).says("llama-server: /home/op/.local/bin/llama-server");
    scene.bed.ssh("den", "rm bin/llama-server").exits(0);
    scene.fleet("restart chat").exits(0);
    let maps = scene
        .bed
        .sh("den", &format!("grep -E 'llama-server|libllama|libggml' /proc/{}/maps", scene.status("chat")["pid"]));
    assert!(
        maps.stdout.contains("libggml") && maps.stdout.lines().all(|line| line.contains("/copy-")),
        "{}",
        maps.stdout
    );
    scene.assert_clients_served("den", PORT);
}

#[test]
fn the_unified_program_is_found_by_init_and_serves() {
    let scene = scene!(&["den"], "system");
    scene.build_tiny("first");
    scene.bed.sh("den", "mkdir /root/bin; cp /srv/build/bin/llama-server /root/bin/llama").exits(0);
    let (fleet, models) = (crate::support::run::FLEET, scene.model.parent().unwrap().display());
    scene
        .bed
        .sh("den", &format!("cd /srv && {fleet} init --models {models} && cat fleet/fleet.yaml"))
        .exits(0)
        .says("bin/llama");
    scene.bed.sh("den", "cp /root/bin/llama /srv").exits(0);
    scene.use_runtime("bin: /srv/llama");
    scene.fleet("doctor").says("/srv/llama runs");
    scene.fleet("lock").exits(0);
    scene.fleet("command chat").says("/srv/llama serve --");
    scene.apply();
    scene.assert_runs("first");
    scene.fleet("plan --check").exits(0);
}

#[test]
fn the_lock_learns_from_the_build_that_a_model_is_too_new_for_it() {
    let scene = scene!(&["den"], "user");
    let model = scene.files.path("new.gguf");
    crate::support::run::run(
        std::process::Command::new("cp").arg(crate::support::skeletons::skeleton("gemma4-e4b-q4_k_m")).arg(&model),
    )
    .exits(0);
    scene.files.profile("new", &format!("model: {}", model.display()));
    scene.fleet("lock").exits(0);
    scene.fleet("lint").exits(0);
    scene.fleet("lock --check").exits(0);
    scene.files.profile("new", &format!("model: {}\nruntime: b7880", model.display()));
    scene.fleet("lint").exits(1).says("runtime `b7880` cannot load the architecture `gemma4`");
    scene.fleet("apply --yes").exits(1).says("model-too-new");
}
