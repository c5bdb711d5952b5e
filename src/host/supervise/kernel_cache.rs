//! Where a card's driver keeps the kernels that it compiles. With no such folder, every start compiles them again,
//! which takes Vulkan half a minute.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::base::MIB;
use crate::base::machine::own_home;
use crate::deploy::Launch;

/// The runtime folder is in RAM.
const MOST_BYTES: u64 = 256 * MIB;

/// Drivers use the account's home, but a system unit cannot write there, and a container's goes with the container.
pub fn folder(launch: &Launch, run_dir: &Path) -> Option<PathBuf> {
    let has_home = launch.engine.is_none() && access(own_home(), Access::WRITE_OK).is_ok();
    (!launch.gpus.is_empty() && !has_home).then(|| run_dir.join("kernels"))
}

/// Mesa, NVIDIA's Vulkan driver and ROCm follow the first, and CUDA the second.
pub fn variables(folder: &Path) -> impl Iterator<Item = (String, String)> {
    let places = ["XDG_CACHE_HOME", "CUDA_CACHE_PATH"].map(|name| (name, folder.display().to_string()));
    let limits = ["CUDA_CACHE_MAXSIZE", "__GL_SHADER_DISK_CACHE_SIZE"].map(|name| (name, MOST_BYTES.to_string()));
    let of_mesa = ("MESA_SHADER_CACHE_MAX_SIZE", format!("{}M", MOST_BYTES / MIB));
    places.into_iter().chain(limits).chain([of_mesa]).map(|(name, value)| (name.into(), value))
}
