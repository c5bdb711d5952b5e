//! AMD's and Intel's GPUs, from the files that their kernel drivers show under `/sys/class/drm`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{LiveGpu, fdinfo, kfd};
use crate::base::files::entries;
use crate::base::units::MIB;
use crate::config::facts::DetectedGpu;
use crate::deploy::Throttle;
use crate::estimate::cards::{self, INTEGRATED, Maker};

/// Each of these exists in some versions of Intel's drivers, and none in others.
const INTEL_SIZE_FILES: [&str; 3] =
    ["device/tile0/memory/physical_vram_size_bytes", "device/tile0/physical_vram_size_bytes", "lmem_total_bytes"];
const INTEL_PROCESSORS_OWN: &str = "0000:00:02.0";
/// Listing the cards opens each of them, and takes a few MiB.
const LEAST_HELD_MIB: u64 = 32;

/// In the order of their addresses.
pub fn read_cards(root: &Path, ram: u64) -> Vec<LiveGpu> {
    let is_card = |path: &PathBuf| {
        let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix("card"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let folders = entries(&root.join("sys/class/drm")).filter(is_card);
    let mut cards = Vec::from_iter(folders.filter_map(|folder| CardFolder(folder).read(ram)));
    cards.sort_by(|left, right| left.address.cmp(&right.address));
    if !cards.is_empty() {
        let (clients, nodes) = (fdinfo::clients(root), kfd::nodes(root));
        cards.iter_mut().for_each(|card| card.processes = Some(processes(card, &clients, &nodes, root)));
    }
    cards
}

fn processes(card: &LiveGpu, clients: &[fdinfo::DrmClient], nodes: &[kfd::KfdNode], root: &Path) -> Vec<(u32, u64)> {
    let (mut held, is_unified) = (BTreeMap::<u32, u64>::new(), card.gpu.card().is_unified);
    for client in clients.iter().filter(|client| Some(&client.address) == card.address.as_ref()) {
        let bytes = held.entry(client.pid).or_default();
        *bytes = bytes.saturating_add(client.vram).saturating_add(if is_unified { client.ram } else { 0 });
    }
    // Both count what ROCm allocates.
    let own_nodes = nodes.iter().filter(|node| Some(&node.address) == card.address.as_ref());
    for (pid, bytes) in own_nodes.flat_map(|node| node.processes(root)) {
        held.entry(pid).and_modify(|known| *known = bytes.max(*known)).or_insert(bytes);
    }
    held.into_iter().map(|(pid, bytes)| (pid, bytes / MIB)).filter(|(_, mib)| *mib >= LEAST_HELD_MIB).collect()
}

struct CardFolder(PathBuf);

impl CardFolder {
    fn text(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn number(&self, name: &str) -> Option<u64> {
        let text = self.text(name)?;
        text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
    }

    fn read(&self, ram: u64) -> Option<LiveGpu> {
        let address = fs::canonicalize(self.0.join("device")).ok()?.file_name()?.to_str()?.to_owned();
        let (name, total, used, has_own_memory) = match self.number("device/vendor")? {
            0x1002 => self.of_amd()?,
            0x8086 => self.of_intel(&address, ram)?,
            _ => return None,
        };
        // ROCm takes this form of the id in `ROCR_VISIBLE_DEVICES`. Some processors give all zeros.
        let uuid = self.text("device/unique_id").filter(|id| id.contains(|digit| digit != '0'));
        let uuid = uuid.map(|id| format!("GPU-{id}"));
        let gpu = DetectedGpu { name, total_mib: total / MIB, usable_mib: None, uuid, has_own_memory };
        let used_mib = used.map(|bytes| bytes / MIB);
        let throttle = self.is_too_hot().then_some(Throttle::Heat);
        (total > 0).then_some(LiveGpu { gpu, address: Some(address), used_mib, processes: None, throttle })
    }

    /// The firmware holds a card just under the critical temperature of its edge, its junction or its memory.
    fn is_too_hot(&self) -> bool {
        const MILLIDEGREES_UNDER: u64 = 2000;
        entries(&self.0.join("device/hwmon")).map(CardFolder).any(|sensors| {
            let read = |sensor, figure| sensors.number(&format!("temp{sensor}_{figure}")).filter(|&it| it > 0);
            let mut pairs = (1..=3).filter_map(|sensor| read(sensor, "input").zip(read(sensor, "crit")));
            pairs.any(|(now, critical)| now + MILLIDEGREES_UNDER >= critical)
        })
    }

    /// Where an id stands for several cards and no revision is given, the size tells them apart later.
    fn name(&self, maker: Maker) -> Option<String> {
        let revision = self.number("device/revision").map(|revision| revision as u8);
        let names = cards::names_of_pci(maker, self.number("device/device")? as u16, revision);
        <[String; 1]>::try_from(names).ok().map(|[name]| name)
    }

    fn id(&self) -> String {
        self.text("device/device").unwrap_or_default()
    }

    /// Its name, total and used bytes, and whether it is an integrated one with memory of its own.
    fn of_amd(&self) -> Option<(String, u64, Option<u64>, bool)> {
        // Tables of format 2 and up are those of processors (`kgd_pp_interface.h`).
        let metrics = || fs::read(self.0.join("device/gpu_metrics")).unwrap_or_default();
        let unlisted = || match metrics().get(2) {
            Some(2..) => format!("AMD {} {INTEGRATED}", self.id()),
            _ => self.text("device/product_name").map_or(format!("AMD GPU {}", self.id()), with_maker),
        };
        let name = self.name(Maker::Amd).unwrap_or_else(unlisted);
        let [vram, vram_used, gtt, gtt_used] = ["vram_total", "vram_used", "gtt_total", "gtt_used"]
            .map(|figure| self.number(&format!("device/mem_info_{figure}")));
        let (vram, is_integrated) = (vram?, cards::is_integrated(&name));
        // The kernel gives ROCm the larger: what the firmware has carved out of the RAM, or a share of the rest.
        Some(match gtt.filter(|gtt| is_integrated && *gtt > vram) {
            Some(gtt) => (name, gtt, gtt_used, false),
            None => (name, vram, vram_used, is_integrated),
        })
    }

    fn of_intel(&self, address: &str, ram: u64) -> Option<(String, u64, Option<u64>, bool)> {
        let (name, own) = (self.name(Maker::Intel), INTEL_SIZE_FILES.into_iter().find_map(|file| self.number(file)));
        let listed = || Some(cards::find(name.as_ref()?).ok()?.total);
        let (name, total) = match own.filter(|bytes| *bytes > 0).or_else(listed) {
            Some(total) => (name.unwrap_or_else(|| format!("Intel GPU {}", self.id())), total),
            // Mesa offers it half of the RAM, or more. Whole GiB, since the kernel's count moves from boot to boot.
            None if address == INTEL_PROCESSORS_OWN => (format!("Intel {} {INTEGRATED}", self.id()), ram >> 31 << 30),
            None => return None,
        };
        Some((name, total, None, false))
    }
}

fn with_maker(name: String) -> String {
    if Maker::in_name(&name).is_some() { name } else { format!("AMD {name}") }
}
