//! `fleet ui` with no host: what it refuses, what it answers, and the page in Chromium.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use serde_json::Value;
use support::page::Ui;
use support::real;
use support::run::run;
use support::workspace::Workspace;

/// The status, and the body.
fn curl(url: &str, more: &[&str]) -> (u16, String) {
    let ran =
        run(Command::new("curl").args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}", url]).args(more));
    let (body, status) = ran.stdout.split_at(ran.stdout.len() - 3);
    (status.parse().unwrap(), body.into())
}

fn ask(ui: &Ui, question: &str) -> Value {
    let (status, body) = curl(&format!("{}api/{question}", ui.url), &[]);
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[test]
fn it_needs_its_token_and_its_own_host_and_origin_and_changes_nothing() {
    let files = Workspace::sample();
    let ui = Ui::without_hosts(&files);
    let (origin, token) = ui.url.trim_end_matches('/').rsplit_once('/').unwrap();
    assert!(origin.starts_with("http://127.0.0.1:") && token.len() >= 32, "{}", ui.url);
    for path in ["", "app.js", "api/overview"] {
        let status = |url: String, more: &[&str]| curl(&format!("{url}{path}"), more).0;
        assert_eq!(status(ui.url.clone(), &["-H", &format!("Origin: {origin}")]), 200);
        assert_eq!(status(ui.url.clone(), &["-H", "Host: localhost:8700"]), 200);
        assert_eq!([format!("{origin}/"), format!("{origin}/{}/", &token[1..])].map(|url| status(url, &[])), [403; 2]);
        for header in ["Host: rebound.example", "Host: localhost.example", "Origin: http://localhost:1", "Origin: null"]
        {
            assert_eq!(status(ui.url.clone(), &["-H", header]), 403, "{header}");
        }
        assert_eq!(status(ui.url.clone(), &["-X", "POST"]), 405);
    }
    assert_eq!(curl(&format!("{}../../Cargo.toml", ui.url), &["--path-as-is"]).0, 404);
    assert_eq!(
        curl(&format!("{}api/story?host=den&seconds=9&name=../../x", ui.url), &[]).1,
        "there is no server `../../x`"
    );
    files.fleet(&format!("ui --no-open --port {}", origin.rsplit(':').next().unwrap())).exits(2).says("`--port`");
}

#[test]
fn no_secret_of_a_profile_reaches_the_page() {
    let files = Workspace::sample();
    let secrets = "env: {HF_TOKEN: hunter2hunter2}\nextra_args: [--api-key, hunter2hunter2]\n";
    files.profile("small", &(files.read("fleet/profiles/small.yaml") + secrets));
    let ui = Ui::without_hosts(&files);
    for question in ["overview", "fit?profile=small", "plan"] {
        assert!(!ask(&ui, question).to_string().contains("hunter2"), "{question}");
    }
}

#[test]
fn each_cell_of_a_map_says_what_fit_says() {
    let files = Workspace::sample();
    let map = ask(&Ui::without_hosts(&files), "fit?profile=moe&across=ctx_size&down=n_cpu_moe&set=parallel=2");
    let values =
        |side: &str| Vec::from_iter(map[side].as_array().unwrap().iter().map(|it| it.as_str().unwrap())).join(",");
    let axes = format!("--grid n_cpu_moe={} --grid ctx_size={}", values("down"), values("across"));
    let grid = files.fleet(&format!("fit moe --set parallel=2 {axes} --format json")).json();
    let ours = map["spare_mib"].as_array().unwrap().iter().flat_map(|row| row.as_array().unwrap());
    let ours = Vec::from_iter(ours.map(|spare| spare.as_i64().unwrap() >= 0));
    assert_eq!(ours, Vec::from_iter(grid["grid"].as_array().unwrap().iter().map(|cell| cell["fits"] == true)));
    assert!(ours.contains(&true) && ours.contains(&false));
}

#[test]
fn the_yaml_for_any_model_is_a_profile_with_the_same_estimate() {
    let files = Workspace::sample();
    let question = "fit?model=/srv/models/qwen35-9b-q6_k.gguf&card=3090&set=ctx_per_slot=32768&set=ubatch_size=4096";
    let found = ask(&Ui::without_hosts(&files), question);
    let lines = found["yaml"].as_array().unwrap().iter().map(|line| format!("{}\n", line.as_str().unwrap()));
    files.profile("small", &(String::from_iter(lines) + "gpus: [0]\nruntime: unlocked"));
    let runtimes = "runtimes:\n  unlocked: {bin: /opt/new/llama-server, backend: cuda}\n";
    files.set_fleet(&files.read("fleet/fleet.yaml").replace("runtimes:\n", runtimes));
    let fit = files.fleet("fit small --format json").exits(0).json();
    let shown: f64 =
        found["bars"][0]["shares"][0]["kinds_mib"].as_array().unwrap().iter().flat_map(Value::as_f64).sum();
    // Each of the four kinds is rounded up.
    assert!(
        (0.0..4.0).contains(&(shown - fit["instances"][0]["devices"][0]["budget_mib"].as_f64().unwrap())),
        "{shown} {fit}"
    );
}

#[test]
fn the_sample_fleet_in_a_browser() {
    let files = Workspace::sample();
    let (ui, [node, script, chromium]) = (Ui::without_hosts(&files), real::browser_script("tests/page/sample.js"));
    run(Command::new(node).args([&script, &chromium, &ui.url]).arg(files.path("fleet"))).exits(0);
}
