//! Every command gives one verdict on whether servers fit, and one figure for what they lack.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use llama_fleet::config::facts::Lock;
use llama_fleet::config::survey::Survey;
use llama_fleet::config::{Fleet, folder};
use llama_fleet::deploy::Layout;
use llama_fleet::host::probe;
use llama_fleet::render;
use proptest::prelude::*;
use serde_json::json;

use crate::support::workspace::Workspace;
use crate::support::{builds, seeded};

/// MiB that a server takes beyond its model's own: of its card, and of RAM.
type Extra = (u64, u64);

fn write_profile(files: &Workspace, name: &str, port: u16, (gpu, ram): Extra) {
    let extra = format!("extra_memory: {{gpus: [{gpu}MiB], ram: {ram}MiB}}");
    files.profile(name, &format!("model: qwen3-0.6b-q8_0.gguf\nport: {port}\nctx_size: 4k\ncache_ram: 0\n{extra}"));
}

/// This machine, declared with one card, and with `a` recorded as deployed.
fn host_with_a(card: &str, ram_gib: u64, a: Extra) -> Workspace {
    let files = Workspace::new("");
    let (bin, state) = (files.path("llama-server"), files.path("state"));
    files.write("llama-server", format!("#!/bin/sh\nexec cat {}\n", builds::help_file("2026-12").display()));
    std::fs::set_permissions(&bin, std::fs::Permissions::from_mode(0o755)).unwrap();
    files.model("qwen3-0.6b-q8_0").set_fleet(&format!(
        "hosts:\n  here: {{systemd: none, model_dir: models, state_dir: {}, ram: {ram_gib}GiB, gpus: [{{card: {card}}}]}}\n\
         runtimes: {{cuda: {{bin: {}, backend: cuda}}}}",
        state.display(),
        bin.display()
    ));
    write_profile(&files, "a", 47_101, a);

    let fleet = Fleet::read(&folder::read(&files.path("fleet")).unwrap(), |_, _| false);
    let facts = probe::gather_facts(&fleet, &Lock::default(), BTreeMap::new());
    let a = render::server(&fleet, Survey::new(&fleet, &facts).server("a").unwrap()).unwrap();
    let run = json!({"id": "1", "command": "apply", "time": 1, "user": "op", "is_dirty": false});
    let generation =
        json!({"number": 1, "run": run, "servers": {"a": a}, "stamps": {}, "pins": {"home": "", "cards": []}});
    let record = json!({"format": 1, "fleet": fleet.name, "manager": "none", "serial": 1, "generation": 1, "held": [], "retired": {}});
    let layout = Layout::new(&state);
    files.write(layout.generation(1).to_str().unwrap(), generation.to_string());
    files.write(layout.state().to_str().unwrap(), record.to_string());
    files
}

/// Whether `b` fits beside `a`, which every command must agree on.
#[track_caller]
fn verdict(files: &Workspace) -> bool {
    let commands = ["fit b", "fit", "lint", "plan", "plan b"];
    let answers = commands.map(|command| files.fleet(command));
    let status = answers[0].status;
    assert!(status < 2 && answers.iter().all(|answer| answer.status == status), "{answers:#?}");
    let grid = files.fleet("fit b --grid cache_ram=0 --format json").json();
    assert_eq!(grid["grid"][0]["fits"], status == 0, "{grid}");
    if status == 1 {
        files.fleet("apply b --yes").exits(1).says("Refused");
        // The narrowed plan gives the first shortfall, and the others must give the same figure.
        let figure = answers[4].stdout.split(" is ").find_map(|part| Some(part.split_once(" short")?.0)).unwrap();
        let mut others = answers[..4].iter().map(|answer| format!("{}{}", answer.stdout, answer.stderr));
        assert!(others.all(|text| text.contains(&format!("{figure} short"))), "{figure}: {answers:#?}");
    }
    status == 0
}

#[test]
fn unified_memory_is_counted_as_ram_beside_a_deployed_server() {
    let files = host_with_a("DGX Spark", 119, (80 << 10, 0));
    write_profile(&files, "b", 47_102, (0, 60 << 10));
    assert!(!verdict(&files));
    write_profile(&files, "b", 47_102, (0, 30 << 10));
    assert!(verdict(&files));
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn all_commands_agree_on_both_sides_of_the_edge(
        (card, ram_gib) in prop::sample::select(vec![("RTX 3090", 24_u64), ("RTX 3090", 64), ("DGX Spark", 119)]),
        shares in [0.0..0.6, 0.0..0.3, 0.0..0.6_f64, 0.0..0.9],
    ) {
        let card_gib = if card == "DGX Spark" { 100 } else { 24 };
        let mib = |share: f64, gib: u64| (share * (gib << 10) as f64) as u64;
        let files = host_with_a(card, ram_gib, (mib(shares[0], card_gib), mib(shares[1], ram_gib)));
        let (gpu, ram) = (mib(shares[2], card_gib), mib(shares[3], ram_gib));
        write_profile(&files, "b", 47_102, (gpu, ram));
        verdict(&files);

        // The solver's answer is the edge, to the token, so the next step is over it by very little.
        let solved = files.fleet("fit b --solve ctx_size --write --format json");
        if solved.status == 0 {
            prop_assert!(verdict(&files));
            let next = solved.json()["solution"]["ctx_size"].as_u64().unwrap() + 256;
            let profile = files.read("fleet/profiles/b.yaml");
            let kept = profile.lines().filter(|line| !line.starts_with("ctx_size")).collect::<Vec<_>>().join("\n");
            files.profile("b", &format!("{kept}\nctx_size: {next}\nallow: {{context-above-trained: a test}}"));
            verdict(&files);
        }
    }
}
