//! What Linux's `/proc` says about processes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};
// `procfs` itself builds only on Linux, and a controller may be a Mac.
use procfs_core::process::{Io, Stat, Status};
use procfs_core::{ExplicitSystemInfo, FromRead};

use crate::deploy::ProcessId;

pub(super) static SYSTEM: LazyLock<ExplicitSystemInfo> = LazyLock::new(|| {
    let ask = |name| sysconf(name).ok().flatten().expect("POSIX requires this figure") as u64;
    ExplicitSystemInfo {
        // Start times are kept as ticks after boot.
        boot_time_secs: 0,
        ticks_per_second: ask(SysconfVar::CLK_TCK),
        page_size: ask(SysconfVar::PAGE_SIZE),
        is_little_endian: cfg!(target_endian = "little"),
    }
});

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// Ticks after boot. With the boot's id, it tells this process from a later one with its pid.
    pub started: u64,
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub major_faults: u64,
}

impl Process {
    /// `None` for one that has ended, even if nobody has reaped it yet.
    pub fn find(pid: u32) -> Option<Process> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let has_ended = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        (!has_ended).then(|| Process {
            pid,
            parent: stat.ppid as u32,
            group: stat.pgrp as u32,
            major_faults: stat.majflt,
            cpu: Duration::from_millis((stat.utime + stat.stime) * 1000 / SYSTEM.ticks_per_second),
            started: stat.starttime,
            resident_bytes: stat.rss * SYSTEM.page_size,
        })
    }

    /// Whether that very process still lives.
    pub fn is_alive(id: &ProcessId) -> bool {
        Process::find(id.pid).is_some_and(|process| process.started == id.started)
    }

    pub fn own_id() -> ProcessId {
        let pid = std::process::id();
        ProcessId { pid, started: Process::find(pid).map_or(0, |own| own.started), boot: boot_id() }
    }

    pub fn all() -> impl Iterator<Item = Process> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Process::find(entry.file_name().to_str()?.parse().ok()?))
    }

    /// A server, and whatever it started: its `bin` may be a wrapper script.
    pub fn family(leader: u32) -> Vec<Process> {
        match fs::read_to_string(format!("/proc/{leader}/task/{leader}/children")) {
            Ok(children) if children.is_empty() => Process::find(leader).into_iter().collect(),
            _ => Process::all().filter(|process| process.group == leader).collect(),
        }
    }

    /// Resident memory that no file backs, pinned buffers included.
    pub fn private_bytes(&self) -> u64 {
        let Ok(status) = Status::from_file(format!("/proc/{}/status", self.pid)) else { return 0 };
        (status.rssanon.unwrap_or(0) + status.rssshmem.unwrap_or(0)) * 1024
    }

    /// A figure that grows while it reads, whether from a disk, the network or a mapped file.
    pub fn bytes_read(&self) -> u64 {
        let counted = Io::from_file(format!("/proc/{}/io", self.pid)).map_or(0, |io| io.rchar + io.read_bytes);
        counted + self.major_faults * SYSTEM.page_size
    }

    pub fn bytes_from_disk(&self) -> u64 {
        Io::from_file(format!("/proc/{}/io", self.pid)).map_or(0, |io| io.read_bytes)
    }

    pub fn name(&self) -> String {
        fs::read_to_string(format!("/proc/{}/comm", self.pid)).unwrap_or_default().trim().to_owned()
    }

    pub fn is_in_unit(&self, unit: &str) -> bool {
        self.control_groups().split(['/', '\n']).any(|part| part == unit)
    }

    pub fn is_in_container(&self, id: &str) -> bool {
        self.control_groups().contains(id)
    }

    fn control_groups(&self) -> String {
        fs::read_to_string(format!("/proc/{}/cgroup", self.pid)).unwrap_or_default()
    }

    /// The inodes of its sockets. `None` if its files cannot be seen: it is another account's, or it is ending.
    pub fn sockets(&self) -> Option<Vec<u64>> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid)).ok()?.flatten();
        let targets: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
        let inode = |target: &PathBuf| target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok();
        (!targets.is_empty()).then(|| targets.iter().filter_map(inode).collect())
    }

    /// One of its lists of strings, such as `cmdline`.
    pub fn strings(&self, file: &str) -> Option<Vec<String>> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid)).ok()?;
        Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn account(&self) -> Option<u32> {
        fs::metadata(format!("/proc/{}", self.pid)).ok().map(|folder| folder.uid())
    }
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn reads_this_process() {
        let own = Process::find(std::process::id()).unwrap();
        assert_eq!(own.parent, std::os::unix::process::parent_id());
        assert!(own.resident_bytes > 1 << 20 && own.private_bytes() > 0 && own.bytes_read() > 0, "{own:?}");
    }
}
