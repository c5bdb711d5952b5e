//! What Linux's `/proc` says about processes and the ports that they listen on.

use std::fs;
use std::time::Duration;

use crate::base::address::addresses_overlap;

/// The kernel reports CPU time in these, whatever its own tick is.
const TICK: Duration = Duration::from_millis(10);
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// Ticks after boot. With the boot's id, it tells this process from a later one with its pid.
    pub started: u64,
    pub cpu: Duration,
    pub resident_bytes: u64,
    major_faults: u64,
}

impl Process {
    /// `None` for one that has ended, even if nobody has reaped it yet.
    pub fn find(pid: u32) -> Option<Process> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The name may hold anything, so fields are counted from its end. See proc_pid_stat(5).
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let has_ended = matches!(fields.first(), Some(&"Z" | &"X")) && field(20)? <= 1;
        (!has_ended).then_some(Process {
            pid,
            parent: field(4)? as u32,
            group: field(5)? as u32,
            major_faults: field(12)?,
            cpu: TICK.saturating_mul((field(14)? + field(15)?).try_into().unwrap_or(u32::MAX)),
            started: field(22)?,
            resident_bytes: field(24)? * PAGE_BYTES,
        })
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
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let figures =
            status.lines().filter_map(|line| line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:")));
        figures.filter_map(|kib| kib.trim().strip_suffix(" kB")?.parse::<u64>().ok()).sum::<u64>() * 1024
    }

    /// A figure that grows while it reads, whether from a disk, the network or a mapped file.
    pub fn bytes_read(&self) -> u64 {
        let io = fs::read_to_string(format!("/proc/{}/io", self.pid)).unwrap_or_default();
        let counters = io.lines().filter_map(|line| line.strip_prefix("rchar: ").or(line.strip_prefix("read_bytes: ")));
        counters.filter_map(|count| count.parse::<u64>().ok()).sum::<u64>() + self.major_faults * PAGE_BYTES
    }

    pub fn name(&self) -> String {
        fs::read_to_string(format!("/proc/{}/comm", self.pid)).unwrap_or_default().trim().to_owned()
    }

    pub fn is_in_unit(&self, unit: &str) -> bool {
        let groups = fs::read_to_string(format!("/proc/{}/cgroup", self.pid)).unwrap_or_default();
        groups.split(['/', '\n']).any(|part| part == unit)
    }

    pub fn holds(&self, socket: &Listener) -> bool {
        let wanted = format!("socket:[{}]", socket.inode);
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        descriptors
            .filter_map(|entry| fs::read_link(entry.path()).ok())
            .any(|target| target.as_os_str() == wanted.as_str())
    }
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

#[derive(Clone, Copy, Debug)]
pub struct Listener {
    address: std::net::IpAddr,
    inode: u64,
}

impl Listener {
    /// The listening sockets that a server bound to this address and port would clash with.
    pub fn on(bind: &str, port: u16) -> Vec<Listener> {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default());
        let listeners = tables.iter().flat_map(|table| table.lines()).filter_map(|line| Listener::parse(line, port));
        listeners.filter(|listener| addresses_overlap(bind, &listener.address.to_string())).collect()
    }

    fn parse(line: &str, port: u16) -> Option<Listener> {
        const LISTENING: &str = "0A";
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (address, its_port) = fields.get(1)?.split_once(':')?;
        if *fields.get(3)? != LISTENING || u16::from_str_radix(its_port, 16).ok()? != port {
            return None;
        }
        // Each group of four bytes is printed as a number, so in this machine's byte order.
        let bytes = hex::decode(address).ok()?;
        let bytes: Vec<u8> =
            bytes.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
        let address = match <[u8; 4]>::try_from(bytes.as_slice()) {
            Ok(v4) => v4.into(),
            Err(_) => std::net::IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
        };
        Some(Listener { address, inode: fields.get(9)?.parse().ok()? })
    }

    /// `None` when it belongs to a process that we may not look into.
    pub fn owner(&self) -> Option<Process> {
        Process::all().find(|process| process.holds(self))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn finds_the_owner_of_a_port_only_where_addresses_overlap() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = socket.local_addr().unwrap().port();
        let owners: Vec<_> =
            Listener::on("0.0.0.0", port).iter().map(|listener| listener.owner().unwrap().pid).collect();
        assert_eq!(owners, [std::process::id()]);
        assert!(Listener::on("127.0.0.2", port).is_empty());
    }
}
