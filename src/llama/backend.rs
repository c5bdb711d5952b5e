//! The back ends that llama-server is built for, and what is true of each.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Cuda,
    Rocm,
    Vulkan,
    Cpu,
}

struct Row {
    /// What `--device` calls its cards, before their numbers.
    device: &'static str,
    /// The variable that confines a process to some cards, and numbers them from 0 in its order.
    visibility: &'static str,
    /// A library that its processes map.
    library: &'static str,
    cmake_option: &'static str,
}

impl Backend {
    pub const NAMES: &[&str] = &["cuda", "rocm", "vulkan", "cpu"];
    pub const GPUS: [Backend; 3] = [Backend::Cuda, Backend::Rocm, Backend::Vulkan];

    fn row(self) -> Option<Row> {
        let (device, visibility, library, cmake_option) = match self {
            Backend::Cuda => ("CUDA", "CUDA_VISIBLE_DEVICES", "/libcuda.so", "GGML_CUDA"),
            Backend::Rocm => ("ROCm", "ROCR_VISIBLE_DEVICES", "/libamdhip64", "GGML_HIP"),
            Backend::Vulkan => ("Vulkan", "GGML_VK_VISIBLE_DEVICES", "/libvulkan.so", "GGML_VULKAN"),
            Backend::Cpu => return None,
        };
        Some(Row { device, visibility, library, cmake_option })
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Backend> {
        Self::GPUS.into_iter().chain([Backend::Cpu]).find(|backend| backend.name() == name)
    }

    /// Whether it is ggml's CUDA code, of which ROCm's is a translation.
    pub fn is_cuda_like(self) -> bool {
        matches!(self, Backend::Cuda | Backend::Rocm)
    }

    /// Whether it has a flash-attention kernel for heads of these sizes, with `group` query heads for each KV head.
    /// Only CUDA's limits are known (`ggml_cuda_get_best_fattn_kernel`).
    pub fn has_attention_kernel(self, k: u64, v: u64, group: u64) -> bool {
        match (k, v) {
            _ if !self.is_cuda_like() => true,
            (40 | 64 | 72 | 80 | 96 | 112 | 128 | 256, _) => k == v,
            (192, 128) => group.is_multiple_of(8),
            (320, 256) => group.is_multiple_of(32),
            (512 | 576, 512) => group > 1,
            _ => false,
        }
    }

    /// What `--device` and `--override-tensor` call the visible card at this position.
    pub fn device_name(self, position: usize) -> String {
        self.row().map_or("CPU".into(), |row| format!("{}{position}", row.device))
    }

    /// Those that a build's `--list-devices` shows a card of.
    pub fn in_listing(listing: &str) -> impl Iterator<Item = Backend> {
        Self::GPUS.into_iter().filter(|backend| listing.contains(&format!("{}:", backend.device_name(0))))
    }

    /// What a process runs on, by the files that it maps.
    pub fn of_libraries(maps: &str) -> Backend {
        let is_mapped = |backend: &Backend| backend.row().is_some_and(|row| maps.contains(row.library));
        Self::GPUS.into_iter().find(is_mapped).unwrap_or(Backend::Cpu)
    }

    /// What a build is for, by the names of its libraries. `None` for several back ends, or one that fleet lacks.
    pub fn of_build(libraries: &str) -> Option<Backend> {
        let is_used = |backend: &Backend| {
            let names = |row: Row| [row.library[1..].to_owned(), row.cmake_option.to_lowercase().replace('_', "-")];
            backend.row().is_some_and(|row| names(row).iter().any(|name| libraries.contains(name)))
        };
        // A program that finds its back ends elsewhere shows none of them.
        let is_whole = libraries.contains("ggml-cpu") || (libraries.contains("libc.so") && !libraries.contains("ggml"));
        let is_other = ["sycl", "opencl", "musa", "cann", "cudart"].iter().any(|name| libraries.contains(name));
        match Vec::from_iter(Self::GPUS.into_iter().filter(is_used))[..] {
            [] => (is_whole && !is_other).then_some(Backend::Cpu),
            [only] => Some(only),
            _ => None,
        }
    }

    /// The CMake option that lists the cards to compile for, and the compiler that it takes.
    pub fn card_compiler(self) -> Option<(&'static str, &'static str)> {
        match self {
            Backend::Cuda => Some(("CMAKE_CUDA_ARCHITECTURES", "nvcc")),
            Backend::Rocm => Some(("GPU_TARGETS", "hipconfig")),
            Backend::Vulkan | Backend::Cpu => None,
        }
    }

    pub fn cmake_option(self) -> &'static str {
        self.row().map_or("GGML_CPU", |row| row.cmake_option)
    }

    /// The environment that shows a process these cards alone, each named by its index or UUID.
    pub fn confinement(self, cards: &[String]) -> Vec<(String, String)> {
        // CUDA otherwise numbers the fastest card first, unlike the driver's own tools.
        let order = (self == Backend::Cuda).then(|| ("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into()));
        order.into_iter().chain(self.row().map(|row| (row.visibility.into(), cards.join(",")))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_is_told_by_its_libraries_or_not_at_all() {
        for (libraries, backend) in [
            ("libggml-cpu.so libggml-hip.so", Some(Backend::Rocm)),
            ("libcuda.so.1 libcudart.so.12 libc.so.6", Some(Backend::Cuda)),
            ("libggml-base.so libggml-cpu-haswell.so", Some(Backend::Cpu)),
            ("libblas.so.3 libc.so.6", Some(Backend::Cpu)),
            ("libggml-cuda.so libggml-vulkan.so", None),
            ("libggml-cpu.so libggml-sycl.so", None),
            ("libggml.so libc.so.6", None),
        ] {
            assert_eq!(Backend::of_build(libraries), backend, "{libraries}");
        }
    }
}
