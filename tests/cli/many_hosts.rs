//! More hosts than there are open files for. Each is this machine, with a state folder of its own.

use std::process::Command;

use crate::support::run::{FLEET, run};
use crate::support::workspace::Workspace;

const HOSTS: usize = 100;

#[test]
fn every_host_is_reached_at_a_low_limit_on_open_files() {
    let entry = |host| format!("  h{host}: {{systemd: none, state_dir: state/{host}}}\n");
    let files = Workspace::new(&format!("hosts:\n{}", (0..HOSTS).map(entry).collect::<String>()));
    for command in ["lock", "plan", "status", "history", "doctor", "logs", "down --yes"] {
        let script = format!("ulimit -n 256; exec {FLEET} {command}");
        let ran = run(Command::new("sh").args(["-c", &script]).current_dir(files.root()).env_remove("FLEET_DIR"));
        assert!(ran.status < 2 && !format!("{ran:?}").contains("open files"), "{command}: {ran:?}");
    }
    let lock: serde_json::Value = serde_json::from_str(&files.read("fleet/fleet.lock")).unwrap();
    assert_eq!(lock["hosts"].as_object().unwrap().len(), HOSTS);
}
