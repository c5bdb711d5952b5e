//! Holds the estimate to every measured run in `tests/data/runs`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use llama_fleet::base::units::to_mib;
use llama_fleet::estimate::{Confidence, DeviceUse, Estimate};
use llama_fleet::llama::{Architecture, Backend};
use serde::Deserialize;

use crate::server::{Server, digest};
use crate::support::repository;

const FILES: [&str; 9] = [
    "h200",
    "h100-shapes",
    "h100-random",
    "h200-families",
    "h200-architectures",
    "h200-tensor",
    "h200-vulkan",
    "h200-fresh",
    "buffers-only",
];

#[derive(Deserialize)]
struct Run {
    id: String,
    llama_cpp: String,
    card: String,
    model: String,
    args: Vec<String>,
    gpus: usize,
    buffers_mib: BTreeMap<String, BTreeMap<String, f64>>,
    backend: Option<String>,
    gpu_peak_mib: Option<f64>,
    host_rss_mib: Option<BTreeMap<String, f64>>,
}

impl Run {
    fn logged(&self, device: &str, kind: &str) -> f64 {
        self.buffers_mib.get(device).and_then(|kinds| kinds.get(kind)).copied().unwrap_or(0.0)
    }

    /// Several cards were one card's virtual devices, whose peak means nothing.
    fn peak(&self) -> Option<f64> {
        self.gpu_peak_mib.filter(|_| self.gpus == 1)
    }

    /// One of our figures for each card, beside the logged one. A tensor split logs only the largest of its cards'.
    fn pairs(&self, estimate: &Estimate, kinds: &[&str], ours: impl Fn(&DeviceUse) -> u64) -> Vec<(f64, f64)> {
        let logged = |device: &str| kinds.iter().map(|kind| self.logged(device, kind)).sum();
        let on = |gpu| to_mib(estimate.devices.iter().find(|device| device.gpu == gpu).map_or(0, &ours));
        if self.buffers_mib.contains_key("Meta") {
            return vec![((0..self.gpus).map(on).fold(0.0, f64::max), logged("Meta"))];
        }
        let name = if self.backend.is_some() { "Vulkan" } else { "CUDA" };
        (0..self.gpus).map(|gpu| (on(gpu), logged(&format!("{name}{gpu}")))).collect()
    }
}

fn worst(pairs: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    pairs.into_iter().map(|(ours, logged)| (ours - logged).abs()).reduce(f64::max)
}

fn runs(file: &str) -> Vec<Run> {
    let text = std::fs::read_to_string(repository().join(format!("tests/data/runs/{file}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

static ESTIMATED: LazyLock<Vec<(Run, Estimate)>> = LazyLock::new(|| {
    let with_estimate = |run: Run| {
        let server = Server::new(&run.model, &run.args.join(" ")).on(run.gpus, &run.card).built(&run.llama_cpp);
        let backend = run.backend.as_deref().map_or(Backend::Cuda, |name| Backend::named(name).unwrap());
        (run, Server { backend, ..server }.estimate())
    };
    FILES.into_iter().flat_map(runs).map(with_estimate).collect()
});

/// Asserts the quantiles of a figure, which is none for a run that it does not apply to.
#[track_caller]
fn assert_quantiles(limits: &[(f64, f64)], figure: impl Fn(&Run, &Estimate) -> Option<f64>) {
    let mut found =
        Vec::from_iter(ESTIMATED.iter().filter_map(|(run, estimate)| Some((figure(run, estimate)?, &run.id))));
    found.sort_by(|left, right| left.0.total_cmp(&right.0));
    for &(quantile, limit) in limits {
        let (mib, run) = found[(quantile * found.len() as f64).ceil() as usize - 1];
        assert!(mib <= limit, "quantile {quantile} is {mib:.1} MiB, at {run}; the limit is {limit}");
    }
}

#[test]
fn weights_kv_and_state_are_within_1_mib() {
    assert_quantiles(&[(1.0, 1.0)], |run, estimate| {
        let weights = run.pairs(estimate, &["weights"], |device| device.buffers.weights - device.projector.weights);
        let kv = run.pairs(estimate, &["kv"], |device| device.buffers.kv);
        worst([weights, kv, run.pairs(estimate, &["state"], |device| device.buffers.state)].concat())
    });
}

#[test]
fn the_peak_on_one_card_is_close_to_the_drivers() {
    let error = |run: &Run, estimate: &Estimate| Some((run.peak()? - to_mib(estimate.devices[0].peak())).abs());
    assert_quantiles(&[(0.5, 6.0), (0.95, 45.0), (1.0, 402.0)], |run, it| {
        error(run, it).filter(|_| run.backend.is_none())
    });
    assert_quantiles(&[(0.5, 20.0), (0.95, 100.0), (1.0, 200.0)], |run, it| {
        error(run, it).filter(|_| run.backend.is_some())
    });
}

#[test]
fn the_budget_is_never_below_a_peak_nor_far_above() {
    let spare = |run: &Run, estimate: &Estimate| run.peak().map(|peak| to_mib(estimate.devices[0].budget()) - peak);
    assert_quantiles(&[(0.5, 250.0), (1.0, 1024.0)], spare);
    assert_quantiles(&[(1.0, 0.0)], |run, estimate| Some(-spare(run, estimate)?));
}

#[test]
fn buffers_on_several_cards_are_close_to_the_logged_ones() {
    assert_quantiles(&[(0.5, 1.0), (0.95, 150.0), (1.0, 600.0)], |run, estimate| {
        let kinds = ["weights", "kv", "state", "compute", "other"];
        worst(run.pairs(estimate, &kinds, |device| device.buffers.total())).filter(|_| run.gpus > 1)
    });
}

#[test]
fn caches_in_ram_are_exact_and_no_process_outgrows_its_ram() {
    assert_quantiles(&[(1.0, 1.0)], |run, estimate| {
        Some((to_mib(estimate.ram.kv) - run.logged("host", "kv") - run.logged("host", "state")).abs())
    });
    assert_quantiles(&[(1.0, 0.0)], |run, estimate| {
        let held = run.host_rss_mib.as_ref()?;
        Some(held["anon"] + held["shmem"] - to_mib(estimate.ram.required() + estimate.ram.growth))
    });
}

#[test]
fn confidence_is_earned_by_runs() {
    let mut earned = BTreeMap::new();
    for run in FILES.into_iter().flat_map(runs) {
        for name in run.args.iter().filter_map(|arg| arg.strip_prefix('@')).chain([run.model.as_str()]) {
            let is_real = !name.starts_with("architectures/") && run.gpu_peak_mib.is_some();
            *earned.entry(digest(name).architecture.clone()).or_default() |= is_real;
        }
    }
    let expected = |name: &str| match earned.get(name) {
        Some(true) => Confidence::Measured,
        Some(false) => Confidence::Modelled,
        None => Confidence::Guessed,
    };
    let wrong =
        Vec::from_iter(Architecture::names().filter(|name| Architecture::named(name).confidence != expected(name)));
    assert!(wrong.is_empty(), "{wrong:?}");
}
