//! What an earlier release offered is still offered, and what it stored still opens whole.

use std::collections::BTreeMap;
use std::path::Path;

use llama_fleet::config::facts::Lock;
use llama_fleet::deploy::{Generation, HostEvent, ServerPins, ServerSample, State, Trial};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::released::{self, OF_SAMPLE, entries, leaves, read_json, releases};
use crate::support::workspace::Workspace;

#[track_caller]
fn assert_holds_all_of(path: &Path, opened: &impl Serialize) {
    let opened = serde_json::to_value(opened).unwrap();
    for (pointer, value) in leaves(&read_json(path)) {
        assert_eq!(opened.pointer(&pointer), Some(value), "{pointer} in {}", path.display());
    }
}

#[track_caller]
fn assert_opens_whole<T: Serialize + DeserializeOwned>(path: &Path) {
    assert_holds_all_of(path, &llama_fleet::base::files::read_json::<T>(path).unwrap().unwrap());
}

/// Release 0.1 kept no such files.
#[track_caller]
fn assert_lines_open_whole<T: Serialize + DeserializeOwned>(path: &Path) {
    for line in std::fs::read_to_string(path).unwrap_or_default().lines().filter(|line| !line.is_empty()) {
        let opened = serde_json::to_value(serde_json::from_str::<T>(line).unwrap()).unwrap();
        let stored: serde_json::Value = serde_json::from_str(line).unwrap();
        assert!(leaves(&stored).iter().all(|(pointer, value)| opened.pointer(pointer) == Some(value)), "{line}");
    }
}

#[test]
fn every_command_flag_key_and_rule_is_still_there() {
    let now = released::interface();
    for release in releases() {
        let then = std::fs::read_to_string(release.join("interface.txt")).unwrap();
        let gone: Vec<&str> = then.lines().filter(|line| !now.contains(*line)).collect();
        assert!(gone.is_empty(), "{} had {gone:?}", release.display());
    }
}

#[test]
fn a_fleet_is_checked_from_its_lock_and_its_reports_keep_their_fields() {
    for release in releases() {
        for fleet in ["sample", "deployed"].map(|name| release.join(name)) {
            assert_holds_all_of(&fleet.join("fleet.lock"), &Lock::read(&fleet).unwrap());
            let report = Workspace::copy_of(&fleet).fleet("lint --format json").exits(0).json();
            assert_eq!(report["skipped"], serde_json::json!([]));
        }
        let files = Workspace::copy_of(&release.join("sample"));
        for command in released::reported_by(&release, &OF_SAMPLE) {
            released::assert_keeps_fields(&release, command, &released::report_on_sample(&files, command).json());
        }
    }
}

#[test]
fn a_profile_still_means_the_same_command() {
    for release in releases() {
        let files = Workspace::copy_of(&release.join("sample"));
        for command in ["command moe", "command fork"] {
            let then = read_json(&released::report_path(&release, command));
            assert_eq!(files.fleet(&format!("{command} --format json")).exits(0).json()["argv"], then["argv"]);
        }
    }
}

/// A server is restarted when its unit's `[Service]` changes.
#[test]
fn an_unchanged_profile_still_has_the_same_service() {
    let service = |unit: String| unit.split_once("[Service]").unwrap().1.to_owned();
    for release in releases() {
        let files = Workspace::copy_of(&release.join("deployed"));
        files.fleet("render").exits(0);
        for (host, folder, name) in
            [("den", "home/op/.config/systemd/user", "held"), ("box", "etc/systemd/system", "keyed")]
        {
            let then = std::fs::read_to_string(release.join(format!("hosts/{host}/{folder}/fleet-{name}.service")));
            assert_eq!(service(files.read(&format!("units/{host}/fleet-{name}.service"))), service(then.unwrap()));
        }
    }
}

#[test]
fn a_hosts_records_open_whole() {
    for release in releases() {
        let den = release.join("hosts/den/home/op/.local/state/llama-fleet/home");
        assert_opens_whole::<BTreeMap<String, Trial>>(&den.join("fleet-data/trials.json"));
        assert_lines_open_whole::<HostEvent>(&den.join("fleet-data/record/events"));
        assert_lines_open_whole::<ServerSample>(&den.join("fleet-data/record/samples/chat.jsonl"));
        for state in [den, release.join("hosts/box/var/lib/llama-fleet/home")] {
            assert_opens_whole::<State>(&state.join("fleet-state.json"));
            entries(&state.join("fleet-data/generations"))
                .iter()
                .for_each(|path| assert_opens_whole::<Generation>(path));
            entries(&state.join("fleet-data/servers")).iter().for_each(|path| assert_opens_whole::<ServerPins>(path));
        }
    }
}
