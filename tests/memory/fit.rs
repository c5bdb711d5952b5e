//! What `fleet fit` prints.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::server::command;
use crate::support::workspace::{TWO_CARDS, Workspace};

const SMALL: &str = "-m @qwen35-9b-q6_k -c 524288 -np 2 -ctv q8_0 -fa on --fit off";

fn shared_card() -> Workspace {
    let workspace = Workspace::new(TWO_CARDS);
    workspace.model("llama31-8b-q4_k_m").model("qwen35-9b-q6_k");
    workspace.profile("chat", "model: llama31-8b-q4_k_m.gguf\nport: 1\ngpus: [0]\nctx_size: 32k\n");
    workspace.profile("long", "model: qwen35-9b-q6_k.gguf\nport: 2\ngpus: [0]\nctx_size: 128k\n");
    workspace.profile("spare", "extends: chat\nstate: stopped\n");
    workspace
}

#[test]
fn servers_that_share_a_card_share_its_bar_and_a_stopped_one_takes_nothing() {
    assert_snapshot!(shared_card().fleet("fit").exits(0).stdout);
}

#[test]
fn a_chosen_server_is_fitted_beside_its_neighbours() {
    assert_snapshot!(shared_card().fleet("fit long --set ctx_size=256k").exits(1).stdout);
}

#[test]
fn the_json_adds_up() {
    let report = shared_card().fleet("fit --format json").exits(0).json();
    let sum = |object: &Value, fields: &[&str]| {
        fields.iter().map(|field| object[format!("{field}_mib")].as_f64().unwrap()).sum::<f64>()
    };
    let devices = [0, 1].map(|index| &report["instances"][index]["devices"][0]);
    for device in devices {
        let kinds = sum(device, &["weights", "kv", "state", "compute", "other", "overhead"]);
        assert!((kinds - sum(device, &["peak"])).abs() < 0.05, "{device}");
    }
    let card = &report["gpus"][0];
    assert!((devices.map(|device| sum(device, &["budget"])).iter().sum::<f64>() - sum(card, &["budget"])).abs() < 0.05);
    assert!((sum(card, &["budget", "other_use", "free"]) - sum(card, &["usable"])).abs() < 0.05);
    assert_eq!((&report["fits"], &report["instances"][2]["state"]), (&json!(true), &json!("stopped")));
}

#[test]
fn a_running_server_with_no_estimate_leaves_the_verdict_open() {
    let workspace = shared_card();
    workspace.profile("lost", "model: missing.gguf\nport: 3\nctx_size: 4k\n");
    assert_eq!(workspace.fleet("fit chat --format json").exits(2).json()["fits"], Value::Null);
    workspace.fleet("fit").exits(2).says("lost cannot be estimated").says("missing.gguf");
    workspace.fleet("fit --set state=stopped lost").exits(0).says("`lost` is stopped, and has no estimate");
}

#[test]
fn fit_its_grid_and_lint_give_one_figure_for_a_shortfall() {
    for (hardware, profile) in [
        ("ram: 64GiB, gpus: [{card: RTX 3090}]", "ctx_size: 256k"),
        ("ram: 64GiB, gpus: [{card: RTX 3090, headroom: 20GiB}]", "ctx_size: 8k"),
        ("ram: 2GiB, gpus: [{card: RTX 3090}]", "ctx_size: 8k\nn_gpu_layers: 1\nload_mode: none"),
        ("ram: 119GiB, gpus: [{card: DGX Spark}]", "ctx_size: 512k\nextra_memory: {ram: 60GiB}"),
    ] {
        let workspace = Workspace::new(&format!(
            "hosts: {{den: {{model_dir: models, {hardware}}}}}\n\
             runtimes: {{cuda: {{bin: /opt/llama-server, backend: cuda, help_file: builds/2026-12.txt}}}}\n"
        ));
        workspace.model("llama31-8b-q4_k_m");
        workspace.profile("chat", &format!("model: llama31-8b-q4_k_m.gguf\nparallel: 4\n{profile}\n"));
        let lint = workspace.fleet("lint --format json").exits(1).json();
        let mut messages = lint["findings"].as_array().unwrap().iter().filter_map(|found| found["message"].as_str());
        let (before, _) = messages.find_map(|message| message.split_once(" short")).unwrap();
        let short = format!(" {} short", before.rsplit_once(" is ").unwrap().1);
        workspace.fleet("fit").exits(1).says(&short);
        workspace.fleet("fit --grid parallel=4").exits(1).says(&short);
    }
}

#[test]
fn a_server_that_fits_and_has_a_lint_error_is_not_simply_said_to_fit() {
    let workspace = shared_card();
    let clash = "--set port=1 long";
    let ran = workspace.fleet(&format!("fit {clash}")).exits(0).says("[port-clash]");
    assert!(ran.stdout.ends_with("Fits, but `fleet lint` finds an error in `long`.\n"), "{}", ran.stdout);
    let report = workspace.fleet(&format!("fit --format json {clash}")).exits(0).json();
    assert_eq!((&report["fits"], &report["instances"][0]["errors"][0]["rule"]), (&json!(true), &json!("port-clash")));
}

#[test]
fn a_bare_command_line_needs_no_fleet() {
    let report = command(&format!("fit --format json --card rtx3090 -- llama-server {SMALL}")).exits(0).json();
    let server = &report["instances"][0];
    assert_eq!((&server["devices"][0]["kv_mib"], &server["ctx_per_slot"]), (&json!(12544), &json!(262144)));
    assert_snapshot!(command(&format!("fit --card 16GiB -- {SMALL}")).exits(1).stdout);
}

#[test]
fn a_draft_and_a_projector_are_counted_and_listed_apart() {
    let args = "-m @gemma3-12b-q4_k_m -c 8192 -np 1 --mmproj @mmproj-gemma3-12b-f16 -md @qwen3-0.6b-q8_0";
    assert_snapshot!(command(&format!("fit -v --card 3090 --ram 32GiB -- {args}")).exits(0).stdout);
}

#[test]
fn changes_are_combined_when_no_one_is_enough() {
    let args = "-m @qwen36-35b-a3b-q6_k -c 1000000 -np 4 -fa on --fit off -ngl all";
    let report = command(&format!("fit --format json --card 3060 -- {args}")).exits(1).json();
    let sets = Vec::from_iter(report["instances"][0]["advice"].as_array().unwrap().iter().map(|change| &change["set"]));
    assert!(sets.iter().any(|set| set["n_cpu_moe"] == 40 && set["ctx_size"].is_u64()), "{sets:?}");
}

#[test]
fn retype_tells_whether_requantizing_would_be_enough() {
    let fit = |retype| command(&format!("fit --card 3090 {retype} -- -m @qwen36-35b-a3b-q6_k -c 32768 -np 1"));
    fit("").exits(1);
    fit("--retype trunk=q4_k").exits(1);
    fit("--retype experts=Q4_K").exits(0);
    fit("--retype experts=q4_k_m").exits(2).says("name one, such as `q4_k`");
    shared_card().fleet("fit long --retype trunk=f16").exits(1);
}

#[test]
fn mistakes_are_refused_with_the_cure() {
    for (args, cure) in [
        ("--card 3080 -- -m @qwen3-0.6b-q8_0", "say which, as in `RTX 3080 10GB`"),
        ("--card banana -- -m @qwen3-0.6b-q8_0", "give its memory instead"),
        ("-- -m @qwen3-0.6b-q8_0", "name each GPU with `--card`"),
        ("--card 3090 -- -c 4096", "add `-m MODEL.gguf`"),
        ("--card 3090 -- -m @qwen3-0.6b-q8_0 -c 32k", "write 32768"),
        ("--card 3090 -- -m nowhere.gguf", "nowhere.gguf: there is no such file"),
        ("--base other", "needs `--format markdown`"),
    ] {
        command(&format!("fit {args}")).exits(2).says(cure);
    }
}
