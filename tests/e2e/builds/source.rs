//! `source`, with real git and CMake.

use super::STORE;
use crate::scene::{PORT, Scene, eventually, scene};

const GIT: &str = "git -C /srv/tiny -c user.name=test -c user.email=test@example.org";

/// The tiny project as a repository with the tag `b1`, deployed with one patch.
fn deploy(scene: &Scene) {
    scene.put_tiny_project();
    scene
        .bed
        .sh("den", &format!("{GIT} init -q && {GIT} add . && {GIT} commit -qm first && {GIT} tag -am b1 b1"))
        .exits(0);
    scene.use_runtime("source: {git: 'file:///srv/tiny', rev: b1, patches: [mark.patch]}");
    patch(scene, "first", "\"patched\"");
    scene.fleet("lock").exits(0).says("building b1@").says("with 1 patch");
    scene.apply();
    scene.assert_runs("patched");
}

fn patch(scene: &Scene, old: &str, new: &str) {
    let hunk =
        format!("@@ -1,3 +1,3 @@\n const char *mark(void) {{\n-    return \"{old}\";\n+    return {new};\n }}\n");
    scene.files.write("fleet/mark.patch", format!("--- a/mark.c\n+++ b/mark.c\n{hunk}"));
}

#[test]
fn a_patched_commit_is_built_and_only_what_changed_is_built_again() {
    let scene = scene!(&["den"], "system");
    deploy(&scene);
    let (clean, lock) = (scene.files.read("fleet/mark.patch"), scene.files.read("fleet/fleet.lock"));
    scene.files.write("fleet/mark.patch", format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    scene.fleet("lock --check").exits(0);

    std::fs::remove_file(scene.files.path("fleet/mark.patch")).unwrap();
    let checks = scene.fleet("doctor --format json").exits(1).json()["checks"].take();
    let failed = Vec::from_iter(checks.as_array().unwrap().iter().filter(|check| check["ok"] == false));
    assert!(matches!(failed[..], [only] if only["check"] == "runtime"), "{failed:?}");

    patch(&scene, "other", "\"second\"");
    scene.fleet("plan").exits(1).says("has changed since it was locked");
    scene
        .fleet("lock")
        .exits(2)
        .says("mark.patch does not apply to b1")
        .says("`@@ -1,3 +1,3 @@`, at line 3, does not match mark.c");
    patch(&scene, "first", "undeclared");
    scene.fleet("lock").exits(2).says("compiling failed").says("undeclared").says("build.log");
    assert_eq!(scene.files.read("fleet/fleet.lock"), lock);

    // The tag moves, and the pin does not.
    scene
        .bed
        .sh("den", &format!("sed -i s/first/moved/ /srv/tiny/mark.c; {GIT} commit -qam moved && {GIT} tag -fam b1 b1"))
        .exits(0);
    patch(&scene, "first", "\"second\"");
    scene.fleet("lock").exits(0);
    let log = scene.bed.sh("den", &format!("cat {STORE}/work-*/build.log")).says("mark.c.o");
    assert!(!log.stdout.contains("main.c.o"), "{log:?}");
    scene.assert_clients_undisturbed("den", PORT);
    scene.apply();
    scene.assert_runs("second");
    scene.fleet("lock --update").exits(2).says("mark.patch does not apply");

    scene.bed.sh("den", &format!("rm -r {STORE}/work-*")).exits(0);
    scene.fleet("rollback --yes").exits(0);
    scene.assert_runs("patched");
    scene.fleet("prune --keep 1 --yes").exits(0).says("Nothing is unused");
    let forget = format!(
        "{GIT} checkout -q --orphan new && {GIT} commit -qm new && {GIT} tag -fam b1 b1 && {GIT} branch -D master"
    );
    scene
        .bed
        .sh("den", &format!("{forget} && {GIT} reflog expire --expire=now --all && {GIT} gc -q --prune=now"))
        .exits(0);
    patch(&scene, "first", "\"third\"");
    scene.fleet("lock").exits(2).says("if b1 has moved since it was pinned, run `fleet lock --update`");
    scene.assert_clients_undisturbed("den", PORT);
}

#[test]
fn a_build_outlives_its_link_and_begins_again_after_a_power_cut() {
    let scene = scene!(&["den"], "system");
    deploy(&scene);
    let begin_slowly = |mark: &str| {
        patch(&scene, "first", mark);
        scene.bed.sh("den", "touch /var/tmp/slow-build").exits(0);
        let mut lock = scene.begin("lock");
        lock.wait_for("compiling, ");
        let waiter =
            eventually(|| scene.bed.sh("den", "pgrep -f '^sh -c while'").stdout.lines().next().map(str::to_owned));
        scene.bed.sh("den", &format!("echo $(ps -o ni= {waiter}) $(cat /proc/{waiter}/oom_score_adj)")).says("19 1000");
        lock
    };
    drop(begin_slowly("\"second\""));
    scene.bed.sh("den", "pkill --full 'fleet agent$'; rm /var/tmp/slow-build").exits(0);
    eventually(|| {
        (scene.entries("build") == 2 && scene.bed.sh("den", "pgrep -f 'fleet build-sourc[e]'").status == 1)
            .then_some(())
    });
    assert!(!scene.fleet("lock").exits(0).stderr.contains("building"));
    scene.assert_clients_undisturbed("den", PORT);

    let lock = begin_slowly("\"third\"");
    scene.bed.cut_power("den");
    lock.finish().exits(2).says("run the command again");
    scene.assert_runs("patched");
    scene.bed.sh("den", &format!("rm /var/tmp/slow-build; truncate -s 0 $(find {STORE} -name '*.o')")).exits(0);
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.assert_runs("third");
}

#[test]
fn doctor_and_lock_name_the_missing_tools() {
    let scene = scene!(&["den"], "user");
    scene.use_runtime("source: {git: /srv/tiny, rev: b1}, env: {PATH: /nowhere}");
    scene.fleet("doctor").exits(1).says("needs git, cmake, make, c++");
    scene.use_runtime(&format!("source: {{git: /srv/tiny, rev: '{}'}}, env: {{PATH: /nowhere}}", "a".repeat(40)));
    scene.fleet("lock").exits(2).says("building needs git, cmake, make, c++");
}
