//! Two models with room for one: through the gateway, through llama-server's router, and by hand. Needs root.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[allow(unused)]
#[path = "../tests/e2e/clients.rs"]
mod clients;
#[allow(unused)]
#[path = "../tests/e2e/front.rs"]
mod front;
#[allow(unused)]
mod parts;
#[allow(unused)]
#[path = "../tests/e2e/scene.rs"]
mod scene;
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;

use front::{FRONT, KEY};
use parts::{judge, quiet_scene, run_chosen};
use scene::eventually;
use serde_json::Value;

const ROUTER: u16 = 7004;
const MODELS: f64 = 2.0;

fn main() -> ExitCode {
    run_chosen(&[("turns", turns)])
}

fn turns() -> bool {
    let scene = quiet_scene(&["den"]);
    scene.set_two_taking_turns("ctx_size: 2k", "ctx_size: 2k");
    scene.apply();
    let section = |name| format!("[{name}]\nmodel = {}\n", scene.model.display());
    let settings = "[*]\nctx-size = 2048\nparallel = 1\nthreads = 1\ncache-ram = 0\nno-warmup = true\nfit = off\n";
    let router = format!(
        "echo '{settings}{}{}' >/tmp/models.ini && \
         systemd-run --setenv HOME=/root {} --models-preset /tmp/models.ini --models-max 1 --port {ROUTER}",
        section("chat"),
        section("other"),
        scene.server.display()
    );
    scene.bed.sh("den", &router).exits(0);
    eventually(|| scene.get("den", ROUTER, "/models"));
    let script = scene.put_script("den", "benches/swaps.py");
    let measure = |arguments: String| scene.bed.sh("den", &format!("{script} {KEY} {arguments}")).exits(0).json();
    let figure = |figures: &Value, name: &str| figures[name].as_f64().unwrap();

    let command = scene.fleet("command chat").exits(0).stdout.trim().replace(&scene::PORT.to_string(), "7100");
    let swaps = measure(format!("swap {FRONT} {ROUTER} 7100 {}", shlex::try_quote(&command).unwrap()));
    println!("seconds from a request for the other model to its first token: {swaps}");
    let mut is_met = judge("seconds added to a swap", figure(&swaps, "gateway") - figure(&swaps, "by_hand"), 0.3);

    let [ours, routers] = [FRONT, ROUTER].map(|port| measure(format!("load {port}")));
    println!("three clients on each model for a minute\n  the gateway: {ours}\n  the router: {routers}");
    // The slowest swap that was seen stands for a load and an unload, and three requests for a drain.
    let bound = MODELS * (2.0 * figure(&swaps, "slowest") + 3.0 * figure(&ours, "longest_request"));
    is_met &= judge("requests that failed", figure(&ours, "failed"), 0.0)
        & judge("longest wait, beside its bound", figure(&ours, "longest_wait"), bound)
        & judge("share of the time not serving", 1.0 - figure(&ours, "serving"), 0.5);

    scene.set_two_taking_turns("ctx_size: 2k\nservice: {keep_cache: true}", "ctx_size: 2k");
    scene.apply();
    let [ours, routers] = [FRONT, ROUTER].map(|port| measure(format!("return {port}")));
    println!("a conversation that comes back\n  the gateway: {ours}\n  the router: {routers}");
    is_met & judge("share of its prompt that is read again", 1.0 - figure(&ours, "reused"), 0.05)
}
