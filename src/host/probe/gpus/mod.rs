//! This machine's cards, from their drivers.

mod drm;
mod fdinfo;
mod kfd;
mod live;
mod nvidia;

use std::collections::BTreeSet;
use std::path::Path;

use nvml_wrapper::Nvml;

pub use self::live::LiveGpu;
pub use self::nvidia::NvmlCard;
use crate::config::CardOrder;
use crate::config::facts::DetectedGpu;
use crate::deploy::CardReading;
use crate::llama::Backend;

const ROOT: &str = "/";

/// Loading NVML is slow, so one of these serves many readings.
pub struct Driver {
    nvml: Option<Nvml>,
    order: CardOrder,
}

impl Driver {
    pub fn load(order: CardOrder) -> Driver {
        Driver { nvml: Nvml::init().inspect_err(|error| tracing::debug!("no NVML: {error}")).ok(), order }
    }

    pub fn nvidia_version(&self) -> Option<String> {
        self.nvml.as_ref()?.sys_driver_version().ok()
    }

    /// The newest CUDA that it runs.
    pub fn cuda_version(&self) -> Option<(u32, u32)> {
        let version = u32::try_from(self.nvml.as_ref()?.sys_cuda_driver_version().ok()?).ok()?;
        Some((version / 1000, version % 1000 / 10))
    }

    /// The compute capability of each NVIDIA card, such as 86.
    pub fn capabilities(&self) -> Vec<u32> {
        let cards =
            self.nvml.iter().flat_map(|nvml| (0..nvml.device_count().unwrap_or(0)).map(|it| nvml.device_by_index(it)));
        let found = cards.filter_map(|card| card.and_then(|card| card.cuda_compute_capability()).ok());
        found.map(|capability| (capability.major * 10 + capability.minor) as u32).collect()
    }

    /// What a back end's compiler calls this machine's cards.
    pub fn architectures(&self, backend: Backend) -> BTreeSet<String> {
        match backend {
            Backend::Cuda => self.capabilities().iter().map(u32::to_string).collect(),
            Backend::Rocm => kfd::nodes(ROOT.as_ref()).into_iter().filter_map(|node| node.target).collect(),
            Backend::Vulkan | Backend::Cpu => BTreeSet::new(),
        }
    }

    pub fn read(&self) -> Vec<LiveGpu> {
        let nvidia = self.nvml.as_ref().map(nvidia::ask).unwrap_or_default();
        cards_of(nvidia, ROOT.as_ref(), super::total_ram(), self.order)
    }
}

/// The cards of a machine whose `/sys` and `/proc` are under `root`: NVIDIA's, and then the others by their addresses.
pub fn cards_of(nvidia: Vec<NvmlCard>, root: &Path, ram: u64, order: CardOrder) -> Vec<LiveGpu> {
    let mut others = drm::read_cards(root, ram);
    others.sort_by_cached_key(|live| order.puts_last(&live.gpu.card()));
    nvidia.into_iter().map(|card| card.into_live(ram)).chain(others).collect()
}

/// The address of each card that ROCm sees, by ROCm's number for it.
pub fn rocm_addresses(root: &Path) -> Vec<String> {
    kfd::nodes(root).into_iter().map(|node| node.address).collect()
}

pub fn read_use(order: CardOrder) -> Vec<CardReading> {
    let reading =
        |live: LiveGpu| CardReading { free_mib: live.free_mib(), processes: live.processes.unwrap_or_default() };
    Driver::load(order).read().into_iter().map(reading).collect()
}

pub fn detect(order: CardOrder) -> Vec<DetectedGpu> {
    Driver::load(order).read().into_iter().map(|live| live.gpu).collect()
}
