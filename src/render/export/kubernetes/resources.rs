//! What a pod asks of its node, from the estimate.

use serde_json::{Value as Json, json};

use super::Workload;
use crate::base::MIB;
use crate::config::Server;
use crate::estimate::cards::Maker;
use crate::estimate::{Estimate, RamVerdict};
use crate::llama::{Backend, Key};
use crate::render::export::Remarks;

const NVIDIA: &str = "nvidia.com/gpu";
const AMD: &str = "amd.com/gpu";
const INTEL: &str = "gpu.intel.com/i915";
/// Each card's size in MiB, from NVIDIA's GPU Feature Discovery.
const CARD_SIZE: &str = "nvidia.com/gpu.memory";

/// RAM has no limit: the estimate has no margin there, and a limit would kill the server that passed it.
pub fn resources(workload: &Workload, remarks: &mut Remarks) -> Json {
    let server = workload.server;
    let mut resources = json!({"requests": {}});
    if let Some(threads @ 1..) = server.settings().int(Key::Threads) {
        resources["requests"]["cpu"] = json!(threads.to_string());
    }
    match &server.estimate {
        Ok(estimate) => {
            resources["requests"]["memory"] = json!(format!("{}Mi", ram(workload, estimate, remarks).div_ceil(MIB)))
        }
        Err(blocker) => remarks.loss(server, format!("no memory is requested, since {blocker}")),
    }
    if let Some((resource, cards)) = cards(workload) {
        resources["requests"][resource] = json!(cards);
        resources["limits"] = json!({resource: cards});
        explain_cards(workload, resource, remarks);
    }
    resources
}

/// Lets the pod onto nodes that are kept for cards, and keeps it off those whose cards are known to be too small.
pub fn placement(workload: &Workload) -> Json {
    let Some((resource, _)) = cards(workload) else { return json!({}) };
    let mut pod = json!({"tolerations": [{"key": resource, "operator": "Exists", "effect": "NoSchedule"}]});
    if let Some(bytes) = smallest_card(workload.server).filter(|_| resource == NVIDIA) {
        let too_small = (bytes / MIB).saturating_sub(1).to_string();
        let terms = json!([
            {"matchExpressions": [{"key": CARD_SIZE, "operator": "Gt", "values": [too_small]}]},
            {"matchExpressions": [{"key": CARD_SIZE, "operator": "DoesNotExist"}]},
        ]);
        pod["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    }
    pod
}

/// All that the server grows to, as far as its host had room for that.
fn ram(workload: &Workload, estimate: &Estimate, remarks: &mut Remarks) -> u64 {
    let server = workload.server;
    let mut host = workload.source.survey.ledger(&server.profile.host).without(server.name());
    host.charge(server.name(), estimate, server.gpus.as_deref().unwrap_or_default());
    let own = host.ram.charges.iter().find(|(name, _)| name == server.name()).map_or(estimate.ram, |(_, ram)| *ram);
    let (bytes, lacks) = match host.ram.verdict() {
        RamVerdict::Fits | RamVerdict::Unknown => return own.required() + own.growth + own.mapped,
        RamVerdict::MappedExceeds => (own.required() + own.growth, "mapped weights"),
        RamVerdict::GrowthExceeds | RamVerdict::DoesNotFit => (own.required(), "the prompt cache and mapped weights"),
    };
    remarks.loss(server, format!("the memory request leaves out {lacks}, since its host has no room for them either"));
    bytes
}

/// The resource's name, and how many.
fn cards<'a>(workload: &'a Workload) -> Option<(&'a str, usize)> {
    let server = workload.server;
    let count = server.gpus.as_ref().map(Vec::len).ok().filter(|&count| count > 0)?;
    let maker = || server.cards().ok()?.first()?.card.maker;
    let usual = match (server.profile.runtime.backend, maker()) {
        (Backend::Rocm, _) | (Backend::Vulkan, Some(Maker::Amd)) => AMD,
        (Backend::Vulkan, Some(Maker::Intel)) => INTEL,
        _ => NVIDIA,
    };
    Some((workload.cluster.gpu_resource.as_deref().unwrap_or(usual), count))
}

/// The size that each of its cards must have, since any of them may get the largest share.
fn smallest_card(server: &Server) -> Option<u64> {
    let (estimate, cards) = (server.estimate.as_ref().ok()?, server.cards().ok()?);
    let needs = estimate.devices.iter().map(|device| (device.budget(), cards[device.gpu]));
    let needs = needs.filter(|(_, gpu)| !gpu.card.is_unified);
    needs.map(|(budget, gpu)| budget + gpu.headroom + gpu.card.total.saturating_sub(gpu.card.usable)).max()
}

fn explain_cards(workload: &Workload, resource: &str, remarks: &mut Remarks) {
    let (server, host) = (workload.server, &workload.server.profile.host);
    let gpus = server.gpus.as_deref().unwrap_or_default();
    let accounts = gpus.iter().filter_map(|&index| workload.source.survey.ledger(host).gpus.get(index));
    if server.profile.always_runs() && accounts.into_iter().any(|account| account.charges.len() > 1) {
        let cure = "the cluster needs more cards, or time slicing";
        remarks.loss(server, format!("a card is shared on {}, but a pod takes whole cards; {cure}", host.name));
    }
    let cards = server.cards().unwrap_or_default();
    if cards.iter().any(|gpu| gpu.card.total != cards[0].card.total) {
        remarks.loss(server, "`tensor_split` is for cards of different sizes, and a pod cannot choose their order");
    }
    if server.profile.runtime.backend == Backend::Vulkan && workload.cluster.gpu_resource.is_none() {
        remarks
            .loss(server, format!("Vulkan has no resource of its own, so {resource} is a guess; see `--gpu-resource`"));
    }
    if let Some(bytes) = smallest_card(server).filter(|_| resource != NVIDIA) {
        let size = bytes.div_ceil(MIB);
        let cure = format!("keep it to nodes with cards of {size} MiB or more");
        remarks.loss(server, format!("{resource} says nothing of size; {cure}"));
    }
}
