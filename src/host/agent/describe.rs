//! A host's system and cards, for a bug report. No name, address, path or serial number is in it.

use std::fs;

use super::platform;
use super::this_host::ThisHost;
use crate::base::units::MIB;
use crate::deploy::VERSION;
use crate::host::probe::{self, gpus};
use crate::llama::Backend;

/// Each fact's title and value.
pub fn describe(host: &ThisHost) -> Vec<(String, String)> {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let system =
        release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"');
    let version = host.systemd.as_ref().and_then(|systemd| systemd.version().ok()).unwrap_or_default();
    let (driver, rocm) = (host.driver(), gpus::rocm_addresses("/".as_ref()));
    let cpus = std::thread::available_parallelism().map_or(0, usize::from);
    let targets = [Backend::Cuda, Backend::Rocm].map(|backend| Vec::from_iter(driver.architectures(backend))).concat();
    let facts = [
        ("agent", VERSION.into()),
        ("system", format!("{system}, kernel {}, {}", platform::kernel(), std::env::consts::ARCH)),
        ("systemd", format!("{} {version}", host.site.manager.name())),
        ("limits", format!("{cpus} CPUs, {} MiB of RAM", probe::total_ram() / MIB)),
        ("NVIDIA driver", driver.nvidia_version().unwrap_or_default()),
        ("targets", targets.join(", ")),
    ];
    let cards = driver.read().into_iter().enumerate().map(|(index, live)| {
        let (card, or_unknown) = (live.gpu.card(), |it: Option<String>| it.unwrap_or("unknown".into()));
        let parts = [
            format!("{}, taken for {}", live.gpu.name, card.name),
            format!("{} MiB{}", live.gpu.total_mib, if card.is_unified { " of the RAM" } else { "" }),
            format!("{} used", or_unknown(live.used_mib.map(|mib| mib.to_string()))),
            format!("processes: {}", or_unknown(live.processes.map(|found| found.len().to_string()))),
            format!("{} id", if live.gpu.uuid.is_some() { "an" } else { "no" }),
            format!("at {}", or_unknown(live.address.clone())),
        ];
        let number = rocm.iter().position(|address| Some(address) == live.address.as_ref());
        (format!("card {index}"), parts.join("; ") + &number.map(|it| format!("; ROCm's {it}")).unwrap_or_default())
    });
    let told = facts.into_iter().filter(|(_, value)| !value.is_empty());
    told.map(|(title, value)| (title.into(), value.trim().into())).chain(cards).collect()
}
