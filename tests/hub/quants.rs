//! `fit --quants`.

use serde_json::Value;

use crate::support::hub::{Hub, split_model};
use crate::support::manual::Page;
use crate::support::workspace::Workspace;
use crate::{fleet, fleet_in, skeleton};

const SETTINGS: &str = "--card 3090 --format json -- -c 32768 -np 1";

#[test]
fn each_file_of_a_repository_has_what_fit_says_of_it_alone() {
    let hub = Hub::start();
    let [dense, mixture, projector] = ["qwen3-0.6b-q8_0", "qwen36-35b-a3b-q6_k", "mmproj-pixtral-f16"].map(skeleton);
    let broken = crate::support::repository().join("Cargo.toml");
    let files = [
        ("m-Q6_K.gguf", &*mixture),
        ("m-Q8_0.gguf", &dense),
        ("F16/m-F16.gguf", &split_model()),
        ("mmproj-F16.gguf", &projector),
        ("m-Q2_K.gguf", &broken),
    ];
    hub.publish("acme/m", "main", &files);
    let report = fleet(&hub, &format!("fit hf:acme/m --quants {SETTINGS}")).exits(0).json();
    let rows = report["quants"].as_array().unwrap();
    let names = Vec::from_iter(rows.iter().map(|row| row["model"].as_str().unwrap()));
    assert_eq!(names, ["hf:acme/m:F16", "hf:acme/m:Q8_0", "hf:acme/m:Q6_K", "hf:acme/m:Q2_K"]);
    assert_eq!(hub.requests().iter().filter(|it| it["path"].as_str().unwrap().starts_with("/api/")).count(), 1);

    let alone = |name: &str, more: &str| fleet(&hub, &format!("fit {name} {more} {SETTINGS}")).json();
    for (row, name) in rows.iter().zip(&names).take(3) {
        assert_eq!(row["fits"], alone(name, "")["fits"], "{name}");
        assert_eq!(row["longest_ctx_size"], alone(name, "--solve ctx_size")["solution"]["ctx_size"], "{name}");
    }
    assert_eq!((&rows[1]["bits_per_weight"], &rows[1]["fewest_n_cpu_moe"]), (&8.5.into(), &Value::Null));
    assert_eq!(rows[2]["fewest_n_cpu_moe"], alone(names[2], "--solve n_cpu_moe")["solution"]["n_cpu_moe"]);
    assert!(rows[2]["fewest_n_cpu_moe"].as_u64() > Some(0));
    assert!(rows[3]["errors"][0]["message"].as_str().unwrap().contains("GGUF"), "{}", rows[3]);
}

#[test]
fn a_folder_is_judged_too_and_a_wrong_question_gets_its_cure() {
    let (hub, files) = (Hub::start(), Workspace::new(""));
    files.model("qwen35-9b-q6_k").model("qwen36-35b-a3b-q6_k").model("lora-llama31-8b-f16");
    let table = fleet_in(&files, &hub, "fit fleet/models --quants --card 3090 -- -c 32768 -np 1").exits(0).stdout;
    insta::assert_snapshot!(table);
    let page = Page::read("docs/models.md");
    let shown = page.blocks().find(|block| block.text.starts_with("FILE")).unwrap();
    assert!(table.contains(shown.text), "docs/models.md shows another table than:\n{table}");
    fleet_in(&files, &hub, "fit fleet --quants --card 2GiB").exits(1);
    fleet_in(&files, &hub, "fit fleet --quants").exits(2).says("`--card`");
    fleet_in(&files, &hub, "fit --quants").exits(2).says("a repository or a folder");
    fleet_in(&files, &hub, "fit fleet/fleet.yaml --quants --card 3090").exits(2).says("is no folder");
    fleet_in(&files, &hub, "fit hf:acme/none --quants --card 3090").exits(2).says("hf:acme/none");
}
