//! Times the gateway beside nginx and llama-server's router, weighs it, and soaks it. Needs root, and Debian's nginx.
//!
//! `cargo bench --bench gateway -- latency`, `idle`, `streams`, `soak` or `replicas` runs one part. `streams` takes an
//! hour, or `MINUTES`.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[allow(unused)]
#[path = "../tests/e2e/clients.rs"]
mod clients;
#[allow(unused)]
#[path = "../tests/e2e/front.rs"]
mod front;
mod parts;
#[allow(unused)]
#[path = "../tests/e2e/scene.rs"]
mod scene;
#[path = "../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use front::{FRONT, KEY};
use itertools::Itertools;
use parts::{judge, quiet_scene, run_chosen};
use scene::{Running, Scene, eventually};

const NGINX: &str = "events {} pid /tmp/nginx.pid; http { access_log off; client_body_temp_path /tmp; proxy_temp_path /tmp;
    fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp; upstream llama { server 127.0.0.1:7002; keepalive 1; }
    server { listen 7003; keepalive_requests 100000;
    location / { proxy_pass http://llama; proxy_http_version 1.1; proxy_set_header Connection \"\"; proxy_buffering off; } } }";
const APPLIES: usize = 50;

fn main() -> ExitCode {
    run_chosen(&[("latency", latency), ("idle", idle), ("soak", soak), ("replicas", replicas), ("streams", streams)])
}

/// The keeper and the relay.
fn processes(scene: &Scene) -> [f64; 2] {
    let relay = scene.gateway_status()["pid"].as_f64().unwrap();
    [scene.number(&format!("ps -o ppid= {relay}")), relay]
}

fn latency() -> bool {
    let scene = quiet_scene(&["den"]);
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "").profile("bare", "port: 7002\ndirect: true");
    scene.apply();
    let preset =
        format!("[chat]\nmodel = {}\nctx-size = 512\nthreads = 1\nload-on-startup = true", scene.model.display());
    let peers = format!(
        "echo '{NGINX}' >/tmp/nginx.conf && nginx -e /tmp/nginx.log -c /tmp/nginx.conf && echo '{preset}' >/tmp/models.ini && \
         systemd-run --setenv HOME=/root {} --models-preset /tmp/models.ini --port 7004",
        scene.server.display()
    );
    scene.bed.sh("den", &peers).exits(0);
    eventually(|| scene.get("den", 7004, "/props?model=chat"));
    let client = scene.put_script("den", "benches/latency.py");
    let medians = scene.bed.sh("den", &format!("{client} {KEY} 7002 7003 7004 {FRONT}")).exits(0).json();
    let [direct, nginx, router, ours] = [0, 1, 2, 3].map(|index| medians[index].as_f64().unwrap());
    let [nginx, router, ours] = [nginx, router, ours].map(|median| median - direct);
    println!("a request takes {direct:.0} us; nginx adds {nginx:.0}, the router {router:.0} and the gateway {ours:.0}");
    judge("us added, beside the router", ours, router) & judge("us added, beside nginx", ours, nginx + 100.0)
}

fn idle() -> bool {
    const WATCHED: Duration = Duration::from_secs(60);
    let scene = quiet_scene(&["den"]);
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "");
    scene.apply();
    scene.assert_answers("den");
    let pids = processes(&scene);
    let cpu_seconds = || pids.iter().map(|pid| scene.cpu_seconds(*pid)).sum::<f64>();
    let before = cpu_seconds();
    sleep(WATCHED);
    let share = (cpu_seconds() - before) / WATCHED.as_secs_f64() * 100.0;
    println!("an idle gateway, with both of its processes");
    judge("private MiB", pids.iter().map(|pid| scene.private_mib(*pid)).sum(), 4.0) & judge("% of a core", share, 0.1)
}

fn streams() -> bool {
    let minutes: usize = std::env::var("MINUTES").map_or(60, |minutes| minutes.parse().unwrap());
    let scene = quiet_scene(&["den"]);
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    let (pids, client) = (processes(&scene), scene.put_script("den", "benches/streams.py"));
    let clients = Running::start(&mut scene.bed.shell("den", &format!("{client} {KEY} {FRONT} 1000 {}", minutes * 60)));
    let mut sizes = Vec::new();
    for _ in 0..minutes {
        sleep(Duration::from_secs(58));
        sizes.push(pids.iter().map(|pid| scene.private_mib(*pid)).sum::<f64>());
    }
    let seen = clients.finish().exits(0).json();
    let most = |sizes: &[f64]| sizes.iter().copied().fold(0.0, f64::max);
    let (first, second) = sizes.split_at(minutes / 2);
    println!("1,000 streams at once for {minutes} minutes: {seen}; MiB each minute: {:.1}", sizes.iter().format(" "));
    judge("private MiB", most(&sizes), 64.0)
        & judge("MiB gained in the second half", most(second) - most(first), 1.0)
        & judge("streams that failed", seen["failed"].as_f64().unwrap(), 0.0)
}

/// Every fifth fails its verification. `meanwhile` is given the number of each before it begins.
fn apply_under_load(scene: &Scene, name: &str, profile: &str, meanwhile: impl Fn(usize)) -> BTreeMap<String, usize> {
    scene.apply();
    scene.bring_crowd_to("den", &[FRONT], 16, 2);
    scene.assert_clients_served("den", FRONT);
    for round in 0..APPLIES {
        meanwhile(round);
        let (check, status) =
            if round % 5 == 4 { ("verify: {prompt: Say hello., expect: zzzzzz}", 1) } else { ("", 0) };
        scene.files.profile(name, &format!("{profile}ctx_size: {}\n{check}", 768 + 256 * (round % 5)));
        let applied = scene.fleet("apply --yes --host den").exits(status);
        if status == 1 {
            applied.says("rolled back");
        }
    }
    scene.clients_saw("den", FRONT).into_iter().counts().into_iter().collect()
}

fn count_other_than(seen: &BTreeMap<String, usize>, outcomes: &[&str]) -> f64 {
    let others = seen.iter().filter(|(outcome, _)| !outcomes.contains(&outcome.as_str()));
    others.map(|(_, count)| count).sum::<usize>() as f64
}

fn soak() -> bool {
    let scene = quiet_scene(&["den"]);
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "");
    // The first half start beside the old server, and the rest make requests wait.
    let seen = apply_under_load(&scene, "chat", "", |round| {
        if round == APPLIES / 2 {
            scene.leave_room_for_one();
        }
    });
    println!("16 clients through {APPLIES} applies, of which {} were undone: {seen:?}", APPLIES / 5);
    judge("requests that failed", count_other_than(&seen, &["answered"]), 0.0)
}

fn replicas() -> bool {
    let scene = quiet_scene(&["den", "box"]);
    scene.set_two_replicas("real", "");
    let seen = apply_under_load(&scene, "on-den", "host: den\nalias: chat\n", |round| match round % 10 {
        3 => scene.set_link("box", "down"),
        8 => scene.set_link("box", "up"),
        _ => {}
    });
    println!("the same, with a replica's host cut off five times: {seen:?}");
    judge("requests that failed before their answer began", count_other_than(&seen, &["answered", "cut"]), 0.0)
}
