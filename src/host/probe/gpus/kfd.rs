//! AMD's compute driver, through which ROCm sees cards.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::files::entries;

const FOLDER: &str = "sys/class/kfd/kfd";

pub struct KfdNode {
    pub address: String,
    /// Such as `gfx1100`.
    pub target: Option<String>,
    id: String,
}

/// Its GPUs, in the order in which ROCm counts them.
pub fn nodes(root: &Path) -> Vec<KfdNode> {
    let mut folders = Vec::from_iter(entries(&root.join(FOLDER).join("topology/nodes")));
    folders.sort_by_key(|folder| number_of(folder));
    folders.iter().filter_map(|folder| read_node(folder)).collect()
}

fn number_of(folder: &Path) -> Option<u32> {
    folder.file_name()?.to_str()?.parse().ok()
}

/// None for a processor's, and for one that this container may not use.
fn read_node(folder: &Path) -> Option<KfdNode> {
    let properties = fs::read_to_string(folder.join("properties")).ok()?;
    let number = |name: &str| {
        properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<u32>().ok())
    };
    number("simd_count").filter(|count| *count > 0)?;
    let (domain, place) = (number("domain").unwrap_or(0), number("location_id")?);
    let target = |version: u32| format!("gfx{}{}{:x}", version / 10_000, version / 100 % 100, version % 100);
    Some(KfdNode {
        // Where a function would be, a partitioned card has the partition's number.
        address: format!("{domain:04x}:{:02x}:{:02x}.0", place >> 8 & 0xff, place >> 3 & 0x1f),
        target: number("gfx_target_version").filter(|version| *version > 0).map(target),
        id: fs::read_to_string(folder.join("gpu_id")).unwrap_or_default().trim().into(),
    })
}

impl KfdNode {
    /// Each process's pid, and its bytes of VRAM here. Any account may read these.
    pub fn processes(&self, root: &Path) -> Vec<(u32, u64)> {
        let held = |folder: PathBuf| {
            let bytes = fs::read_to_string(folder.join(format!("vram_{}", self.id))).ok()?;
            Some((number_of(&folder)?, bytes.trim().parse().ok()?))
        };
        entries(&root.join(FOLDER).join("proc")).filter_map(held).collect()
    }
}
