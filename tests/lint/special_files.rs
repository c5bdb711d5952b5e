//! What lies in a fleet's folder and is not what it should be.

use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::sys::stat::Mode;

use crate::fixture::Example;

const PROFILE: &str = "chat_template_file: t.jinja";

fn pipe(path: &Path) {
    nix::unistd::mkfifo(path, Mode::S_IRWXU).unwrap();
}

fn socket(path: &Path) {
    UnixListener::bind(path).unwrap();
}

fn device(path: &Path) {
    std::os::unix::fs::symlink("/dev/zero", path).unwrap();
}

#[test]
fn only_regular_files_are_read() {
    for (make, kind) in [(pipe as fn(&Path), "a named pipe"), (socket, "a socket"), (device, "a device")] {
        for (file, status) in
            [("profiles/chat.yaml", 1), ("fleet.yaml", 2), ("fleet.lock", 2), ("builds/2026-12.txt", 1), ("t.jinja", 1)]
        {
            let example = Example::new(PROFILE);
            example.write("fleet/t.jinja", "{{ messages }}").remove(&format!("fleet/{file}"));
            make(&example.path(&format!("fleet/{file}")));
            example.fleet("lint").exits(status).says(file).says(&format!("it is {kind}"));
        }
    }
}

#[test]
fn a_pipe_among_the_units_does_not_hang_render() {
    let example = Example::new("port: 8080");
    example.fleet("render").exits(0);
    pipe(&example.path("units/den/other.service"));
    example.fleet("render --check").exits(0);
}

#[test]
fn yaml_in_a_subfolder_is_named_and_is_no_profile() {
    let example = Example::new("port: 8080\n# archive/2025/old.yaml\nnonsense: [\n# _aside/old.yaml\nport: 8080");
    example.write("fleet/profiles/templates/t.jinja", "");
    std::os::unix::fs::symlink("..", example.path("fleet/profiles/templates/up")).unwrap();
    example.fleet("lint").exits(0).says("fleet/profiles/archive/2025/old.yaml is in a subfolder");
    assert_eq!(example.verdicts(), ["warning stray-profile"]);
    assert_eq!(example.fleet("fit --format json").json()["instances"].as_array().unwrap().len(), 1);
}
