//! A memory report as JSON. Fields may be added; none may change its name or meaning.

use serde::{Serialize, Serializer};

use super::memory::{CacheGroup, HostMemory, MemoryReport, Searched, ServerMemory, Unestimated};
use crate::base::Mib;
use crate::check::lint::Finding;
use crate::check::solve::Advice;
use crate::config::EditMap;
use crate::estimate::{Buffers, Confidence, DeviceUse, Overhead, Provenance, RamUse};

#[derive(Serialize)]
struct ReportJson<'a> {
    fits: Option<bool>,
    instances: Vec<InstanceJson<'a>>,
    gpus: Vec<CardJson<'a>>,
    ram: Vec<HostRamJson<'a>>,
    turns: Vec<TurnsJson<'a>>,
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
        let turns = self.hosts.iter().filter(|host| !host.on_demand.is_empty()).map(turns).collect();
        ReportJson { fits, instances, gpus, ram, turns, unknown: &self.unknown, solution, search }.serialize(serializer)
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
    confidence: Confidence,
    source: Provenance,
    devices: Vec<DeviceJson>,
    ram: RamUse,
    caches: Vec<CacheGroup<'a>>,
    notes: Vec<String>,
    advice: &'a [Advice],
    errors: &'a [Finding],
}

fn instance<'a>(host: &'a HostMemory, server: &'a ServerMemory) -> InstanceJson<'a> {
    let estimate = &server.estimate;
    InstanceJson {
        name: &server.name,
        host: host.name.as_deref(),
        state: server.state.name(),
        fits: server.fits,
        slots: estimate.slots,
        ctx_per_slot: estimate.ctx_per_slot,
        confidence: estimate.confidence,
        source: estimate.source(),
        devices: estimate.devices.iter().map(|used| device(server.gpus[used.gpu], used)).collect(),
        ram: estimate.ram,
        caches: server.cache_groups(),
        notes: estimate.notes.iter().map(ToString::to_string).collect(),
        advice: &server.advice,
        errors: &server.errors,
    }
}

#[derive(Serialize)]
struct DeviceJson {
    gpu: usize,
    #[serde(flatten)]
    buffers: Buffers,
    overhead_mib: Mib,
    peak_mib: Mib,
    budget_mib: Mib,
    layers: usize,
    overhead: Overhead,
    draft: Option<Buffers>,
    projector: Option<Buffers>,
}

fn device(gpu: usize, device: &DeviceUse) -> DeviceJson {
    DeviceJson {
        gpu,
        buffers: device.buffers,
        overhead_mib: Mib::from(device.overhead.total()),
        peak_mib: Mib::from(device.peak()),
        budget_mib: Mib::from(device.budget()),
        layers: device.layers.len(),
        overhead: device.overhead,
        draft: Some(device.draft).filter(|part| part.total() > 0),
        projector: Some(device.projector).filter(|part| part.total() > 0),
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
        usable_mib: Mib::from(capacity.card.usable),
        other_use_mib: Mib::from(capacity.other_use),
        headroom_mib: Mib::from(capacity.headroom),
        budget_mib: Mib::from(account.budget()),
        free_mib: Mib(account.free()),
        short_mib: Mib::from(short.unwrap_or(0)),
        fits: short.is_none(),
    }
}

#[derive(Serialize)]
struct HostRamJson<'a> {
    host: Option<&'a str>,
    total_mib: Option<Mib>,
    #[serde(flatten)]
    used: RamUse,
    short_mib: Option<Mib>,
    fits: Option<bool>,
}

fn host_ram(host: &HostMemory) -> HostRamJson<'_> {
    let (account, short) = (&host.ledger.ram, host.shortfall(None));
    HostRamJson {
        host: host.name.as_deref(),
        total_mib: account.total.map(Mib::from),
        used: account.sum(),
        short_mib: account.total.map(|_| Mib::from(short.unwrap_or(0))),
        fits: account.total.map(|_| short.is_none()),
    }
}

#[derive(Serialize)]
struct TurnsJson<'a> {
    host: Option<&'a str>,
    together: &'a [Vec<String>],
    exhaustive: bool,
}

fn turns(host: &HostMemory) -> TurnsJson<'_> {
    TurnsJson { host: host.name.as_deref(), together: &host.loadable.sets, exhaustive: !host.loadable.is_cut_short }
}
