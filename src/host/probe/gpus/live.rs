//! A card and its use at this moment, whichever driver reports it.

use crate::config::facts::DetectedGpu;
use crate::deploy::Throttle;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveGpu {
    pub gpu: DetectedGpu,
    /// On the PCI bus, such as `0000:03:00.0`.
    pub address: Option<String>,
    pub used_mib: Option<u64>,
    /// Each process's pid and MiB; `None` where the driver does not say.
    pub processes: Option<Vec<(u32, u64)>>,
    pub throttle: Option<Throttle>,
}

impl LiveGpu {
    pub fn free_mib(&self) -> Option<u64> {
        Some(self.gpu.usable_mib.unwrap_or(self.gpu.total_mib).saturating_sub(self.used_mib?))
    }
}
