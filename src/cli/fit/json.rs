//! `fit --format json`. Fields may be added; none may change its name or meaning.

use serde_json::{Value, json};

use super::report::{HostReport, Report, ServerReport};
use crate::base::units::MIB;
use crate::config::edit::Edit;
use crate::estimate::{Buffers, DeviceUse, GpuAccount, RamUse, RamVerdict};

pub fn render(report: &Report) -> Value {
    let hosts = || report.hosts.iter();
    let instances = hosts().flat_map(|host| host.servers.iter().map(move |server| instance(host, server)));
    let gpus = hosts()
        .flat_map(|host| host.ledger.gpus.iter().enumerate().map(move |(index, account)| gpu(host, index, account)));
    let unknown = report.unknown.iter().map(|server| json!({"name": server.name, "reason": server.reason}));
    json!({
        "fits": report.fits(),
        "instances": Vec::from_iter(instances),
        "gpus": Vec::from_iter(gpus),
        "ram": Vec::from_iter(hosts().map(host_ram)),
        "unknown": Vec::from_iter(unknown),
    })
}

/// To a hundredth, as llama-server logs sizes.
pub fn mib(bytes: impl Into<i128>) -> Value {
    let hundredths = (bytes.into() as f64 * 100.0 / MIB as f64).round();
    if hundredths % 100.0 == 0.0 { json!((hundredths / 100.0) as i64) } else { json!(hundredths / 100.0) }
}

fn merged<const N: usize>(objects: [Value; N]) -> Value {
    let members =
        objects.into_iter().filter_map(|object| if let Value::Object(map) = object { Some(map) } else { None });
    Value::Object(members.flatten().collect())
}

fn instance(host: &HostReport, server: &ServerReport) -> Value {
    let estimate = &server.estimate;
    let advice = server.advice.iter().map(|change| json!({"set": edits(&change.edits), "cost": change.cost}));
    json!({
        "name": server.name,
        "host": host.name,
        "state": if server.is_running { "running" } else { "stopped" },
        "fits": server.fits,
        "slots": estimate.slots,
        "ctx_per_slot": estimate.ctx_per_slot,
        "confidence": estimate.confidence.name(),
        "devices": Vec::from_iter(estimate.devices.iter().map(|used| device(server.gpus[used.gpu], used))),
        "ram": ram(estimate.ram),
        "caches": Vec::from_iter(server.cache_groups().iter().map(|group| json!({
            "layers": group.layers,
            "type_k": group.example.k.name,
            "type_v": group.example.v.as_ref().map(|kind| &kind.name),
            "cells": group.example.cells,
            "mib": mib(group.bytes),
        }))),
        "notes": Vec::from_iter(estimate.notes.iter().map(ToString::to_string)),
        "advice": Vec::from_iter(advice),
    })
}

/// An unset key is null.
pub fn edits(edits: &[Edit]) -> Value {
    Value::Object(
        edits.iter().map(|edit| (edit.key.into(), edit.value.as_ref().map_or(Value::Null, setting))).collect(),
    )
}

fn setting(value: &crate::llama::Value) -> Value {
    use crate::llama::Value::*;
    match value {
        Bool(flag) => json!(flag),
        Int(number) => json!(number),
        Float(number) if number.fract() == 0.0 => json!(*number as i64),
        Float(number) => json!(number),
        Text(text) => json!(text),
        List(items) => items.iter().map(setting).collect(),
    }
}

fn device(index: usize, device: &DeviceUse) -> Value {
    let overhead = device.overhead;
    let part = |part: Buffers| (part.total() > 0).then(|| buffers(part));
    let totals = json!({
        "overhead_mib": mib(overhead.total()),
        "peak_mib": mib(device.peak()),
        "budget_mib": mib(device.budget()),
        "layers": device.layers.len(),
        "overhead": {
            "process_mib": mib(overhead.process),
            "blas_mib": mib(overhead.blas),
            "further_contexts_mib": mib(overhead.further_contexts),
            "scratch_mib": mib(overhead.scratch),
        },
        "draft": part(device.draft),
        "projector": part(device.projector),
    });
    merged([json!({"gpu": index}), buffers(device.buffers), totals])
}

fn buffers(buffers: Buffers) -> Value {
    json!({
        "weights_mib": mib(buffers.weights),
        "kv_mib": mib(buffers.kv),
        "state_mib": mib(buffers.state),
        "compute_mib": mib(buffers.compute),
        "other_mib": mib(buffers.other),
    })
}

fn ram(ram: RamUse) -> Value {
    json!({
        "resident_mib": mib(ram.resident),
        "mapped_mib": mib(ram.mapped),
        "kv_mib": mib(ram.kv),
        "growth_mib": mib(ram.growth),
    })
}

fn gpu(host: &HostReport, index: usize, account: &GpuAccount) -> Value {
    let capacity = &account.capacity;
    json!({
        "host": host.name,
        "gpu": index,
        "card": capacity.card.name,
        "assumed": !capacity.card.is_measured,
        "usable_mib": mib(capacity.card.usable),
        "other_use_mib": mib(capacity.other_use),
        "headroom_mib": mib(capacity.headroom),
        "budget_mib": mib(account.budget()),
        "free_mib": mib(account.free()),
        "fits": account.fits(),
    })
}

fn host_ram(host: &HostReport) -> Value {
    let account = &host.ledger.ram;
    let fits = account.total.map(|_| account.verdict() != RamVerdict::DoesNotFit);
    merged([json!({"host": host.name, "total_mib": account.total.map(mib)}), ram(account.sum()), json!({"fits": fits})])
}
