//! `fleet fit --solve`, `--grid` and `--write`, and the advice in findings, as a user meets them.

use std::os::unix::fs::{PermissionsExt, symlink};

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::server::command;
use crate::support::workspace::{TWO_CARDS, Workspace};

const MOE: &str = "model: qwen36-35b-a3b-q6_k.gguf\n";
const CHAT: &str = "model: llama31-8b-q4_k_m.gguf\ngpus: [0]\n";

fn fleet_with(profiles: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new(TWO_CARDS);
    workspace.model("qwen36-35b-a3b-q6_k").model("llama31-8b-q4_k_m");
    for (name, yaml) in profiles {
        workspace.profile(name, yaml);
    }
    workspace
}

/// The set-up that an operator swept by hand, choosing 32 with a ubatch of 1024.
fn swept() -> Workspace {
    let profile = "gpus: [0]\nctx_size: 800000\nparallel: 4\ncache_type_k: q8_0\nbatch_size: 8192\nubatch_size: 1024\n\
                   ctx_checkpoints: 4\nload_mode: none\nspeculative: {type: ngram-mod, ngram_mod_n_max: 64}\n";
    let workspace = fleet_with(&[("moe", &format!("{MOE}{profile}"))]);
    let card = "card: RTX 3090, other_use: 2.2GiB, headroom: 768MiB";
    workspace.set_fleet(
        &TWO_CARDS.replace("card: RTX 3090", card).replace("cuda, help", "cuda, flash_attn_pairs: all, help"),
    );
    workspace
}

#[track_caller]
fn solution(workspace: &Workspace, args: &str) -> Value {
    let mut report = workspace.fleet(&format!("fit --format json {args}")).exits(0).json();
    assert_eq!((&report["fits"], &report["search"]["exhaustive"]), (&json!(true), &json!(true)));
    report["solution"].take()
}

#[test]
fn the_solution_is_the_edge_that_the_operator_found() {
    let workspace = swept();
    assert_snapshot!(workspace.fleet("fit --solve ncmoe").exits(0).stdout);
    workspace.fleet("fit --set n_cpu_moe=31").exits(1);
    assert_snapshot!(workspace.fleet("fit --grid n_cpu_moe=30,32,34 --grid ubatch_size=512,1024,2k").exits(0).stdout);
    assert_snapshot!(workspace.fleet("fit --grid ubatch_size=512,2048,8192 --solve n_cpu_moe").exits(0).stdout);
}

#[test]
fn an_earlier_key_gives_up_nothing_for_a_later_one() {
    let workspace = swept();
    assert_eq!(solution(&workspace, "--solve ubatch_size,n_cpu_moe"), json!({"ubatch_size": 8192, "n_cpu_moe": 38}));
    assert_eq!(
        solution(&workspace, "--solve n_cpu_moe,ubatch_size=512.."),
        json!({"n_cpu_moe": 32, "ubatch_size": 1024})
    );
}

#[test]
fn experts_in_ram_overfill_the_last_card_until_the_split_is_solved_with_them() {
    let workspace = fleet_with(&[("moe", &format!("{MOE}ctx_size: 32k\nn_cpu_moe: 16\n"))]);
    workspace.set_fleet(&TWO_CARDS.replace("RTX 3090", "RTX 3060"));
    let even = workspace.fleet("fit --format json").exits(1).json();
    assert_eq!((&even["gpus"][0]["fits"], &even["gpus"][1]["fits"]), (&json!(true), &json!(false)));

    let alone = solution(&workspace, "--solve n_cpu_moe")["n_cpu_moe"].as_u64().unwrap();
    let both = solution(&workspace, "--solve tensor_split,n_cpu_moe");
    let fewest = both["n_cpu_moe"].as_u64().unwrap();
    assert!(fewest < 16 && alone > 20, "{alone}, {both}");
    workspace.fleet(&format!("fit --set n_cpu_moe={fewest} --set tensor_split={}", both["tensor_split"])).exits(0);
    workspace.fleet(&format!("fit --set n_cpu_moe={} --solve tensor_split", fewest - 1)).exits(1);
}

#[test]
fn the_context_stops_at_the_trained_length_or_where_a_neighbour_begins() {
    let workspace = fleet_with(&[("chat", &format!("{CHAT}ctx_size: 4k\n"))]);
    assert_eq!(solution(&workspace, "--solve ctx_size"), json!({"ctx_size": 131072}));
    workspace.profile("other", "extends: chat\nport: 9\nctx_size: 32k\n");
    let longest = solution(&workspace, "chat --solve ctx_size")["ctx_size"].as_u64().unwrap();
    workspace.fleet(&format!("fit chat --set ctx_size={longest}")).exits(0);
    workspace.fleet(&format!("fit chat --set ctx_size={}", longest + 1)).exits(1);
    let slots = solution(&workspace, "chat --set ctx_per_slot=16k --solve parallel");
    assert_eq!(slots, json!({"parallel": longest / 16384}));
}

#[test]
fn too_little_ram_leaves_no_solution() {
    let workspace = fleet_with(&[("moe", &format!("{MOE}gpus: [0]\nctx_size: 128k\nload_mode: none\n"))]);
    workspace.set_fleet(&TWO_CARDS.replace("64GiB", "4GiB"));
    let report = workspace.fleet("fit --solve n_cpu_moe --format json").exits(1).json();
    assert_eq!((&report["fits"], report.get("solution")), (&json!(false), Some(&Value::Null)));
    workspace.fleet("fit --solve n_cpu_moe --set load_mode=mmap").exits(0);
}

#[test]
fn a_solution_never_has_a_lint_error() {
    let embedder = "model: bge-m3-f16.gguf\ngpus: [0]\nembeddings: true\nctx_per_slot: 256\nubatch_size: 8\n";
    let workspace = fleet_with(&[("embed", embedder)]);
    workspace.model("bge-m3-f16");
    assert_eq!(solution(&workspace, "--solve parallel=..16"), json!({"parallel": 8}));
    workspace.fleet("fit --solve parallel=..16").says("9 has a lint error");

    let workspace = fleet_with(&[("chat", &format!("{CHAT}ctx_size: 4k\n"))]);
    workspace.set_fleet(&format!("{TWO_CARDS}policy: {{min_weight_bits: 6}}\n"));
    workspace.fleet("fit --solve ctx_size").exits(1).says("min-weight-bits").says("has a lint error");
    let grid = workspace.fleet("fit --grid parallel=1,2 --format json").exits(1).json();
    assert_eq!(grid["grid"][1]["errors"][0]["rule"], "min-weight-bits");
}

#[test]
fn a_neighbour_with_no_estimate_leaves_the_question_open() {
    let lost = "model: lost.gguf\nctx_size: 4k\nport: 9\n";
    let workspace = fleet_with(&[("chat", &format!("{CHAT}ctx_size: 4k\n")), ("lost", lost)]);
    let report = workspace.fleet("fit chat --solve ctx_size --format json").exits(2).json();
    assert_eq!((&report["fits"], report.get("solution")), (&Value::Null, Some(&Value::Null)));
}

#[test]
fn with_k_locked_a_finding_offers_a_shorter_context() {
    let workspace = fleet_with(&[("chat", &format!("{CHAT}ctx_per_slot: 96k\nparallel: 2\n"))]);
    let help =
        || workspace.fleet("lint --format json").exits(1).json()["findings"][0]["help"].as_str().unwrap().to_owned();
    assert!(help().contains("cache_type_k: q8_0"), "{}", help());
    workspace.profile("chat", &format!("{CHAT}ctx_per_slot: 96k\nparallel: 2\nlocked: [cache_type_k]\n"));
    let longest = &solution(&workspace, "--solve ctx_per_slot")["ctx_per_slot"];
    assert!(help().starts_with(&format!("`chat` fits with `ctx_per_slot: {longest}`")), "{}", help());
    assert!(!help().contains("cache_type"), "{}", help());
}

#[test]
fn a_bare_command_line_is_solved_too() {
    let args = "--set ubatch_size=2048 -- -m @qwen36-35b-a3b-q6_k -np 2 --cpu-moe";
    let solved = command(&format!("fit --card 3060 --solve ctx_per_slot=..32k,n_cpu_moe {args}")).exits(0).stdout;
    assert_snapshot!(solved.split("\n\n").last().unwrap());
    let grid = command(&format!("fit --format json --card 3060 --grid ctx_size=4k,4000k {args}")).exits(0).json();
    assert_eq!([0, 1].map(|cell| &grid["grid"][cell]["fits"]), [true, false]);
}

#[test]
fn write_changes_the_solved_keys_and_nothing_else() {
    let before = format!("\u{feff}# Why.\n{MOE}gpus: [0]\nctx: 32k\ncpu_moe: true\nextra_args: [-ub, 64] # old\n");
    let workspace = fleet_with(&[("heir", "extends: moe\nstate: stopped\n")]);
    workspace.write("elsewhere.yaml", before.replace('\n', "\r\n"));
    std::fs::set_permissions(workspace.path("elsewhere.yaml"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink(workspace.path("elsewhere.yaml"), workspace.path("fleet/profiles/moe.yaml")).unwrap();

    let args = "moe --set ubatch_size=1024 --solve n_cpu_moe";
    let layers = &solution(&workspace, args)["n_cpu_moe"];
    workspace.fleet(&format!("fit {args} --write")).exits(0).says("- cpu_moe: true").says("`heir` extends this");
    let after = before.replace("cpu_moe: true\n", "").replace("-ub, 64", "")
        + &format!("ubatch_size: 1024\nn_cpu_moe: {layers}\n");
    assert_eq!(workspace.read("elsewhere.yaml"), after.replace('\n', "\r\n"));
    assert_eq!(workspace.path("elsewhere.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    workspace.fleet("lint").exits(0);
    workspace.fleet(&format!("fit {args} --write")).exits(0).says("says this already");
}

#[test]
fn write_refuses_to_break_a_profile_that_inherits_the_key() {
    let chat = format!("{CHAT}ctx_size: 4k\n");
    let workspace = fleet_with(&[("chat", &chat), ("twin", "extends: chat\nport: 9\n")]);
    workspace.fleet("fit chat --solve ctx_size --write").exits(2).says("the fleet would have a new error");
    assert_eq!(workspace.read("fleet/profiles/chat.yaml"), chat);
}

#[test]
fn mistakes_are_refused_with_the_cure() {
    let chat = format!("{CHAT}ctx_size: 4k\nthreads: 2\nlocked: [ctx_size, threads]\n");
    let workspace = fleet_with(&[("chat", &chat), ("spare", &format!("{MOE}ctx_size: 4k\nstate: stopped\n"))]);
    for (args, cure) in [
        ("--solve parallel", "take one profile; choose from chat, spare"),
        ("chat --solve ctx_per_slot", "cannot solve `ctx_per_slot`: it is locked"),
        ("chat --solve ubatch_sise", "did you mean `ubatch_size`?"),
        ("chat --solve threads", "compare its values with `--grid`"),
        ("chat --solve parallel=4", "`--set parallel=4` fixes the value"),
        ("chat --solve parallel=4..2", "write the lesser end first"),
        ("chat --solve parallel=300..", "no value in that range"),
        ("chat --solve n_cpu_moe", "solve `n_gpu_layers`"),
        ("chat --solve tensor_split", "uses one card"),
        ("spare --solve ctx_size,ctx_per_slot", "so name one"),
        ("chat --grid parallel=1,many", "must be a whole number"),
        ("chat --grid parallel=1 --grid parallel=2", "varied twice"),
        ("chat --grid parallel=1,2 --solve parallel", "both solved and varied"),
        ("chat --write", "--solve"),
        ("chat --solve parallel --set gpus=[1] --write", "put any other in the profile first"),
        ("chat --solve parallel --set threads=4 --write", "`threads` is locked"),
        ("--card 3090 --solve parallel --write -- -m x.gguf", "a command line has none"),
        ("--card 3090", "judge a model or a command line"),
    ] {
        workspace.fleet(&format!("fit {args}")).exits(2).says(cure);
    }
    assert_eq!(workspace.read("fleet/profiles/chat.yaml"), chat);
}
