//! Times `fleet fit`, its `--solve` and `fleet lint` beside llama.cpp's own dry run, and exits 1 if a target is missed.
//!
//! The peer is `llama-fit-params` of build 9222: `LLAMA_FIT_PARAMS`, or the one that `scripts/test` installs.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::fmt::Write as _;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use support::workspace::{TWO_CARDS, Workspace};
use support::{builds, run, skeletons};

const MODEL: &str = "qwen35-9b-q6_k";
const ROUNDS: usize = 7;
const CARDS_PER_HOST: usize = 8;
/// Makes this program run the rest of its arguments, and print their peak resident set.
const METER: &str = "--meter";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().collect();
    if let [_, flag, program, rest @ ..] = &args[..]
        && flag == METER
    {
        time(Command::new(program).args(rest));
        println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss());
        return ExitCode::SUCCESS;
    }

    let model = skeletons::skeleton(MODEL);
    let mut peer = Command::new(peer_path());
    peer.args(["--fit-print", "on", "-c", "32768", "-m"]).arg(&model);
    let mut fit = run::fleet();
    fit.args(["fit", "--card", "3090", "--runtime"]).arg(builds::help_file("b9222"));
    fit.args(["--", "-c", "32768", "-m"]).arg(&model);
    let (thousand, four_thousand) = (fleet_of(1000), fleet_of(4000));

    let (peer_mib, fit_mib) = (peak_mib(&peer), peak_mib(&fit));
    let [small_cards, large_cards] = ["RTX 5060 Ti", "H200"].map(solve_on);
    let [few, more] = [&small_cards, &large_cards].map(estimates_of);
    let [peer, fit, lint, larger_lint, solve, larger_solve] =
        medians([peer, fit, lint_of(&thousand), lint_of(&four_thousand), small_cards, large_cards]);
    let overfilled = [100, 400, 1000].map(overfilled_host);
    let crowded = medians(overfilled.each_ref().map(lint_of));
    println!("llama-fit-params            {peer:8.1} ms  {peer_mib:6.1} MiB");
    println!("fleet fit                   {fit:8.1} ms  {fit_mib:6.1} MiB");
    println!("fleet lint, 1,000 profiles  {lint:8.1} ms");
    println!("fleet lint, 4,000 profiles  {larger_lint:8.1} ms");
    for (profiles, time) in ["100", "400", "1,000"].into_iter().zip(crowded) {
        println!("lint, {profiles:>5} on a full host  {time:8.1} ms");
    }
    println!("--solve, 8 RTX 5060 Ti      {solve:8.1} ms  {few:4} estimates");
    println!("--solve, 8 H200             {larger_solve:8.1} ms  {more:4} estimates\n");
    let solve = solve.max(larger_solve);

    let targets = [
        (peer / fit >= 50.0, format!("one estimate is {:.0} times faster than the peer (at least 50)", peer / fit)),
        (fit_mib <= 10.0, format!("one estimate takes {fit_mib:.1} MiB (at most 10)")),
        (lint < peer, format!("lint of 1,000 profiles takes {:.2} runs of the peer (under 1)", lint / peer)),
        (
            larger_lint / lint < 5.0,
            format!("4 times the profiles take {:.1} times as long (under 5)", larger_lint / lint),
        ),
        (
            crowded[1] / crowded[0] < 5.0 && crowded[2] / crowded[0] < 12.5,
            format!(
                "on a full host, 4 and 10 times the profiles take {:.1} and {:.1} times as long (under 5 and 12.5)",
                crowded[1] / crowded[0],
                crowded[2] / crowded[0]
            ),
        ),
        (solve < peer, format!("solving split and offload takes {:.2} runs of the peer (under 1)", solve / peer)),
    ];
    for (is_met, figure) in &targets {
        println!("{}  {figure}", if *is_met { "met   " } else { "MISSED" });
    }
    ExitCode::from(u8::from(targets.iter().any(|(is_met, _)| !is_met)))
}

fn peer_path() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let path = variable("LLAMA_FIT_PARAMS").unwrap_or(cache.join("llama-fleet/llama.cpp-9222/bin/llama-fit-params"));
    assert!(path.exists(), "{} is missing; run scripts/test once, or set LLAMA_FIT_PARAMS", path.display());
    path
}

/// Servers with a card each. No two on a host have the same context, and three kinds of model take turns.
fn fleet_of(profiles: usize) -> Workspace {
    let mut yaml =
        "runtimes:\n  cuda: {bin: /opt/llama-server, backend: cuda, help_file: builds/2026-12.txt}\nhosts:\n"
            .to_owned();
    for host in 0..profiles / CARDS_PER_HOST {
        let gpus = format!("[{{card: RTX 3090, count: {CARDS_PER_HOST}}}]");
        writeln!(yaml, "  h{host}: {{model_dir: models, ram: 512GiB, gpus: {gpus}}}").unwrap();
    }
    let workspace = Workspace::new(&yaml);
    let models = [(MODEL, ""), ("llama31-8b-q4_k_m", ""), ("qwen36-35b-a3b-q6_k", "n_cpu_moe: 30\nload_mode: none\n")];
    for (model, _) in models {
        workspace.model(model);
    }
    for index in 0..profiles {
        let (host, gpu, (model, more)) = (index / CARDS_PER_HOST, index % CARDS_PER_HOST, models[index % models.len()]);
        let (port, context) = (10_000 + index, 8192 + 256 * (index % 251));
        let yaml =
            format!("host: h{host}\ngpus: [{gpu}]\nport: {port}\nmodel: {model}.gguf\nctx_size: {context}\n{more}");
        workspace.profile(&format!("p{index}"), &yaml);
    }
    // The hosts are alike, so one is locked and its facts are given to the rest.
    workspace.fleet("lock --host h0").exits(0);
    let mut lock: serde_json::Value = serde_json::from_str(&workspace.read("fleet/fleet.lock")).unwrap();
    for host in 1..profiles / CARDS_PER_HOST {
        lock["hosts"][format!("h{host}")] = lock["hosts"]["h0"].clone();
    }
    // `--strict` fails if any check was skipped, so all the work is timed.
    workspace.write("fleet/fleet.lock", lock.to_string()).fleet("lint --strict").exits(0);
    workspace
}

/// One host with far too many servers on its first card. Its second is only a little short, so advice is solved for it.
fn overfilled_host(profiles: usize) -> Workspace {
    let workspace = Workspace::new(&TWO_CARDS.replace("64GiB", "64TiB"));
    workspace.model(MODEL).profile("long", &format!("gpus: [1]\nmodel: {MODEL}.gguf\nctx_size: 256k\nparallel: 1\n"));
    workspace.profile("twin", "extends: long\nport: 9000\n");
    for index in 2..profiles {
        let (port, context) = (10_000 + index, 8192 + 256 * (index % 251));
        let yaml = format!("gpus: [0]\nport: {port}\nmodel: {MODEL}.gguf\nctx_size: {context}\n");
        workspace.profile(&format!("p{index}"), &yaml);
    }
    workspace.fleet("lock").exits(0);
    workspace.fleet("lint").exits(1).says("card 0 of den").says("fits with");
    workspace
}

fn lint_of(workspace: &Workspace) -> Command {
    let mut command = run::fleet();
    command.args(["lint", "--strict"]).current_dir(workspace.root());
    command
}

/// Split and offload for a model of 93 layers on 8 cards, from its 32 headers.
fn solve_on(card: &str) -> Command {
    let mut command = run::fleet();
    command.args(["fit", "--solve", "n_cpu_moe,tensor_split", "--format", "json"]).args(["--card", card].repeat(8));
    command.args(["--", "-c", "32768", "-np", "1", "-ub", "256", "-m"]).arg(skeletons::skeleton("kimi-k3-mxfp4"));
    command
}

/// Only a search that proves its answer counts.
fn estimates_of(solve: &Command) -> u64 {
    let report = run::run(run::fleet().args(solve.get_args())).exits(0).json();
    assert_eq!(report["search"]["exhaustive"], true);
    report["search"]["estimates"].as_u64().unwrap()
}

/// Processor time, in milliseconds. The commands take turns, so that a busy spell slows them all.
fn medians<const N: usize>(mut commands: [Command; N]) -> [f64; N] {
    let rounds: Vec<[Duration; N]> = (0..ROUNDS).map(|_| commands.each_mut().map(time)).collect();
    std::array::from_fn(|command| {
        let mut times: Vec<Duration> = rounds.iter().map(|round| round[command]).collect();
        times.sort();
        times[ROUNDS / 2].as_secs_f64() * 1000.0
    })
}

/// Every command here is single-threaded and reads cached files, so this is its wall time on an idle machine.
fn time(command: &mut Command) -> Duration {
    let spent = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().try_into().unwrap())
    };
    let before = spent();
    let output = command.stdin(Stdio::null()).output().unwrap();
    let has_findings = command.get_args().any(|word| word == "lint") && output.status.code() == Some(1);
    assert!(output.status.success() || has_findings, "{command:?} failed: {output:?}");
    spent() - before
}

/// The kernel keeps one high-water mark for all of a process's children, so each command gets a parent of its own.
fn peak_mib(command: &Command) -> f64 {
    let mut meter = Command::new(std::env::current_exe().unwrap());
    let printed = run::run(meter.arg(METER).arg(command.get_program()).args(command.get_args())).exits(0).stdout;
    printed.trim().parse::<f64>().unwrap() / 1024.0
}
