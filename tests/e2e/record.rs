//! What a host records, and whom it tells.

use serde_json::Value;

use crate::scene::{PORT, Scene, eventually, scene};

const HOOK: &str = "/hooks/T0-s3cr3t";

/// The start of a `fleet.yaml` whose messages go to the receiver.
fn notifying() -> String {
    format!("name: test\nnotify: {{url: 'http://127.0.0.1:7900{HOOK}'}}\n")
}

impl Scene {
    pub fn events(&self, args: &str) -> Vec<Value> {
        self.fleet(&format!("events {args} --format json")).exits(0).json()["events"].as_array().unwrap().clone()
    }

    /// Each as `KIND NAME`.
    fn happenings(&self, args: &str) -> Vec<String> {
        let short = |event: &Value| format!("{} {}", event["kind"].as_str().unwrap(), event["name"].as_str().unwrap());
        self.events(args).iter().map(|event| short(event).trim().into()).collect()
    }

    /// Returns once it serves again.
    pub fn crash(&self, name: &str) {
        let pid = self.status_when(name, |it| it["state"] == "ready")["pid"].clone();
        self.bed.sh("den", &format!("kill -SEGV {pid}")).exits(0);
        self.status_when(name, |it| (it["state"] == "ready" || it["state"] == "failed") && it["pid"] != pid);
    }

    fn start_receiver(&self) {
        self.bed.sh("den", &format!("systemd-run {}", self.put_script("den", "tests/e2e/receiver.py"))).exits(0);
    }

    /// Waits until the receiver has so many messages.
    #[track_caller]
    fn told(&self, count: usize) -> Vec<Value> {
        let read = || std::fs::read_to_string(self.bed.path("den", "/var/tmp/told")).unwrap_or_default();
        let text = eventually(|| Some(read()).filter(|text| text.matches('\n').count() >= count));
        text.lines().map(|line| serde_json::from_str(line.strip_prefix(HOOK).unwrap()).unwrap()).collect()
    }
}

#[test]
fn a_crash_keeps_its_time_and_cause_through_a_power_cut_and_a_restart() {
    let scene = scene!(&["den", "box"], "system");
    scene.files.profile("chat", "host: den").profile("other", "host: box\nruntime: stand-in");
    scene.apply();
    let mut follower = scene.begin("events --follow");
    scene.crash("chat");
    follower.wait_for("crashed with SIGSEGV");
    assert_eq!(
        scene.happenings(""),
        ["ready other", "applied other", "ready chat", "applied chat", "crashed chat", "ready chat"]
    );
    let crash = scene.events("chat --since yesterday").swap_remove(2);
    assert_eq!((&crash["host"], &crash["time"]), (&"den".into(), &scene.status("chat")["last_cause_time"]));
    assert!(!crash["lines"].as_array().unwrap().is_empty(), "{crash}");

    let log = scene.bed.path("den", "/var/lib/llama-fleet/test/fleet-data/record/events");
    eventually(|| std::fs::read_to_string(&log).ok().filter(|text| text.matches(r#""ready""#).count() == 2));
    scene.bed.cut_power("den");
    let status = scene.status_when("chat", |it| it["state"] == "ready");
    assert_eq!(status["restarts"], 2);
    assert!(status["last_cause"].as_str().unwrap().contains("power cut"), "{status}");
    follower.wait_for("power cut");

    scene.fleet("restart chat").exits(0);
    assert_eq!(scene.status("chat")["restarts"], 0);
    scene.fleet("status chat").exits(0).says("power cut");
    scene.bed.reboot("den");
    scene.assert_clients_served("den", PORT);
    let boots = scene.events("chat").into_iter().filter(|event| event["kind"] == "booted");
    assert_eq!(Vec::from_iter(boots.map(|event| event["trouble"] == true)), [true, false]);
    assert_eq!(scene.events("chat")[2], crash);
    scene.fleet("events chta").exits(2).says("did you mean `chat`?");
    scene.fleet("events --since 2999-01-01").exits(0).says("No events.");
}

#[test]
fn a_person_is_told_once_of_each_trouble_and_a_deaf_receiver_delays_nothing() {
    let scene = scene!(&["den"], "user");
    scene.start_receiver();
    let profile = "runtime: stand-in\nservice: {restart_limit: 3}";
    scene.files.profile("chat", profile);
    scene.apply();
    let pid = scene.status("chat")["pid"].clone();
    scene.edit_fleet("name: test\n", &notifying());
    let shown = [scene.fleet("plan --out plan.json"), scene.apply().says("notifications"), scene.fleet("history -vv")];
    assert!(!format!("{shown:?}{}", scene.files.read("plan.json")).contains("s3cr3t"));
    let holders = scene.bed.sh("den", "cd /home/op && find $(grep -rl s3cr3t .) -printf '%m %h\\n'").stdout;
    assert_eq!(holders, "600 ./.local/state/llama-fleet/test/fleet-data/secrets\n");
    assert_eq!(scene.status("chat")["pid"], pid);

    (0..4).for_each(|_| scene.crash("chat"));
    let told = scene.told(2);
    assert_eq!(told[0]["text"], "chat on den crashed: crashed with SIGSEGV");
    assert_eq!(
        (&told[1]["kind"], &told[1]["host"], &told[1]["name"]),
        (&"failed".into(), &"den".into(), &"chat".into())
    );

    scene.bed.sh("den", "touch /tmp/deaf").exits(0);
    scene.fleet("restart chat").exits(0);
    scene.files.profile("late", "runtime: stand-in\nport: 7002");
    scene.bed.sh("den", "echo out-of-memory >/srv/fault-late").exits(0);
    scene.fleet("apply --yes").exits(1).says("rolled back");
    assert!(scene.happenings("late").contains(&"undone late".into()));
    scene.assert_clients_served("den", PORT);
    let trouble = eventually(|| Some(scene.fleet("status").stdout).filter(|it| it.contains("has not arrived")));
    assert!(!trouble.contains("s3cr3t"), "{trouble}");
    scene.bed.sh("den", "rm /tmp/deaf").exits(0);
    assert_eq!(Vec::from_iter(scene.told(4).iter().map(|it| &it["kind"])), ["crashed", "failed", "undone", "ready"]);
    scene.assert_clients_undisturbed("den", PORT);
}

#[test]
fn a_damaged_record_and_a_full_disk_stop_no_server_and_a_lost_recorder_is_mended() {
    let scene = scene!(&["den"], "none");
    let record = "/home/op/.local/state/llama-fleet/test/fleet-data/record";
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    let damage = format!("cd {record} && until [ -s events ]; do sleep 0.1; done; head -c 999 /dev/urandom >>events");
    scene.bed.ssh("den", &damage).exits(0);
    scene.crash("chat");
    assert_eq!(scene.happenings("-n 2"), ["crashed chat", "ready chat"]);

    let fill = format!("mount -t tmpfs -o size=16k,uid=2000 tmpfs {record} && ! cat /dev/zero >{record}/ballast");
    scene.bed.sh("den", &fill).exits(0);
    scene.files.profile("chat", "runtime: stand-in\nctx_size: 768");
    scene.apply();
    scene.crash("chat");
    scene.assert_clients_served("den", PORT);
    assert_eq!(scene.happenings("-n 2"), ["crashed chat", "ready chat"]);
    scene.bed.sh("den", &format!("rm {record}/ballast")).exits(0);
    eventually(|| scene.bed.sh("den", &format!("grep crashed {record}/events")).stdout.lines().next().map(drop));

    scene.bed.sh("den", &format!("umount -l {record}; pkill -9 -f 'bin/fleet recor[d]'")).exits(0);
    eventually(|| (scene.fleet("plan --check").status == 1).then_some(()));
    scene.apply().says("the recorder is not running");
    scene.fleet("plan --check").exits(0);
    assert!(!scene.happenings("").contains(&"booted".into()));
    scene.assert_clients_undisturbed("den", PORT);
}

#[test]
fn loads_and_evictions_are_recorded_with_their_reasons() {
    let scene = scene!(&["den"], "none");
    scene.set_two_taking_turns("runtime: stand-in", "runtime: stand-in");
    scene.apply();
    let is_for_room = |it: &Value| it["kind"] == "evicted" && it["cause"] == "another server needed its room";
    eventually(|| scene.events("other").into_iter().find(is_for_room));
    assert!(scene.happenings("chat").contains(&"loaded chat".into()));
}

#[test]
fn nobody_is_told_of_a_candidates_crash_however_late_the_recorder_reads_it() {
    let scene = scene!(&["den"], "none");
    scene.start_receiver();
    scene.edit_fleet("name: test\n", &notifying());
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    scene.bed.sh("den", "pkill -STOP -f 'bin/fleet recor[d]' && echo crash-with-3-threads >/srv/fault-chat").exits(0);
    scene.fleet("tune chat --yes --prompt 32 --generate 8 --vary threads=3").exits(0).says("SIGABRT");
    scene.bed.sh("den", "pkill -CONT -f 'bin/fleet recor[d]'").exits(0);
    scene.crash("chat");
    assert_eq!(scene.told(1)[0]["cause"], "crashed with SIGSEGV");
    assert!(scene.events("chat").iter().any(|event| event["cause"] == "crashed with SIGABRT"));
}
