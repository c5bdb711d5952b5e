//! Holds the estimate to every measured run in `tests/data/runs`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use llama_fleet::base::units::to_mib;
use llama_fleet::estimate::{Confidence, Estimate, Model};
use llama_fleet::llama::Architecture;
use serde::Deserialize;

use crate::server::{Server, digest};
use crate::support::repository;

const FILES: [&str; 3] = ["h200", "h100-shapes", "h100-random"];

#[derive(Deserialize)]
struct Run {
    id: String,
    llama_cpp: String,
    card: String,
    model: String,
    args: Vec<String>,
    gpus: usize,
    buffers_mib: BTreeMap<String, BTreeMap<String, f64>>,
    gpu_peak_mib: f64,
    host_rss_mib: BTreeMap<String, f64>,
}

impl Run {
    fn logged(&self, device: &str, kind: &str) -> f64 {
        self.buffers_mib.get(device).and_then(|kinds| kinds.get(kind)).copied().unwrap_or(0.0)
    }
}

fn runs(file: &str) -> Vec<Run> {
    let text = std::fs::read_to_string(repository().join(format!("tests/data/runs/{file}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

static ESTIMATED: LazyLock<[Vec<(Run, Estimate)>; 3]> = LazyLock::new(|| {
    let with_estimate = |run: Run| {
        let server = Server::new(&run.model, &run.args.join(" ")).on(run.gpus, &run.card).built(&run.llama_cpp);
        (run, server.estimate())
    };
    FILES.map(|file| runs(file).into_iter().map(with_estimate).collect())
});

/// Asserts each file's quantiles of a figure, which is none for a run that it does not apply to.
#[track_caller]
fn assert_quantiles(limits: &[(f64, f64)], figure: impl Fn(&Run, &Estimate) -> Option<f64>) {
    for (file, all) in FILES.iter().zip(&*ESTIMATED) {
        assert_quantiles_of(file, all, limits, &figure);
    }
}

#[track_caller]
fn assert_quantiles_of<'a>(
    name: &str,
    all: impl IntoIterator<Item = &'a (Run, Estimate)>,
    limits: &[(f64, f64)],
    figure: impl Fn(&Run, &Estimate) -> Option<f64>,
) {
    let mut found =
        Vec::from_iter(all.into_iter().filter_map(|(run, estimate)| Some((figure(run, estimate)?, &run.id))));
    found.sort_by(|left, right| left.0.total_cmp(&right.0));
    for &(quantile, limit) in limits {
        let (mib, run) = found[(quantile * found.len() as f64).ceil() as usize - 1];
        assert!(mib <= limit, "{name}: quantile {quantile} is {mib:.1} MiB, at {run}; the limit is {limit}");
    }
}

#[test]
fn weights_kv_and_state_are_within_1_mib() {
    assert_quantiles(&[(1.0, 1.0)], |run, estimate| {
        let errors = (0..run.gpus).flat_map(|gpu| {
            let device = estimate.devices.iter().find(|device| device.gpu == gpu);
            let (ours, projector) = device.map(|device| (device.buffers, device.projector)).unwrap_or_default();
            let kinds = [("weights", ours.weights - projector.weights), ("kv", ours.kv), ("state", ours.state)];
            kinds.map(|(kind, bytes)| (to_mib(bytes) - run.logged(&format!("CUDA{gpu}"), kind)).abs())
        });
        errors.reduce(f64::max)
    });
}

#[test]
fn the_peak_on_one_gpu_is_as_close_to_the_drivers_as_the_readme_says() {
    let error = |run: &Run, estimate: &Estimate| {
        (run.gpus == 1).then(|| (to_mib(estimate.devices[0].peak()) - run.gpu_peak_mib).abs())
    };
    // The README pools the files, so each alone may be a little worse.
    assert_quantiles(&[(0.5, 6.0), (0.95, 45.0), (1.0, 158.0)], error);
    assert_quantiles_of("all runs", ESTIMATED.iter().flatten(), &[(0.5, 6.0), (0.95, 41.0)], error);
}

#[test]
fn the_budget_is_never_below_a_peak_nor_far_above() {
    let spare = |run: &Run, estimate: &Estimate| {
        (run.gpus == 1).then(|| to_mib(estimate.devices[0].budget()) - run.gpu_peak_mib)
    };
    assert_quantiles(&[(0.5, 250.0)], spare);
    assert_quantiles(&[(1.0, 0.0)], |run, estimate| Some(-spare(run, estimate)?));
}

#[test]
fn buffers_on_several_gpus_are_close_to_the_logged_ones() {
    assert_quantiles(&[(0.5, 30.0), (0.95, 300.0)], |run, estimate| {
        let errors = estimate.devices.iter().map(|device| {
            let logged =
                run.buffers_mib.get(&format!("CUDA{}", device.gpu)).into_iter().flat_map(|kinds| kinds.values());
            (to_mib(device.buffers.total()) - logged.sum::<f64>()).abs()
        });
        errors.reduce(f64::max).filter(|_| run.gpus > 1)
    });
}

#[test]
fn caches_in_ram_are_exact_and_no_process_outgrows_its_ram() {
    assert_quantiles(&[(1.0, 1.0)], |run, estimate| {
        Some((to_mib(estimate.ram.kv) - run.logged("host", "kv") - run.logged("host", "state")).abs())
    });
    assert_quantiles(&[(1.0, 0.0)], |run, estimate| {
        Some(
            run.host_rss_mib["anon"] + run.host_rss_mib["shmem"]
                - to_mib(estimate.ram.required() + estimate.ram.growth),
        )
    });
}

#[test]
fn an_architecture_is_called_measured_if_and_only_if_it_has_runs() {
    let named =
        |run: Run| run.args.into_iter().filter_map(|arg| Some(arg.strip_prefix('@')?.to_owned())).chain([run.model]);
    let with_runs =
        Vec::from_iter(FILES.into_iter().flat_map(runs).flat_map(named).map(|name| digest(&name).architecture.clone()));
    let mut model = (*digest("qwen3-0.6b-q8_0")).clone();
    for name in Architecture::names() {
        model.architecture = name.into();
        let is_measured = Model::new(&model).unwrap().confidence() == Confidence::Measured;
        assert_eq!(is_measured, with_runs.iter().any(|measured| measured == name), "{name}");
    }
}
