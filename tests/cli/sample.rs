//! The sample fleet, which must work from its lock alone.

use crate::support::run::{Ran, fleet, run};
use crate::support::{generated, repository};

fn sample(args: &[&str]) -> Ran {
    run(fleet().current_dir(repository()).args(args))
}

#[test]
fn it_lints_clean_and_fits() {
    sample(&["lint", "--strict"]).exits(0);
    let fit = sample(&["fit", "--format", "json"]).exits(0).json();
    let small = fit["instances"].as_array().unwrap().iter().find(|server| server["name"] == "small").unwrap();
    assert!(fit["fits"] == true && small["devices"][0]["kv_mib"].as_f64() == Some(12544.0), "{small}");
}

#[test]
fn its_comments_about_what_does_not_fit_are_true() {
    for (name, change) in
        [("moe", "ubatch_size=2048"), ("moe", "n_cpu_moe=31"), ("giant", "tensor_split=[1,1,1,1,1,1,1,1]")]
    {
        sample(&["fit", name, "--set", change]).exits(1);
    }
}

#[test]
fn generated_units() {
    let out = tempfile::tempdir().unwrap();
    sample(&["render", "--out", out.path().to_str().unwrap()]).exits(0);
    let units = [
        "den/fleet-small",
        "den/fleet-moe",
        "den/fleet-fork",
        "nook/fleet-day",
        "nook/fleet-night",
        "nook/llama-gateway-sample",
    ];
    for name in units.map(|name| format!("{name}.service")) {
        generated::check(&format!("units/{name}"), &std::fs::read_to_string(out.path().join(name)).unwrap());
    }
    sample(&["render", "--check"]).exits(0);
}

#[test]
fn generated_fit_in_the_readme() {
    const START: &str = "$ fleet fit small moe\n";
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let (before, rest) = readme.split_once(START).unwrap();
    let output = sample(&["fit", "small", "moe"]).exits(0).stdout;
    let bars_and_table: Vec<&str> = output.split("\n\n").take(2).collect();
    generated::check(
        "README.md",
        &format!("{before}{START}{}\n{}", bars_and_table.join("\n\n"), &rest[rest.find("```").unwrap()..]),
    );
}
