//! AMD and Intel cards, from the files that their kernel drivers show under `/sys/class/drm`.

use std::fs;
use std::path::{Path, PathBuf};

use super::live_gpu::LiveGpu;
use crate::base::units::MIB;
use crate::config::facts::DetectedGpu;

const AMD: &str = "0x1002";
const INTEL: &str = "0x8086";
/// Each of these exists in some versions of Intel's drivers, and none in others. Such a card must be declared.
const INTEL_SIZE_FILES: [&str; 3] =
    ["device/tile0/memory/physical_vram_size_bytes", "device/tile0/physical_vram_size_bytes", "lmem_total_bytes"];

/// The cards that have memory of their own, in PCI order.
pub fn read_cards(drm: &Path) -> Vec<LiveGpu> {
    let is_card = |path: &PathBuf| {
        let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix("card"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let mut cards: Vec<PathBuf> =
        fs::read_dir(drm).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_card).collect();
    cards.sort_by_cached_key(|card| {
        fs::canonicalize(card.join("device")).ok().and_then(|device| device.file_name().map(PathBuf::from))
    });
    cards.iter().filter_map(|card| read_card(card)).collect()
}

/// Such as `gfx1100`, from the nodes of AMD's compute driver. A processor's node has version 0.
pub fn gfx_targets(nodes: &Path) -> std::collections::BTreeSet<String> {
    let target = |node: PathBuf| {
        let properties = fs::read_to_string(node.join("properties")).ok()?;
        let version: u32 =
            properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?.parse().ok()?;
        (version > 0).then(|| format!("gfx{}{}{:x}", version / 10_000, version / 100 % 100, version % 100))
    };
    crate::base::files::entries(nodes).filter_map(target).collect()
}

fn read_card(card: &Path) -> Option<LiveGpu> {
    let text = |name: &str| {
        fs::read_to_string(card.join(name)).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let bytes = |name: &str| {
        let text = text(name)?;
        text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
    };
    let (maker, total, used) = match text("device/vendor")?.as_str() {
        AMD => ("AMD", bytes("device/mem_info_vram_total")?, bytes("device/mem_info_vram_used")),
        INTEL => ("Intel", INTEL_SIZE_FILES.into_iter().find_map(bytes)?, None),
        _ => return None,
    };
    let name = text("device/product_name")
        .unwrap_or_else(|| format!("{maker} GPU {}", text("device/device").unwrap_or_default()));
    // ROCm takes this form of the id in `ROCR_VISIBLE_DEVICES`.
    let uuid = text("device/unique_id").map(|id| format!("GPU-{id}"));
    let gpu = DetectedGpu { name, total_mib: total / MIB, usable_mib: None, uuid };
    (total > 0).then_some(LiveGpu { gpu, used_mib: used.map(|bytes| bytes / MIB), processes: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_cards_with_memory_in_pci_order() {
        let root = tempfile::tempdir().unwrap();
        let add = |card: &str, address: &str, files: &[(&str, &str)]| {
            let (device, card) = (root.path().join(address), root.path().join("drm").join(card));
            fs::create_dir_all(device.join("tile0")).and(fs::create_dir_all(&card)).unwrap();
            std::os::unix::fs::symlink(&device, card.join("device")).unwrap();
            files.iter().for_each(|(name, text)| fs::write(device.join(name), format!("{text}\n")).unwrap());
        };
        add("card0", "0000:00:02.0", &[("vendor", INTEL)]);
        add(
            "card1",
            "0000:0b:00.0",
            &[("vendor", AMD), ("device", "0x744c"), ("mem_info_vram_total", "25753026560"), ("unique_id", "ab12")],
        );
        add(
            "card2",
            "0000:03:00.0",
            &[("vendor", INTEL), ("device", "0xe20b"), ("tile0/physical_vram_size_bytes", "0x300000000")],
        );
        add("card1-DP-1", "connector", &[("vendor", AMD), ("mem_info_vram_total", "1")]);

        let cards: Vec<_> = read_cards(&root.path().join("drm")).into_iter().map(|card| card.gpu).collect();
        let seen: Vec<_> = cards.iter().map(|gpu| (gpu.name.as_str(), gpu.total_mib, gpu.uuid.as_deref())).collect();
        assert_eq!(seen, [("Intel GPU 0xe20b", 12288, None), ("AMD GPU 0x744c", 24560, Some("GPU-ab12"))]);
    }
}
