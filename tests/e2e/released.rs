//! Hosts as an earlier release left them, taken over by this one.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::scene::{PORT, Scene, eventually, scene};
use crate::support::released::{self, OF_HOSTS, releases};
use crate::support::run::{FLEET, run};

/// Each host, the account that deploys to it, its state folder and its units.
pub const HOSTS: [[&str; 4]; 2] = [
    ["den", "op", "/home/op/.local/state/llama-fleet/home", "/home/op/.config/systemd/user"],
    ["box", "root", "/var/lib/llama-fleet/home", "/etc/systemd/system"],
];

/// Gives the hosts the files that the fleet names.
pub fn furnish(scene: &Scene) {
    for [host, ..] in HOSTS {
        scene.link_usual_paths(host);
        scene.bed.sh(host, "echo not-a-real-key >/etc/llama.key").exits(0);
    }
    fs::copy(scene.bed.ssh_config(), scene.files.path("fleet/ssh_config")).unwrap();
}

pub fn copy_contents(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    run(Command::new("cp").args(["-R", "--no-target-directory"]).args([from, to])).exits(0);
}

fn assert_gateway_loads_the_built_server(scene: &Scene) {
    scene.status_when("night", |row| row["state"] == "unloaded");
    let ask = r#"/completion -d '{"model": "night", "prompt": "Once", "n_predict": 2}'"#;
    assert_eq!(scene.front("box", ask).json()["model"], "night");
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
        if release.join("deployed/profiles/night.yaml").exists() {
            assert_gateway_loads_the_built_server(&scene);
        }
        for command in released::reported_by(&release, &OF_HOSTS) {
            released::assert_keeps_fields(&release, command, &scene.fleet(&format!("{command} --format json")).json());
        }

        // The binary and the model are other files than those that it was deployed with.
        eventually(|| (scene.fleet("rollback --host den --yes --no-undo").status == 0).then_some(()));
        assert_eq!(scene.context("den"), Some(512));
        scene.fleet("apply --yes --no-undo").exits(0);
        scene.fleet("plan --check").exits(0);
        scene.fleet("down --yes").exits(0);
        for [host, _, state, _] in HOSTS {
            let left =
                llama_fleet::base::files::entries(&scene.bed.path(host, state)).find(|it| !it.ends_with("downloads"));
            assert_eq!((scene.server_pids(host), left), (vec![], None));
            let had_builds = release.join(format!("hosts/{host}{state}/downloads")).exists();
            assert_eq!(scene.bed.path(host, state).exists(), had_builds, "{host} of {}", release.display());
        }
    }
}

#[test]
#[ignore = "scripts/upgrade-check runs it, with an earlier release's binary"]
fn an_upgrade_restarts_no_server_and_fails_no_request() {
    let earlier = std::env::var("EARLIER_FLEET").expect("scripts/upgrade-check sets it");
    for systemd in ["user", "system", "none"] {
        let scene = scene!(&["den"], systemd);
        scene.files.profile("chat", "").profile("other", "port: 7002\nruntime: b7880");
        let old =
            |args: &str| run(scene.bed.on_network(&earlier).current_dir(scene.files.root()).args(args.split(' ')));
        old("lock").exits(0);
        old("apply --yes").exits(0);
        let pids = scene.server_pids("den");
        scene.assert_clients_served("den", PORT);

        for command in ["status", "lint --strict", "lock", "plan", "apply --yes", "plan --check", "doctor"] {
            scene.fleet(command).exits(0);
        }
        assert_eq!(scene.server_pids("den"), pids);
        scene.assert_clients_undisturbed("den", PORT);

        // The earlier release's supervisors still run, and must give way to this one's.
        scene.files.profile("chat", "ctx_size: 768");
        scene.apply();
        assert_eq!(scene.context("den"), Some(768));
        scene.fleet("rollback --yes").exits(0);
        assert_eq!(scene.context("den"), Some(512));
        scene.fleet("down --yes").exits(0);
        assert!(scene.server_pids("den").is_empty());
    }
}
