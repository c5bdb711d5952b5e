//! A memory report as JSON. Fields may be added; none may change its name or meaning.

use serde::{Serialize, Serializer};

use super::memory::{CacheGroup, HostMemory, MemoryReport, Searched, ServerMemory, Unestimated};
use crate::base::units::MIB;
use crate::check::lint::Finding;
use crate::check::solve::Advice;
use crate::config::edit::EditMap;
use crate::estimate::{Buffers, DeviceUse, RamUse};
use crate::llama::gguf::Layers;

/// Bytes, which serialize as MiB to a hundredth, as llama-server logs sizes.
#[derive(Clone, Copy)]
pub struct Mib(pub i128);

impl Serialize for Mib {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mib = (self.0 as f64 * 100.0 / MIB as f64).round() / 100.0;
        if mib.fract() == 0.0 { serializer.serialize_i64(mib as i64) } else { serializer.serialize_f64(mib) }
    }
}

fn mib(bytes: u64) -> Mib {
    Mib(bytes.into())
}

#[derive(Serialize)]
struct ReportJson<'a> {
    fits: Option<bool>,
    instances: Vec<InstanceJson<'a>>,
    gpus: Vec<CardJson<'a>>,
    ram: Vec<HostRamJson<'a>>,
    unknown: &'a [Unestimated],
    /// Only when one was sought.
    #[serde(skip_serializing_if = "Option::is_none")]
    solution: Option<Option<EditMap>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    search: Option<SearchJson>,
}

#[derive(Serialize)]
struct SearchJson {
    estimates: usize,
    exhaustive: Option<bool>,
}

impl Serialize for MemoryReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (solution, search) = match &self.searched {
            Searched::Solved { outcome, estimates } => {
                let found = outcome.as_ref().ok();
                let search = SearchJson { estimates: *estimates, exhaustive: found.map(|found| found.is_exhaustive) };
                (Some(found.map(|found| EditMap(found.edits.clone()))), Some(search))
            }
            Searched::LackedFacts { was_solving: true } => (Some(None), None),
            _ => (None, None),
        };
        let (mut instances, mut gpus) = (Vec::new(), Vec::new());
        for host in &self.hosts {
            instances.extend(host.servers.iter().map(|server| instance(host, server)));
            gpus.extend((0..host.ledger.gpus.len()).map(|index| card(host, index)));
        }
        let (fits, ram) = (self.fits(), self.hosts.iter().map(host_ram).collect());
        ReportJson { fits, instances, gpus, ram, unknown: &self.unknown, solution, search }.serialize(serializer)
    }
}

#[derive(Serialize)]
struct InstanceJson<'a> {
    name: &'a str,
    host: Option<&'a str>,
    state: &'a str,
    fits: bool,
    slots: u64,
    ctx_per_slot: u64,
    confidence: &'a str,
    devices: Vec<DeviceJson>,
    ram: RamJson,
    caches: Vec<CacheJson<'a>>,
    notes: Vec<String>,
    advice: &'a [Advice],
    errors: &'a [Finding],
}

fn instance<'a>(host: &'a HostMemory, server: &'a ServerMemory) -> InstanceJson<'a> {
    let estimate = &server.estimate;
    InstanceJson {
        name: &server.name,
        host: host.name.as_deref(),
        state: if server.is_running { "running" } else { "stopped" },
        fits: server.fits,
        slots: estimate.slots,
        ctx_per_slot: estimate.ctx_per_slot,
        confidence: estimate.confidence.name(),
        devices: estimate.devices.iter().map(|used| device(server.gpus[used.gpu], used)).collect(),
        ram: ram(estimate.ram),
        caches: server.cache_groups().into_iter().map(cache).collect(),
        notes: estimate.notes.iter().map(ToString::to_string).collect(),
        advice: &server.advice,
        errors: &server.errors,
    }
}

#[derive(Serialize)]
struct CacheJson<'a> {
    layers: Layers,
    type_k: &'a str,
    type_v: Option<&'a str>,
    cells: u64,
    mib: Mib,
}

fn cache(CacheGroup { layers, example, bytes }: CacheGroup) -> CacheJson {
    let type_v = example.v.as_ref().map(|kind| kind.name.as_str());
    CacheJson { layers, type_k: &example.k.name, type_v, cells: example.cells, mib: mib(bytes) }
}

#[derive(Serialize)]
struct DeviceJson {
    gpu: usize,
    #[serde(flatten)]
    buffers: BuffersJson,
    overhead_mib: Mib,
    peak_mib: Mib,
    budget_mib: Mib,
    layers: usize,
    overhead: OverheadJson,
    draft: Option<BuffersJson>,
    projector: Option<BuffersJson>,
}

#[derive(Serialize)]
struct OverheadJson {
    process_mib: Mib,
    blas_mib: Mib,
    further_contexts_mib: Mib,
    scratch_mib: Mib,
}

fn device(gpu: usize, device: &DeviceUse) -> DeviceJson {
    let overhead = device.overhead;
    let part = |part: Buffers| (part.total() > 0).then(|| buffers(part));
    DeviceJson {
        gpu,
        buffers: buffers(device.buffers),
        overhead_mib: mib(overhead.total()),
        peak_mib: mib(device.peak()),
        budget_mib: mib(device.budget()),
        layers: device.layers.len(),
        overhead: OverheadJson {
            process_mib: mib(overhead.process),
            blas_mib: mib(overhead.blas),
            further_contexts_mib: mib(overhead.further_contexts),
            scratch_mib: mib(overhead.scratch),
        },
        draft: part(device.draft),
        projector: part(device.projector),
    }
}

#[derive(Serialize)]
struct BuffersJson {
    weights_mib: Mib,
    kv_mib: Mib,
    state_mib: Mib,
    compute_mib: Mib,
    other_mib: Mib,
}

fn buffers(buffers: Buffers) -> BuffersJson {
    BuffersJson {
        weights_mib: mib(buffers.weights),
        kv_mib: mib(buffers.kv),
        state_mib: mib(buffers.state),
        compute_mib: mib(buffers.compute),
        other_mib: mib(buffers.other),
    }
}

#[derive(Serialize)]
struct RamJson {
    resident_mib: Mib,
    mapped_mib: Mib,
    kv_mib: Mib,
    growth_mib: Mib,
}

fn ram(ram: RamUse) -> RamJson {
    RamJson {
        resident_mib: mib(ram.resident),
        mapped_mib: mib(ram.mapped),
        kv_mib: mib(ram.kv),
        growth_mib: mib(ram.growth),
    }
}

#[derive(Serialize)]
struct CardJson<'a> {
    host: Option<&'a str>,
    gpu: usize,
    card: &'a str,
    assumed: bool,
    usable_mib: Mib,
    other_use_mib: Mib,
    headroom_mib: Mib,
    budget_mib: Mib,
    free_mib: Mib,
    short_mib: Mib,
    fits: bool,
}

fn card(host: &HostMemory, gpu: usize) -> CardJson<'_> {
    let (account, short) = (&host.ledger.gpus[gpu], host.shortfall(Some(gpu)));
    let capacity = &account.capacity;
    CardJson {
        host: host.name.as_deref(),
        gpu,
        card: &capacity.card.name,
        assumed: !capacity.card.is_measured,
        usable_mib: mib(capacity.card.usable),
        other_use_mib: mib(capacity.other_use),
        headroom_mib: mib(capacity.headroom),
        budget_mib: mib(account.budget()),
        free_mib: Mib(account.free()),
        short_mib: mib(short.unwrap_or(0)),
        fits: short.is_none(),
    }
}

#[derive(Serialize)]
struct HostRamJson<'a> {
    host: Option<&'a str>,
    total_mib: Option<Mib>,
    #[serde(flatten)]
    used: RamJson,
    short_mib: Option<Mib>,
    fits: Option<bool>,
}

fn host_ram(host: &HostMemory) -> HostRamJson<'_> {
    let (account, short) = (&host.ledger.ram, host.shortfall(None));
    HostRamJson {
        host: host.name.as_deref(),
        total_mib: account.total.map(mib),
        used: ram(account.sum()),
        short_mib: account.total.map(|_| mib(short.unwrap_or(0))),
        fits: account.total.map(|_| short.is_none()),
    }
}
