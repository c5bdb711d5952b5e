//! Hosts that change their names, and servers that change their hosts.

use crate::rollout::add_bad_build;
use crate::scene::{PORT, Scene, scene};

/// The ssh name `other` leads to the host `den` too, once this is among its arguments.
fn other_name_for_den(scene: &Scene) -> String {
    let address = scene.bed.sh("den", "hostname -I").exits(0).stdout;
    format!("ssh: op@other, ssh_args: [-o, HostName={}, -o, HostKeyAlias=den, ", address.split(' ').next().unwrap())
}

#[test]
fn a_renamed_host_is_followed_and_never_taken_down_under_its_old_name() {
    let scene = scene!(&["den"], "user");
    scene.files.profile("chat", "ctx_size: 512");
    scene.fleet("lock").exits(0);
    scene.apply();
    scene.assert_clients_served("den", PORT);
    let advises_down = |command: &str| scene.fleet(command).exits(0).stderr.contains("fleet down");

    scene.edit_fleet("  den: {", "  study: {");
    scene.files.fleet("lint --strict").exits(0);
    assert!(!advises_down("plan --check") && !advises_down("status"));
    scene.fleet("down --yes --host den").exits(2).says("den is now called study");
    scene.fleet("lock --check").exits(1);
    scene.fleet("lock").exits(0).says("study was called den");

    scene.edit_fleet("  study: {ssh: op@den, ssh_args: [", &format!("  attic: {{{}", other_name_for_den(&scene)));
    assert!(!advises_down("plan") && !advises_down("status"));
    scene.fleet("down --yes --host study").exits(2).says("study is now called attic");
    let lock = scene.files.read("fleet/fleet.lock");
    scene.fleet("lock").exits(0).says("attic was called study");
    assert!(!scene.files.read("fleet/fleet.lock").contains("study"));
    // The old name need not lead anywhere any more.
    scene.files.write("fleet/fleet.lock", lock.replace("op@den", "ssh://op@den:2"));
    scene.fleet("lock").exits(0).says("attic was called study");
    scene.assert_clients_undisturbed("den", PORT);

    scene.files.write("fleet/fleet.lock", lock);
    scene.fleet("down --yes").exits(0);
    assert_eq!(scene.context("den"), None);
}

#[test]
fn two_entries_for_one_site_are_refused_and_clones_of_one_image_are_not() {
    let scene = scene!(&["den", "clone"], "user");
    let same_id = "hostname den; echo 0123456789abcdef0123456789abcdef >/etc/machine-id";
    for host in ["den", "clone"] {
        scene.bed.sh(host, same_id).exits(0);
    }
    scene.files.profile("chat", "host: den").profile("copy", "host: clone\nruntime: stand-in");
    scene.apply();
    scene.assert_clients_served("den", PORT);

    let config = scene.bed.ssh_config();
    scene.edit_fleet(
        "hosts:\n",
        &format!("hosts:\n  twin: {{{}-F, {}]}}\n", other_name_for_den(&scene), config.display()),
    );
    for command in ["plan", "apply --yes", "apply --yes --keep-going"] {
        scene.fleet(command).exits(2).says("den and twin are one machine");
    }
    scene.edit_fleet("  twin: {", "  twin: {state_dir: ~/apart, ");
    scene.fleet("plan").exits(2).says("den and twin are one machine");
    scene.edit_fleet("  twin: {", "  twin: {systemd: none, ");
    scene.fleet("plan --host den --host twin").exits(0);
    scene.assert_clients_undisturbed("den", PORT);
}

#[test]
fn a_server_that_moves_serves_on_its_new_host_before_it_leaves_the_old() {
    let scene = scene!(&["a", "b"], "user");
    add_bad_build(&scene);
    scene.files.profile("chat", "host: a");
    scene.apply();
    scene.assert_clients_served("a", PORT);

    scene.files.profile("chat", "host: b\nruntime: bad");
    scene.fleet("apply --yes").exits(1).says("it moves to b").says("a was not touched");
    scene.fleet("apply --yes --keep-going --parallel 2").exits(1).says("chat does not serve on b");
    scene.files.profile("chat", "host: b");
    scene.edit_fleet("op@b", "ssh://op@b:2");
    scene.fleet("apply --yes --keep-going").exits(2).says("chat does not serve on b");
    scene.edit_fleet("ssh://op@b:2", "op@b");
    scene.assert_clients_undisturbed("a", PORT);

    for (command, from, to) in [("apply", "a", "b"), ("rollback", "b", "a")] {
        let said = scene.fleet(&format!("{command} --yes --parallel 2")).exits(0).stderr;
        assert!(said.find("chat is serving").unwrap() < said.find("removed chat").unwrap(), "{said}");
        scene.assert_clients_served(to, PORT);
        assert_eq!(scene.context(from), None);
    }
}

#[test]
fn servers_that_swap_hosts_are_both_put_back_if_either_fails() {
    let scene = scene!(&["a", "b"], "user");
    add_bad_build(&scene);
    let place = |one: &str, two: &str| {
        scene.files.profile("one", &format!("{one}\nctx_size: 512")).profile("two", &format!("{two}\nctx_size: 768"));
    };
    place("host: a", "host: b");
    scene.apply();
    for (one, two) in [("host: b\nruntime: bad", "host: a"), ("host: b", "host: a\nruntime: bad")] {
        place(one, two);
        scene.fleet("apply --yes --keep-going").exits(1).says("servers move both ways");
        assert_eq!([scene.context("a"), scene.context("b")], [Some(512), Some(768)]);
    }
    place("host: b", "host: a");
    scene.apply();
    assert_eq!([scene.context("a"), scene.context("b")], [Some(768), Some(512)]);
}
