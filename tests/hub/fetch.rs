//! Downloads that go wrong, with this machine as the host.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::hub::{Hub, sha256};
use crate::support::real;
use crate::support::workspace::Workspace;
use crate::{fleet_in, lock_of, workspace};

/// Takes its server down, however the test ends.
struct Locked {
    hub: Hub,
    files: Workspace,
}

impl Locked {
    fn new() -> Locked {
        let locked = Locked { hub: Hub::start(), files: workspace("hf:acme/m") };
        locked.hub.publish("acme/m", "main", &[("m.gguf", &real::small_model())]);
        fleet_in(&locked.files, &locked.hub, "lock").exits(0);
        locked
    }

    fn planned(&self) -> Value {
        fleet_in(&self.files, &self.hub, "plan --format json").json()
    }

    /// Leaves these bytes as an earlier attempt would have, and returns the file's path.
    fn with_part(&self, bytes: &[u8]) -> PathBuf {
        let path = PathBuf::from(self.planned()["downloads"][0]["path"].as_str().unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path.with_added_extension("part"), bytes).unwrap();
        path
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        fleet_in(&self.files, &self.hub, "down --yes");
    }
}

#[test]
fn wrong_bytes_never_get_the_files_name() {
    let locked = Locked::new();
    let path = locked.with_part(&[]);
    locked.hub.set_faults(json!({"corrupts": true}));
    let ran = fleet_in(&locked.files, &locked.hub, "apply --yes --format json").exits(2).says("so it was discarded");
    assert_eq!(ran.json()["hosts"][0]["outcome"], "not_fetched");
    assert!(!path.exists());

    locked.with_part(b"not the start of the file");
    locked.hub.set_faults(json!({"cuts_after": 150 << 20}));
    fleet_in(&locked.files, &locked.hub, "apply --yes")
        .exits(0)
        .says("was damaged; starting again")
        .says("chat is serving");
    assert_eq!(sha256(&path), sha256(&real::small_model()));
}

#[test]
fn a_part_is_completed_even_from_a_server_that_ignores_ranges() {
    let locked = Locked::new();
    let whole = fs::read(real::small_model()).unwrap();
    let path = locked.with_part(&whole[..whole.len() - 1000]);
    assert_eq!(locked.planned()["downloads"][0]["bytes_left"], 1000);
    locked.hub.set_faults(json!({"ignores_ranges": true}));
    let ran = fleet_in(&locked.files, &locked.hub, "apply --yes").exits(0);
    assert!(!ran.stderr.contains("damaged") && fs::read(&path).unwrap() == whole, "{ran:?}");
    assert_eq!(locked.planned()["downloads"], json!([]));
}

#[test]
fn a_download_that_the_disk_cannot_hold_is_refused_before_it_starts() {
    let locked = Locked::new();
    let mut lock = lock_of(&locked.files);
    lock["pinned"]["hf:acme/m"]["files"][0]["bytes"] = json!(1u64 << 50);
    locked.files.write("fleet/fleet.lock", lock.to_string());
    locked.hub.requests();
    let ran = fleet_in(&locked.files, &locked.hub, "apply --yes").exits(1).says("the downloads need");
    ran.says("run `fleet prune`");
    assert!(locked.hub.requests().is_empty());
}
