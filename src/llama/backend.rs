//! The back ends that llama-server is built for, and how each names its devices.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Cuda,
    Rocm,
    Vulkan,
    Cpu,
}

impl Backend {
    pub const NAMES: &[&str] = &["cuda", "rocm", "vulkan", "cpu"];
    const ALL: [Backend; 4] = [Backend::Cuda, Backend::Rocm, Backend::Vulkan, Backend::Cpu];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Backend> {
        Self::ALL.into_iter().find(|backend| backend.name() == name)
    }

    /// What `--device` and `--override-tensor` call the visible card at this position.
    pub fn device_name(self, position: usize) -> String {
        match self {
            Backend::Cuda => format!("CUDA{position}"),
            Backend::Rocm => format!("ROCm{position}"),
            Backend::Vulkan => format!("Vulkan{position}"),
            Backend::Cpu => "CPU".into(),
        }
    }

    /// What a build is for, by what its `--list-devices` printed.
    pub fn of_devices(listing: &str) -> Backend {
        let is_listed = |backend: &Backend| listing.contains(&format!("{}:", backend.device_name(0)));
        Self::ALL.into_iter().find(is_listed).unwrap_or(Backend::Cpu)
    }

    /// The variable that confines a process to some cards, and numbers them from 0 in its order.
    pub fn visibility_variable(self) -> Option<&'static str> {
        match self {
            Backend::Cuda => Some("CUDA_VISIBLE_DEVICES"),
            Backend::Rocm => Some("ROCR_VISIBLE_DEVICES"),
            Backend::Vulkan => Some("GGML_VK_VISIBLE_DEVICES"),
            Backend::Cpu => None,
        }
    }

    /// The environment that shows a process these cards alone, each named by its index or UUID.
    pub fn confinement(self, cards: &[String]) -> Vec<(String, String)> {
        // CUDA otherwise numbers the fastest card first, unlike the driver's own tools.
        let order = (self == Backend::Cuda).then(|| ("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into()));
        order.into_iter().chain(self.visibility_variable().map(|name| (name.into(), cards.join(",")))).collect()
    }
}
