//! Several people, one fleet: checkouts that are behind, and plans that are reviewed.

use std::process::Command;

use crate::scene::{PORT, Scene, scene};
use crate::support::run::run;

fn git(scene: &Scene, args: &str) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    run(Command::new("git").current_dir(scene.files.root()).args(identity).args(args.split(' '))).exits(0);
}

fn commit(scene: &Scene) {
    git(scene, "add fleet");
    git(scene, "commit --quiet --message=change");
}

fn with_policy(scene: &Scene) {
    scene.edit_fleet("defaults:", "policy: {require_ancestor: true}\ndefaults:");
    scene.files.profile("old", "runtime: stand-in\nport: 7002");
    git(scene, "init --quiet");
    commit(scene);
}

#[test]
fn a_checkout_that_is_behind_cannot_remove_what_was_added_since() {
    let scene = scene!(&["den"], "user");
    with_policy(&scene);
    scene.apply();
    git(&scene, "clone --quiet . stale");
    scene.files.profile("added", "ctx_size: 512").profile("spare", "runtime: stand-in\nport: 7003");
    commit(&scene);
    scene.apply();
    scene.assert_clients_served("den", PORT);

    scene.fleet("--fleet stale plan").exits(1).says("not an ancestor of yours").says("git pull");
    scene.fleet("--fleet stale apply --yes").exits(1).says("--allow-stale");
    // Removing one server does not make the others any older.
    scene.fleet("--fleet stale down spare --yes").exits(0);
    scene.fleet("--fleet stale apply --yes").exits(1);

    scene.files.remove("fleet/profiles/spare.yaml").profile("old", "runtime: stand-in\nport: 7002\nctx_size: 768");
    commit(&scene);
    git(&scene, &format!("clone --quiet --depth=1 file://{} shallow", scene.files.root().display()));
    scene.fleet("--fleet shallow apply --yes").exits(1).says("git fetch --unshallow");
    git(&scene, "-C shallow fetch --quiet --unshallow");
    scene.fleet("--fleet shallow apply --yes").exits(0);

    let copy = crate::support::workspace::Workspace::copy_of(&scene.files.path("stale/fleet"));
    scene.fleet(&format!("--fleet {} apply --yes", copy.root().display())).exits(1).says("git finds no checkout");
    scene.assert_clients_undisturbed("den", PORT);
    scene.fleet("--fleet stale apply --yes --allow-stale").exits(0).says("this may undo that work");
    assert_eq!(scene.context("den"), None);
}

#[test]
fn edits_that_someone_else_deployed_must_be_committed_first() {
    let scene = scene!(&["den"], "user");
    with_policy(&scene);
    git(&scene, "clone --quiet . theirs");
    let as_other = |args: &str| {
        let mut command = scene.bed.on_network(crate::support::run::FLEET);
        run(command.current_dir(scene.files.path("theirs")).env("SUDO_USER", "other").args(args.split(' ')))
    };
    for context in [512, 768] {
        scene.files.profile("added", &format!("runtime: stand-in\nctx_size: {context}"));
        scene.apply();
    }
    as_other("apply --yes").exits(1).says("with edits that are not committed");
    commit(&scene);
    git(&scene, "-C theirs pull --quiet");
    scene.files.remove("theirs/fleet/profiles/old.yaml");
    as_other("apply --yes").exits(0);
    assert_eq!(scene.context("den"), Some(768));
}

#[test]
fn a_saved_plan_is_applied_exactly_or_not_at_all() {
    let scene = scene!(&["den"], "user");
    scene.bed.ssh("den", "echo first-key >keys").exits(0);
    let next = "runtime: stand-in\nport: 7002\nchat_template_file: t.jinja\n\
                env: {HF_TOKEN: s3cret, OTHER_TOKEN: {file: ~/keys}}\nallow: {secret-in-file: A test.}\n";
    scene.files.profile("chat", "ctx_size: 512").write("fleet/t.jinja", "{{ messages }}");
    scene.apply();
    scene.assert_clients_served("den", PORT);
    scene.files.profile("next", next);
    let save = || drop(scene.fleet("plan --out plan.json").exits(0));
    let refuses = |cause: &str| drop(scene.fleet("apply --plan plan.json").exits(1).says(cause));

    save();
    assert!(!scene.files.read("plan.json").contains("s3cret"));
    scene.files.profile("next", &format!("{next}ctx_size: 768"));
    refuses("profiles/next.yaml has changed");
    scene.files.profile("next", next).write("fleet/t.jinja", "{{ other }}");
    refuses("den: next would get another shipped file");
    save();
    scene.bed.ssh("den", "echo second-key >>keys").exits(0);
    refuses("den: ~/keys has changed");
    assert_eq!(scene.get("den", 7002, "/health"), None);

    // It keeps the selection that it was made for.
    scene.files.profile("unchosen", "runtime: stand-in\nport: 7003");
    scene.fleet("plan next --out plan.json").exits(0);
    scene.fleet("apply --plan plan.json").exits(0).says("next is serving");
    assert_eq!(scene.plan(), ["create unchosen"]);
    refuses("den: it is at generation 2, and the plan was made for generation 1");
    scene.assert_clients_undisturbed("den", PORT);

    scene.files.profile("next", &next.replace("s3cret", "s3cret-too"));
    assert!(!scene.fleet("plan").exits(0).says("HF_TOKEN=***").stdout.contains("s3cret"));
    scene.fleet("apply --plan fleet/fleet.yaml").exits(2).says("fleet plan --out");
    scene.fleet("apply chat --plan plan.json").exits(2).says("cannot be used with");
    scene.files.profile("next", "port: no");
    scene.fleet("plan --out refused.json").exits(1).says("was not written");
    assert!(!scene.files.path("refused.json").exists());
}
