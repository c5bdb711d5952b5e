//! The figures behind the bars, in MiB.

use crate::base::to_mib;
use crate::cli::{DIM, output, paint, split_table};
use crate::estimate::Buffers;
use crate::ops::fit::{HostMemory, ServerMemory};

type Row = Vec<String>;

/// A table whose first `labels` columns are text, and the rest numbers. It is empty if it has no rows.
fn figures(heading: &[&str], labels: usize, rows: Vec<Row>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let right = Vec::from_iter(labels..heading.len());
    let naming = if heading[1] == "GPU" { 2 } else { 1 };
    let heading = heading.iter().map(|title| paint(DIM, title)).collect();
    split_table(&[vec![heading], rows].concat(), naming, &right, output::terminal_width().unwrap_or(usize::MAX))
}

fn row(labels: &[String], sizes: &[u64]) -> Row {
    let size = |&bytes: &u64| if bytes == 0 { paint(DIM, "-") } else { format!("{:.0}", to_mib(bytes).max(1.0)) };
    labels.iter().cloned().chain(sizes.iter().map(size)).collect()
}

fn kinds(buffers: Buffers) -> [u64; 5] {
    [buffers.weights, buffers.kv, buffers.state, buffers.compute, buffers.other]
}

pub fn gpus(host: &HostMemory, label: impl Fn(&ServerMemory) -> String) -> String {
    let mut rows = Vec::new();
    for server in &host.servers {
        for device in &server.estimate.devices {
            let labels = [label(server), server.gpus[device.gpu].to_string(), device.layers.len().to_string()];
            let totals = [device.overhead.total(), device.peak(), device.budget()];
            rows.push(row(&labels, &[&kinds(device.buffers)[..], &totals].concat()));
            for (name, part) in [("  its draft", device.draft), ("  its projector", device.projector)] {
                let labels = [paint(DIM, name), String::new(), String::new()];
                rows.extend((part.total() > 0).then(|| row(&labels, &kinds(part))));
            }
        }
    }
    let heading = ["MiB", "GPU", "layers", "weights", "KV", "state", "compute", "other", "driver", "peak", "budget"];
    figures(&heading, 1, rows)
}

pub fn ram(host: &HostMemory, label: impl Fn(&ServerMemory) -> String) -> String {
    let rows = host.servers.iter().map(|server| {
        let ram = server.estimate.ram;
        row(&[label(server)], &[ram.resident, ram.kv, ram.mapped, ram.growth])
    });
    figures(&["RAM, MiB", "resident", "KV and state", "mapped", "growth"], 1, rows.collect())
}

pub fn driver(server: &ServerMemory) -> String {
    let rows = server.estimate.devices.iter().map(|device| {
        let overhead = device.overhead;
        let sizes = [overhead.process + overhead.further_contexts, overhead.blas, overhead.scratch, device.margin];
        row(&[format!("GPU {}", server.gpus[device.gpu])], &sizes)
    });
    figures(&["driver, MiB", "process", "cuBLAS", "scratch", "margin"], 1, rows.collect())
}

pub fn caches(server: &ServerMemory) -> String {
    let groups = server.cache_groups();
    let rows = groups.iter().map(|group| {
        let cache = group.example;
        vec![
            group.layers.to_string(),
            if cache.is_windowed { "window" } else { "full" }.into(),
            group.type_k.into(),
            group.type_v.unwrap_or("-").into(),
            group.layers.len().to_string(),
            cache.head_k.to_string(),
            cache.cells.to_string(),
            format!("{:.2}", to_mib(group.bytes)),
        ]
    });
    figures(&["KV cache", "attention", "K", "V", "layers", "head", "cells", "MiB"], 4, rows.collect())
}
