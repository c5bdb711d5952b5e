//! Servers that take turns, on a host with RAM for one of them.

use serde_json::{Value, json};

use crate::scene::{PORT, Running, Scene, eventually, scene};

const FAILS: &str = "verify: {prompt: Say hello., expect: zzzzzz}";

impl Scene {
    fn states(&self) -> Vec<String> {
        let status = self.fleet("status --format json").json();
        status["instances"].as_array().unwrap().iter().map(|row| row["state"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn states_become(&self, states: &[&str]) {
        eventually(|| (self.states() == states).then_some(()));
    }

    fn complete(&self, model: &str, prompt: &str) -> Value {
        let request = json!({"model": model, "prompt": prompt, "n_predict": 2, "temperature": 0});
        self.front("den", &format!("/completion -d '{request}'")).json()
    }

    /// Until the result is finished, it notes any two servers that run at once. A plan's `--help` loads no model.
    fn watch_for_two_at_once(&self) -> Running {
        let watch = "while [ ! -e /var/tmp/enough ]; do
            servers=$(pgrep -xa -r R,S,D llama-server | grep -e --model)
            [ $(wc -l <<<\"$servers\") -le 1 ] || echo $servers; sleep 0.1
        done";
        Running::start(&mut self.bed.shell("den", watch))
    }
}

fn under_load_and_through_changes(systemd: &str) {
    let scene = scene!(&["den"], systemd);
    scene.set_two_taking_turns("", "");
    scene.apply();
    let watch = scene.watch_for_two_at_once();
    scene.bring_crowd_to("den", &[PORT, 7002], 2, 3);
    let ports = [PORT, 7002];
    ports.into_iter().for_each(|port| scene.assert_clients_served("den", port));

    scene.set_two_taking_turns("ctx_size: 768", "ctx_size: 768");
    scene.apply();
    scene.set_two_taking_turns("ctx_size: 1k", &format!("ctx_size: 768\n{FAILS}"));
    scene.fleet("apply --yes").exits(1).says("rolled back");
    scene.fleet("restart other").exits(0);
    for port in ports {
        let mut answers = 0;
        eventually(|| {
            let seen = scene.clients_saw("den", port);
            assert!(seen.iter().all(|outcome| outcome == "answered"), "{seen:?}");
            answers += usize::from(!seen.is_empty());
            (answers > 2).then_some(())
        });
    }

    for process in ["rela[y]", "gatewa[y]", "rela[y]"] {
        eventually(|| scene.states().contains(&"loading".into()).then_some(()));
        scene.bed.sh("den", &format!("pkill -9 -f 'bin/fleet {process}'")).exits(0);
        ports.into_iter().for_each(|port| scene.assert_clients_served("den", port));
    }
    scene.bed.sh("den", "touch /var/tmp/enough").exits(0);
    assert_eq!(watch.finish().stdout, "");
    if systemd != "none" {
        scene.bed.cut_power("den");
        ports.into_iter().for_each(|port| scene.assert_clients_served("den", port));
    }
}

#[test]
fn two_busy_servers_are_never_loaded_at_once_and_lose_no_request_under_system_units() {
    under_load_and_through_changes("system");
}

#[test]
fn two_busy_servers_are_never_loaded_at_once_and_lose_no_request_without_systemd() {
    under_load_and_through_changes("none");
}

#[test]
fn servers_still_take_turns_after_the_state_folder_is_deleted_and_applied_again() {
    let scene = scene!(&["den"], "none");
    scene.set_two_taking_turns("", "");
    scene.apply();
    scene.bring_crowd_to("den", &[PORT, 7002], 2, 3);
    scene.bed.sh("den", "mv /home/op/.local/state/llama-fleet/test /var/tmp/gone").exits(0);
    scene.apply();
    // A new relay has no old connection to a supervisor.
    scene.bed.sh("den", "pkill -9 -f 'bin/fleet rela[y]'").exits(0);
    [PORT, 7002, PORT].into_iter().for_each(|port| scene.assert_clients_served("den", port));
}

#[test]
fn only_work_or_an_operator_loads_a_server_and_an_apply_puts_back_what_was_loaded() {
    let scene = scene!(&["den"], "user");
    scene.send_clients_away("den");
    scene.set_two_taking_turns("metrics: true", "");
    scene.apply().says("verifying chat").says("verifying other");
    for (request, status) in [
        (format!("{PORT}/health"), 200),
        (format!("{PORT}/v1/models"), 200),
        (format!("{PORT}/completion -X OPTIONS -H 'Origin: http://a'"), 200),
        (format!("{PORT}/metrics"), 503),
        (format!("{PORT}/props"), 503),
    ] {
        assert_eq!(scene.http("den", &format!("http://127.0.0.1:{request}")).status, status, "{request}");
    }
    assert_eq!(scene.front("den", "/v1/models").json()["data"][0]["state"], "unloaded");
    scene.fleet("status").exits(0);
    assert_eq!((scene.states(), scene.server_pids("den")), (vec!["unloaded".to_owned(); 2], vec![]));

    scene.fleet("start other").exits(0);
    assert_eq!(scene.states(), ["unloaded", "ready"]);
    assert_eq!(scene.complete("chat", "Once")["tokens_predicted"], 2);
    assert_eq!(scene.states(), ["ready", "unloaded"]);
    for (other, status) in [(FAILS, 1), ("ctx_size: 768", 0)] {
        scene.set_two_taking_turns("metrics: true", other);
        scene.fleet("apply --yes").exits(status).says("verifying other");
        assert_eq!(scene.states(), ["ready", "unloaded"]);
    }
    scene.fleet("tune other --vary ubatch_size=64 --prompt 16 --generate 2 --yes").exits(0);
    assert_eq!(scene.states(), ["ready", "unloaded"]);

    scene.fleet("stop other").exits(0);
    assert!(scene.complete("other", "Once").to_string().contains("held down"));
    scene.fleet("plan --check").exits(0);

    // A server that comes to run always has room made for it.
    scene.files.profile("other", "port: 7002\nextra_memory: {ram: 0}");
    scene.files.profile("chat", "state: on-demand");
    scene.fleet("start other").exits(0);
    scene.apply();
    assert_eq!(scene.complete("chat", "Once")["tokens_predicted"], 2);
    assert_eq!(scene.states(), ["ready", "ready"]);
}

#[test]
fn an_idle_server_gives_its_room_back_to_a_warm_one_whatever_scrapes_it() {
    let scene = scene!(&["den"], "none");
    scene.send_clients_away("den");
    scene.set_two_taking_turns("service: {warm: true}", "service: {idle_timeout: 4s}");
    scene.apply();
    scene.states_become(&["ready", "unloaded"]);
    scene.complete("other", "Once");
    assert_eq!(scene.get("den", 7002, "/props").unwrap()["total_slots"], 1);
    eventually(|| scene.get("den", 7002, "/slots").is_none().then_some(()));
    scene.states_become(&["ready", "unloaded"]);
}

#[test]
fn a_load_that_fails_answers_its_waiters_backs_off_and_leaves_the_others_serving() {
    let scene = scene!(&["den"], "user");
    scene.set_two_taking_turns("runtime: stand-in", "runtime: stand-in");
    scene.bring_crowd("den", 2, 1);
    scene.apply();
    scene.assert_clients_served("den", PORT);
    scene.bed.sh("den", "echo out-of-memory >/srv/fault-other").exits(0);
    for _ in 0..3 {
        let reply = scene.front("den", "/upstream/other/completion -d {}");
        assert!(reply.status == 503 && reply.body.contains("other cannot be loaded: out of memory"), "{}", reply.body);
    }
    assert_eq!(scene.status("other")["restarts"], 1);
    scene.fleet("status").exits(1).says("out of memory").says("a later request will load it again");
    scene.assert_clients_undisturbed("den", PORT);
    scene.bed.sh("den", "rm /srv/fault-other").exits(0);
    eventually(|| (scene.front("den", "/upstream/other/completion -d {}").status == 200).then_some(()));
    // The clients have their own server loaded again, and `status` answers no while it loads.
    eventually(|| (scene.fleet("status").status == 0).then_some(()));
}

#[test]
fn a_request_through_another_hosts_gateway_loads_a_server() {
    let scene = scene!(&["den", "box"], "none");
    scene.send_clients_away("box");
    scene.set_two_replicas("stand-in", "");
    scene.files.profile("on-box", "host: box\nruntime: stand-in\nstate: on-demand");
    scene.apply();
    eventually(|| (scene.front("den", "/v1/models").json()["data"][1]["state"] == "unloaded").then_some(()));
    assert_eq!(scene.front("den", "/echo?model=on-box").status, 503);
    assert_eq!(scene.front("den", "/echo?model=on-box -d {}").json()["host"], "box");
}

fn a_conversation_comes_back(systemd: &str, caches: &str) {
    let scene = scene!(&["den"], systemd);
    scene.send_clients_away("den");
    let keeping =
        |more: &str| scene.set_two_taking_turns(&format!("service: {{keep_cache: true, {more}"), "runtime: stand-in");
    keeping("}");
    scene.apply();
    let prompt = "Once upon a time. ".repeat(16);
    let is_reused = || {
        let timings = &scene.complete("chat", &prompt)["timings"];
        timings["cache_n"].as_u64().unwrap() > 20 * timings["prompt_n"].as_u64().unwrap()
    };
    assert!(!is_reused());
    scene.complete("other", "Once");
    assert!(is_reused());
    scene.status_when("chat", |row| row["kept_cache"]["reused_tokens"].as_u64() >= Some(75));
    let readable =
        format!("find {caches}/ -type f -perm /077; find {caches}/chat/ -type d -perm /077; ls {caches}/chat/*/");
    assert_eq!(scene.bed.sh("den", &readable).stdout, "index.json\nslot-0.bin\n");

    scene.fleet("restart chat").exits(0);
    assert!(is_reused());
    for more in ["", "cache_type_k: q8_0"] {
        keeping(&format!("}}\nctx_size: 768\n{more}\n{FAILS}"));
        scene.fleet("apply --yes").exits(1);
        assert!(is_reused(), "{more}");
    }

    scene.complete("other", "Once");
    let damage = format!(
        "for file in {caches}/chat/*/slot-0.bin; do printf wrong | dd of=$file bs=1 seek=9999 conv=notrunc; done"
    );
    scene.bed.sh("den", &damage).exits(0);
    assert!(!is_reused());
    scene.fleet("logs chat -n 999").says("saved slot 0 is dropped: its file is damaged");

    keeping("keep_cache_limit: 1MiB}");
    scene.apply();
    scene.fleet("restart chat").exits(0);
    assert!(!is_reused());
    scene.fleet("logs chat -n 999").says("it would pass `service.keep_cache_limit`");
    scene.set_two_taking_turns("", "runtime: stand-in");
    scene.apply();
    scene.bed.sh("den", &format!("test ! -e {caches}")).exits(0);
}

#[test]
fn a_conversation_outlasts_a_swap_a_restart_and_an_undo_under_system_units() {
    a_conversation_comes_back("system", "/var/cache/private/llama-fleet-test");
}

#[test]
fn a_conversation_outlasts_a_swap_a_restart_and_an_undo_under_user_units() {
    a_conversation_comes_back("user", "/home/op/.local/state/llama-fleet/test/fleet-data/caches");
}
