//! This machine's cards, from their drivers.

use std::collections::BTreeSet;
use std::path::Path;

use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

pub use super::live_gpu::LiveGpu;
use crate::base::units::MIB;
use crate::config::facts::DetectedGpu;
use crate::deploy::CardReading;
use crate::llama::Backend;

/// Loading NVML is slow, so one of these serves many readings.
pub struct Driver(Option<Nvml>);

impl Driver {
    pub fn load() -> Driver {
        Driver(Nvml::init().inspect_err(|error| tracing::debug!("no NVML: {error}")).ok())
    }

    pub fn nvidia_version(&self) -> Option<String> {
        self.0.as_ref()?.sys_driver_version().ok()
    }

    /// The newest CUDA that it runs.
    pub fn cuda_version(&self) -> Option<(u32, u32)> {
        let version = u32::try_from(self.0.as_ref()?.sys_cuda_driver_version().ok()?).ok()?;
        Some((version / 1000, version % 1000 / 10))
    }

    /// The compute capability of each NVIDIA card, such as 86.
    pub fn capabilities(&self) -> Vec<u32> {
        let cards =
            self.0.iter().flat_map(|nvml| (0..nvml.device_count().unwrap_or(0)).map(|it| nvml.device_by_index(it)));
        let found = cards.filter_map(|card| card.and_then(|card| card.cuda_compute_capability()).ok());
        found.map(|capability| (capability.major * 10 + capability.minor) as u32).collect()
    }

    /// What a back end's compiler calls this machine's cards.
    pub fn architectures(&self, backend: Backend) -> BTreeSet<String> {
        match backend {
            Backend::Cuda => self.capabilities().iter().map(u32::to_string).collect(),
            Backend::Rocm => super::sysfs::gfx_targets("/sys/class/kfd/kfd/topology/nodes".as_ref()),
            Backend::Vulkan | Backend::Cpu => BTreeSet::new(),
        }
    }

    /// In PCI order. Where there are NVIDIA cards, others are left out, since they are usually for the display.
    pub fn read(&self) -> Vec<LiveGpu> {
        let nvidia = self.0.as_ref().map(read_nvidia).unwrap_or_default();
        if nvidia.is_empty() { super::sysfs::read_cards(Path::new("/sys/class/drm")) } else { nvidia }
    }
}

pub fn read_use() -> Vec<CardReading> {
    let reading =
        |live: LiveGpu| CardReading { free_mib: live.free_mib(), processes: live.processes.unwrap_or_default() };
    Driver::load().read().into_iter().map(reading).collect()
}

pub fn detect() -> Vec<DetectedGpu> {
    Driver::load().read().into_iter().map(|live| live.gpu).collect()
}

fn read_nvidia(nvml: &Nvml) -> Vec<LiveGpu> {
    let read = |index| nvml.device_by_index(index).and_then(|device| read_device(&device));
    // A card that has fallen off the bus ends the list, so that no later card takes its index.
    let cards = (0..nvml.device_count().unwrap_or(0)).map(read);
    cards.map_while(|card| card.inspect_err(|error| tracing::warn!("cannot read a card: {error}")).ok()).collect()
}

fn read_device(device: &Device<'_>) -> Result<LiveGpu, NvmlError> {
    let (name, uuid) = (device.name()?, device.uuid().ok());
    let (total, usable, used) = match device.memory_info() {
        Ok(memory) => (memory.total, Some(memory.total.saturating_sub(memory.reserved)), Some(memory.used)),
        // A card with unified memory has none of its own to report.
        Err(NvmlError::NotSupported) => (super::total_ram(), None, None),
        Err(error) => return Err(error),
    };
    let share = |process: nvml_wrapper::struct_wrappers::device::ProcessInfo| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some((process.pid, bytes / MIB)),
        UsedGpuMemory::Unavailable => None,
    };
    let processes = device.running_compute_processes().ok().and_then(|found| found.into_iter().map(share).collect());
    let gpu = DetectedGpu { name, total_mib: total / MIB, usable_mib: usable.map(|bytes| bytes / MIB), uuid };
    Ok(LiveGpu { gpu, used_mib: used.map(|bytes| bytes / MIB), processes })
}
