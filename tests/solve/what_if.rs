//! `--set` and `--grid` change a server in the same way, with a fleet or without.

use proptest::prelude::*;
use proptest::sample::{Index, subsequence};
use serde_json::{Value, json};

use crate::support::seeded;
use crate::support::workspace::{TWO_CARDS, Workspace};

const MODELS: [&str; 6] = [
    "llama31-8b-q4_k_m",
    "qwen36-35b-a3b-q6_k",
    "gemma3-12b-q4_k_m",
    "qwen3-0.6b-q8_0",
    "mmproj-gemma3-12b-f16",
    "lora-llama31-8b-f16",
];

/// `@` stands for the folder of the models.
const AXES: [(&str, &[&str]); 9] = [
    ("model", &["@gemma3-12b-q4_k_m.gguf", "@qwen36-35b-a3b-q6_k.gguf", "@nowhere.gguf"]),
    ("speculative.model", &["@qwen3-0.6b-q8_0.gguf", "null"]),
    ("mmproj", &["@mmproj-gemma3-12b-f16.gguf", "@nowhere.gguf"]),
    ("lora", &["[@lora-llama31-8b-f16.gguf]", "null"]),
    ("gpus", &["[1]", "[1,0]", "[]", "all", "[7]"]),
    ("ctx_per_slot", &["4k", "128k"]),
    ("parallel", &["1", "3"]),
    ("ubatch_size", &["256", "null"]),
    ("load_mode", &["mmap", "none"]),
];

/// What comes before and after the question: for a profile, and for a bare command line.
const SERVERS: [(&str, &str); 2] =
    [("chat", ""), ("--card 3090 --card 3060 --ram 16GiB", "-- -m @llama31-8b-q4_k_m.gguf -c 8192 -ub 1024 --no-mmap")];

fn workspace() -> Workspace {
    let workspace = Workspace::new(TWO_CARDS);
    for model in MODELS {
        workspace.model(model);
    }
    let chat = "model: llama31-8b-q4_k_m.gguf\ngpus: [0]\nctx_size: 8k\n";
    workspace.profile("chat", &format!("{chat}extra_args: [-ub, 1024]\n"));
    workspace.profile("neighbour", &format!("{chat}port: 9\n"));
    workspace
}

fn fit(workspace: &Workspace, args: &str) -> Value {
    let folder = format!("{}/", workspace.path("fleet/models").display());
    let ran = workspace.fleet(&format!("fit --format json {}", args.replace('@', &folder)));
    serde_json::from_str(&ran.stdout).unwrap_or_default()
}

/// What a grid's cell would say of a report.
fn as_cell(report: &Value) -> Value {
    let server = &report["instances"][0];
    let card = |device: &Value| {
        let card = &report["gpus"][device["gpu"].as_u64().unwrap() as usize];
        json!({"gpu": card["gpu"], "free_mib": card["free_mib"], "short_mib": card["short_mib"], "fits": card["fits"]})
    };
    json!([server["fits"], Vec::from_iter(server["devices"].as_array().into_iter().flatten().map(card))])
}

fn rules(errors: &Value) -> Vec<&Value> {
    errors.as_array().into_iter().flatten().map(|error| &error["rule"]).collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_cell_says_what_set_says(axes in subsequence(AXES.to_vec(), 1..4), choices: [Index; 3]) {
        let workspace = workspace();
        let edits = axes.iter().zip(choices).map(|((key, values), choice)| format!("{key}={}", choice.get(values)));
        let edits = Vec::from_iter(edits);
        for (before, after) in SERVERS {
            let [set, grid] = ["--set", "--grid"]
                .map(|flag| fit(&workspace, &format!("{before} {flag} {} {after}", edits.join(&format!(" {flag} ")))));
            let cell = &grid["grid"][0];
            prop_assert_eq!(json!([cell["fits"], cell["gpus"]]), as_cell(&set), "{} {:?}", before, edits);
            if !cell["fits"].is_null() {
                prop_assert_eq!(rules(&cell["errors"]), rules(&set["instances"][0]["errors"]), "{:?}", edits);
            }
        }
    }
}

#[test]
fn a_grid_of_models_tells_one_that_fits_from_one_that_does_not_and_one_that_is_not_there() {
    let workspace = workspace();
    let models = "--grid model=@gemma3-12b-q4_k_m.gguf,@qwen36-35b-a3b-q6_k.gguf,@nowhere.gguf";
    for question in [
        format!("chat {models}"),
        format!("--card 3090 {models} -- -m @llama31-8b-q4_k_m.gguf -c 8192"),
        format!("--card 3090 --set ctx_size=8k {models}"),
        format!("--card 3090 {models} --solve ubatch_size -- -c 8192"),
    ] {
        let grid = &fit(&workspace, &question)["grid"];
        assert_eq!(json!([0, 1, 2].map(|cell| &grid[cell]["fits"])), json!([true, false, null]), "{question}");
        assert!(grid[2]["errors"][0]["message"].as_str().unwrap().contains("nowhere.gguf"), "{question}");
    }
}

#[test]
fn a_model_that_is_set_takes_the_place_of_one_on_the_hub() {
    let workspace = workspace();
    let [set, named] = ["--set model=@qwen3-0.6b-q8_0.gguf -- -hf owner/repo", "-- -m @qwen3-0.6b-q8_0.gguf"]
        .map(|question| fit(&workspace, &format!("--card 3090 {question}")));
    assert_eq!((&set["fits"], &set), (&json!(true), &named));
}
