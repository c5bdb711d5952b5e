//! Times `plan` and `apply` beside their floors, and weighs an idle supervisor and the recorder. Needs root, for throwaway hosts.
//!
//! `cargo bench --bench hosts -- plan`, `apply` or `supervisor` runs one part.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[allow(unused)]
#[path = "../tests/e2e/clients.rs"]
mod clients;
mod parts;
#[allow(unused)]
#[path = "../tests/e2e/scene.rs"]
mod scene;
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use parts::{judge, quiet_scene, run_chosen};
use scene::PORT;

const ROUNDS: usize = 7;

fn main() -> ExitCode {
    run_chosen(&[("plan", plan_on_twenty_hosts), ("apply", apply_overhead), ("supervisor", idle_supervisor)])
}

/// The median seconds of each job. They take turns, so that both meet the same noise.
fn race(mut jobs: [&mut dyn FnMut(usize); 2]) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            let started = Instant::now();
            job(round);
            times.push(started.elapsed());
        }
    }
    times.map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64())
}

fn plan_on_twenty_hosts() -> bool {
    let hosts: Vec<String> = (0..20).map(|number| format!("h{number}")).collect();
    let scene = quiet_scene(&Vec::from_iter(hosts.iter().map(String::as_str)));
    for host in &hosts {
        scene.files.profile(&format!("on-{host}"), &format!("host: {host}"));
    }
    scene.fleet("lock").exits(0);
    scene.fleet("apply --yes --parallel 4").exits(0);
    let all_at_once = format!(
        "for host in {}; do ssh -F {} $host true & done; wait",
        hosts.join(" "),
        scene.bed.ssh_config().display()
    );
    let [plan, ssh] = race([&mut |_| drop(scene.fleet("plan --check").exits(0)), &mut |_| {
        drop(support::run::run(scene.bed.on_network("sh").args(["-c", &all_at_once])).exits(0))
    }]);
    println!("plan on 20 hosts: {plan:.2} s; `ssh HOST true` to all at once: {ssh:.2} s");
    judge("ratio", plan / ssh, 2.0)
}

fn apply_overhead() -> bool {
    const SERVERS: u16 = 3;
    let scene = quiet_scene(&["den"]);
    let apply = |context: usize| {
        for number in 0..SERVERS {
            scene.files.profile(&format!("s{number}"), &format!("port: {}\nctx_size: {context}", PORT + number));
        }
        scene.apply();
    };
    apply(256);
    let command = scene.fleet("command s0").exits(0).stdout.trim().replace(&PORT.to_string(), "7100");
    let request = r#"{"prompt": "The capital of France is", "n_predict": 4, "temperature": 0}"#;
    let by_hand = format!(
        "for _ in $(seq {SERVERS}); do {command} 2>/dev/null & \
         until curl -sf -o /dev/null 127.0.0.1:7100/health; do sleep 0.05; done; \
         curl -sf -o /dev/null 127.0.0.1:7100/completion -d '{request}' || exit 1; kill $!; wait; done"
    );
    let [applied, bare] =
        race([&mut |round| apply(512 + 256 * (round % 2)), &mut |_| drop(scene.bed.sh("den", &by_hand).exits(0))]);
    println!(
        "an apply over SSH that restarts {SERVERS} servers: {applied:.2} s; loading, probing and stopping them by hand: {bare:.2} s"
    );
    judge("seconds added for each server", (applied - bare) / f64::from(SERVERS), 1.0)
}

fn idle_supervisor() -> bool {
    const WATCHED: Duration = Duration::from_secs(60);
    let scene = quiet_scene(&["den"]);
    scene.files.profile("chat", "");
    scene.apply();
    let server = scene.server_pids("den")[0] as f64;
    let pids = [scene.number(&format!("ps -o ppid= {server}")), server, scene.number("pgrep -f 'bin/fleet recor[d]'")];
    let cpu_seconds = || pids.map(|pid| scene.cpu_seconds(pid));
    let before = cpu_seconds();
    std::thread::sleep(WATCHED);
    let after = cpu_seconds();
    let [own_cpu, server_cpu, recorder_cpu] =
        [0, 1, 2].map(|index| (after[index] - before[index]) / WATCHED.as_secs_f64() * 100.0);
    let [own_mib, server_mib, recorder_mib] = pids.map(|pid| scene.private_mib(pid));
    let samples = "/home/op/.local/state/llama-fleet/test/fleet-data/record/samples/chat.jsonl";
    let day_mib = scene.number(&format!("tail -n 1 {samples} | wc -c")) * 5760.0 / 1_048_576.0;
    println!(
        "the recorder: {recorder_mib:.2} MiB and {recorder_cpu:.3}% of a core; an idle day's samples: {day_mib:.2} MiB"
    );
    println!("an idle supervisor, beside its server's {server_mib:.0} MiB and {server_cpu:.3}% of a core");
    judge("private MiB", own_mib, 2.0) & judge("% of a core", own_cpu, 0.1)
}
