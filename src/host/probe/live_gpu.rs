//! A card and its use at this moment, whichever driver reports it.

use crate::config::facts::DetectedGpu;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveGpu {
    pub gpu: DetectedGpu,
    pub used_mib: Option<u64>,
    /// Each process's pid and MiB; `None` where the driver does not say.
    pub processes: Option<Vec<(u32, u64)>>,
}
