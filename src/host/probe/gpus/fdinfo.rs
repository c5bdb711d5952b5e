//! What each process holds of a card, as the kernel's `drm-usage-stats` describes it. Only root sees every process.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::base::files::entries;

/// One opening of a card, in bytes.
pub struct DrmClient {
    pub pid: u32,
    pub address: String,
    pub vram: u64,
    pub ram: u64,
}

pub fn clients(root: &Path) -> Vec<DrmClient> {
    let mut found = BTreeMap::new();
    for process in entries(&root.join("proc")) {
        let Some(pid) = process.file_name().and_then(|name| name.to_str()?.parse().ok()) else { continue };
        let is_card = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with("/dev/dri"));
        for link in entries(&process.join("fd")).filter(|link| is_card(link)) {
            let text = fs::read_to_string(process.join("fdinfo").join(link.file_name().unwrap_or_default()));
            // A descriptor that was duplicated or inherited shows the same client again.
            found.extend(text.ok().and_then(|text| read(pid, &text)));
        }
    }
    found.into_values().collect()
}

fn read(pid: u32, text: &str) -> Option<((String, String), DrmClient)> {
    let values = BTreeMap::from_iter(text.lines().filter_map(|line| line.strip_prefix("drm-")?.split_once(':')));
    // amdgpu said `memory` before it said `resident`.
    let of_region =
        |region: &str| ["resident", "memory"].iter().find_map(|kind| bytes(values.get(&*format!("{kind}-{region}"))?));
    let sum = |regions: [&str; 3]| regions.into_iter().filter_map(of_region).fold(0, u64::saturating_add);
    let (address, id) = (values.get("pdev")?.trim().to_owned(), values.get("client-id")?.trim().to_owned());
    let (vram, ram) = (sum(["vram", "vram0", "local0"]), sum(["gtt", "system", "system0"]));
    Some(((address.clone(), id), DrmClient { pid, address, vram, ram }))
}

fn bytes(text: &str) -> Option<u64> {
    let mut words = text.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    let power = [None, Some("KiB"), Some("MiB")].iter().position(|unit| *unit == words.clone().next())?;
    Some(number.saturating_mul(1 << (10 * power)))
}
