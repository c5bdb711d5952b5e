//! The limits that a profile's own directives put on its unit, as `systemd.resource-control` reads them.

use itertools::Itertools;

use super::{Directive, Service};

impl Service {
    /// In bytes, with the directive that sets it.
    pub fn memory_limit(&self, host_ram: Option<u64>) -> Option<(u64, &Directive)> {
        let limits = ["MemoryMax", "MemoryHigh", "MemoryLimit"].into_iter().filter_map(|name| self.last(name));
        limits.filter_map(|it| Some((bytes(it.value.trim(), host_ram)?, it))).min_by_key(|(bytes, _)| *bytes)
    }

    /// In whole CPUs, and at least one.
    pub fn cpu_limit(&self) -> Option<(u32, &Directive)> {
        let quota = self.last("CPUQuota").and_then(|it| Some(((share(&it.value)? as u32).max(1), it)));
        let listed = self.last("AllowedCPUs").and_then(|it| Some((count_cpus(&it.value)?, it)));
        quota.into_iter().chain(listed).min_by_key(|(cpus, _)| *cpus)
    }

    fn last(&self, name: &str) -> Option<&Directive> {
        self.unit.iter().rfind(|directive| directive.name == name)
    }
}

impl Directive {
    /// The option of `docker run` that sets the same limit, with its value.
    pub fn as_docker_option(&self) -> Option<(&'static str, String)> {
        match self.name.as_str() {
            "CPUQuota" => Some(("cpus", share(&self.value)?.to_string())),
            "MemoryMax" => Some(("memory", bytes(self.value.trim(), None)?.to_string())),
            "AllowedCPUs" => count_cpus(&self.value).map(|_| ("cpuset-cpus", ranges(&self.value).join(","))),
            _ => None,
        }
    }
}

fn share(text: &str) -> Option<f64> {
    Some(text.trim().strip_suffix('%')?.parse::<f64>().ok()? / 100.0)
}

/// None for `infinity`. Every suffix is a power of 1024.
fn bytes(text: &str, host_ram: Option<u64>) -> Option<u64> {
    if let Some(share) = share(text) {
        return Some((host_ram? as f64 * share) as u64);
    }
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power = ["", "K", "M", "G", "T"].iter().position(|suffix| *suffix == &text[digits.len()..])?;
    Some((digits.trim().parse::<f64>().ok()? * 1024_f64.powi(power as i32)) as u64)
}

/// `0-3, 8`.
fn count_cpus(text: &str) -> Option<u32> {
    let in_range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(u32::from(last.parse::<u16>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
    };
    ranges(text).map(in_range).try_fold(0, |sum: u32, count| sum.checked_add(count?)).filter(|count| *count > 0)
}

fn ranges(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',']).filter(|range| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_systemd_reads_them() {
        let sizes = ["6G", "1.5M", "4096", "25%", "infinity", ""].map(|text| bytes(text, Some(400)));
        assert_eq!(sizes, [Some(6 << 30), Some(3 << 19), Some(4096), Some(100), None, None]);
        assert_eq!(["0-3, 8", "5", "", "3-1"].map(count_cpus), [Some(5), Some(1), None, None]);
    }
}
