//! Times the page's "what would fit" in Chromium, on the sample fleet.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::{Command, ExitCode};

use support::page::Ui;
use support::run::run;
use support::workspace::Workspace;

const MOST_MS: f64 = 50.0;

fn main() -> ExitCode {
    let files = Workspace::sample();
    let (ui, [node, script, chromium]) =
        (Ui::without_hosts(&files), support::real::browser_script("benches/slider.js"));
    let meets_target = |profile: &&str| {
        let printed = run(Command::new(&node).args([&script, &chromium, &ui.url, *profile])).exits(0).json();
        let mut times: Vec<f64> = serde_json::from_value(printed).unwrap();
        times.sort_by(f64::total_cmp);
        let [median, p95] = [50, 95].map(|percent| times[times.len() * percent / 100]);
        println!(
            "{profile}, {} moves: median {median:.0} ms, 95th percentile {p95:.0} (target: at most {MOST_MS})",
            times.len()
        );
        p95 <= MOST_MS
    };
    let met = ["small", "moe", "giant"].iter().filter(|profile| meets_target(profile)).count();
    if met == 3 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
