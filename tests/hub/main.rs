//! Models from the Hub or a URL, against a server of the tests' own, and `fleet init`.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod fetch;
mod headers;
mod init;
mod pins;
mod quants;

use std::path::PathBuf;
use std::process::Command;

use support::hub::Hub;
use support::run::{Ran, run};
use support::workspace::Workspace;

fn command(hub: &Hub, args: &str) -> Command {
    let mut command = support::run::fleet();
    hub.direct(&mut command).args(shlex::split(args).unwrap());
    command
}

fn fleet(hub: &Hub, args: &str) -> Ran {
    run(&mut command(hub, args))
}

fn fleet_in(files: &Workspace, hub: &Hub, args: &str) -> Ran {
    run(command(hub, args).current_dir(files.root()))
}

/// This machine as a host with the real server, and one profile.
fn workspace(model: &str) -> Workspace {
    let bin = support::real::llama_server_build("9222");
    let files = Workspace::new(&format!(
        "hosts: {{here: {{systemd: none, state_dir: state, model_dir: /srv/models}}}}\nruntimes: {{cpu: {{bin: {}, backend: cpu}}}}\n\
         defaults: {{ctx: 512, cache_ram: 0, threads: 1, port: {}}}",
        bin.display(),
        support::ports::free_port()
    ));
    files.profile("chat", &format!("model: {model}"));
    files
}

fn lock_of(files: &Workspace) -> serde_json::Value {
    serde_json::from_str(&files.read("fleet/fleet.lock")).unwrap()
}

fn skeleton(name: &str) -> PathBuf {
    support::skeletons::skeleton(name)
}
