//! NVIDIA's cards, from NVML.

use std::collections::BTreeMap;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::LiveGpu;
use crate::base::units::MIB;
use crate::config::facts::DetectedGpu;
use crate::deploy::Throttle;
use crate::estimate::cards::{self, INTEGRATED};

/// What NVML says of one card.
#[derive(serde::Deserialize)]
pub struct NvmlCard {
    name: String,
    uuid: Option<String>,
    bus_id: Option<String>,
    /// Total, reserved and used, in bytes. One that works in the host's RAM has none.
    memory: Option<[u64; 3]>,
    /// Each process's pid and bytes.
    processes: Option<Vec<(u32, u64)>>,
    /// NVML's mask of the reasons why its clocks are held down.
    #[serde(default)]
    slowed_by: u64,
    /// Its processors' clock now, and at most.
    #[serde(default)]
    clocks_mhz: Option<(u32, u32)>,
}

/// A busy card is often at its power limit, and is then only a little slower.
const SLOWED_BELOW_PERCENT: u32 = 60;

pub fn ask(nvml: &Nvml) -> Vec<NvmlCard> {
    let read = |index| nvml.device_by_index(index).and_then(|device| ask_device(&device));
    // A card that has fallen off the bus ends the list, so that no later card takes its index.
    let cards = (0..nvml.device_count().unwrap_or(0)).map(read);
    cards.map_while(|card| card.inspect_err(|error| tracing::warn!("cannot read a card: {error}")).ok()).collect()
}

fn ask_device(device: &Device<'_>) -> Result<NvmlCard, NvmlError> {
    let memory = match device.memory_info() {
        Ok(memory) => Some([memory.total, memory.reserved, memory.used]),
        Err(NvmlError::NotSupported) => None,
        Err(error) => return Err(error),
    };
    let share = |process: nvml_wrapper::struct_wrappers::device::ProcessInfo| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some((process.pid, bytes)),
        UsedGpuMemory::Unavailable => None,
    };
    // A Vulkan process counts as one for graphics.
    let graphics = device.running_graphics_processes().unwrap_or_default().into_iter().filter_map(share);
    let compute = device.running_compute_processes().ok();
    let processes = compute.and_then(|found| found.into_iter().map(share).chain(graphics.map(Some)).collect());
    let (name, uuid, bus_id) = (device.name()?, device.uuid().ok(), device.pci_info().ok().map(|pci| pci.bus_id));
    let slowed_by = device.current_throttle_reasons().map_or(0, |reasons| reasons.bits());
    let clocks_mhz = device.clock_info(Clock::SM).ok().zip(device.max_clock_info(Clock::SM).ok());
    Ok(NvmlCard { name, uuid, bus_id, memory, processes, slowed_by, clocks_mhz })
}

impl NvmlCard {
    fn throttle(&self) -> Option<Throttle> {
        use ThrottleReasons as By;
        let reasons = By::from_bits_truncate(self.slowed_by);
        let is_far_down = self.clocks_mhz.is_some_and(|(now, most)| now * 100 < most * SLOWED_BELOW_PERCENT);
        if reasons.intersects(By::SW_THERMAL_SLOWDOWN | By::HW_THERMAL_SLOWDOWN) {
            return Some(Throttle::Heat);
        }
        let is_capped = reasons.contains(By::SW_POWER_CAP) && is_far_down;
        (is_capped || reasons.contains(By::HW_POWER_BRAKE_SLOWDOWN)).then_some(Throttle::Power)
    }

    pub fn into_live(self, ram: u64) -> LiveGpu {
        let throttle = self.throttle();
        let NvmlCard { mut name, uuid, bus_id, memory, processes, .. } = self;
        let total_mib = memory.map_or(ram, |[total, ..]| total) / MIB;
        if memory.is_none() && !cards::is_integrated(&name) {
            name = format!("{name} {INTEGRATED}");
        }
        let usable_mib = memory.map(|[total, reserved, _]| total.saturating_sub(reserved) / MIB);
        // One that is in both lists has its whole figure in each.
        let once =
            |found: Vec<(u32, u64)>| BTreeMap::from_iter(found).into_iter().map(|(pid, bytes)| (pid, bytes / MIB));
        LiveGpu {
            gpu: DetectedGpu { name, total_mib, usable_mib, uuid, has_own_memory: false },
            // NVML writes the domain with eight digits, and all others with four.
            address: bus_id.map(|id| id.strip_prefix("0000").filter(|_| id.len() > 12).unwrap_or(&id).to_lowercase()),
            used_mib: memory.map(|[.., used]| used / MIB),
            processes: processes.map(|found| once(found).collect()),
            throttle,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_cap_counts_only_when_it_takes_the_clock_far_down() {
        let throttle = |slowed_by: u64, now: u32| {
            let card = serde_json::json!({"name": "RTX 3090", "slowed_by": slowed_by, "clocks_mhz": [now, 2100]});
            serde_json::from_value::<NvmlCard>(card).unwrap().throttle()
        };
        // Idle, the power cap twice, and the driver's limit on temperature.
        let found = [throttle(0x1, 210), throttle(0x4, 1800), throttle(0x4, 900), throttle(0x20, 1800)];
        assert_eq!(found, [None, None, Some(Throttle::Power), Some(Throttle::Heat)]);
    }
}
