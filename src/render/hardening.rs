//! How far a server's unit is locked down. `docs/units.md` gives the reasons for what is left out.

use std::collections::BTreeSet;

use super::escape;
use super::escape::line;
use crate::config::Manager;
use crate::llama::Backend;

/// Filters of system calls, which work in user units too and hide no card.
const EVERYWHERE: &[(&str, &str)] = &[
    ("NoNewPrivileges", "yes"),
    ("LockPersonality", "yes"),
    ("RestrictRealtime", "yes"),
    ("RestrictSUIDSGID", "yes"),
    ("RestrictNamespaces", "yes"),
    ("RestrictAddressFamilies", "AF_INET AF_INET6 AF_UNIX AF_NETLINK"),
    ("SystemCallArchitectures", "native"),
];

/// In a user unit these would fail, or do nothing.
const IN_SYSTEM_UNITS: &[(&str, &str)] = &[
    ("CapabilityBoundingSet", ""),
    ("PrivateTmp", "yes"),
    ("ProtectSystem", "strict"),
    ("ProtectHome", "read-only"),
    ("ProtectKernelTunables", "yes"),
    ("ProtectKernelLogs", "yes"),
    ("ProtectControlGroups", "yes"),
    ("ProtectHostname", "yes"),
    ("ProtectProc", "invisible"),
];

const WITHOUT_CARDS: &[(&str, &str)] = &[("SystemCallFilter", "@system-service"), ("SystemCallErrorNumber", "EPERM")];

/// Each of these can hide a card or its driver.
const IN_SYSTEM_UNITS_WITHOUT_CARDS: &[(&str, &str)] =
    &[("PrivateDevices", "yes"), ("ProtectClock", "yes"), ("ProtectKernelModules", "yes")];

pub struct Needs<'a> {
    pub manager: Manager,
    /// `None` when it uses no card.
    pub backend: Option<Backend>,
    pub user: Option<&'a str>,
    pub raises_priority: bool,
    /// Whether it listens on a port below 1024 itself.
    pub has_low_port: bool,
    pub reads: Vec<&'a str>,
    pub writes: Vec<&'a str>,
}

pub fn lines(needs: &Needs) -> Vec<String> {
    let (is_system, has_cards) = (needs.manager == Manager::System, needs.backend.is_some());
    let sets = [
        (EVERYWHERE, true),
        (IN_SYSTEM_UNITS, is_system),
        (WITHOUT_CARDS, !has_cards),
        (IN_SYSTEM_UNITS_WITHOUT_CARDS, is_system && !has_cards),
    ];
    let mut lines = if is_system { account(needs) } else { Vec::new() };
    for &(name, value) in sets.into_iter().filter(|(_, applies)| *applies).flat_map(|(set, _)| set) {
        match name {
            "RestrictRealtime" if needs.raises_priority => {
                lines.extend([line("LimitRTPRIO", 90), line("LimitNICE", -20)])
            }
            "CapabilityBoundingSet" if needs.has_low_port => {
                lines.extend([name, "AmbientCapabilities"].map(|name| line(name, "CAP_NET_BIND_SERVICE")));
            }
            _ => lines.push(line(name, value)),
        }
    }
    if is_system {
        let path = |path: &str| escape::quoted(&escape::bare_path(path));
        let hidden: BTreeSet<&str> = needs.reads.iter().filter_map(|path| temporary_root(path)).collect();
        lines.extend(hidden.into_iter().map(|root| line("BindReadOnlyPaths", path(root))));
        lines.extend(needs.writes.iter().map(|folder| line("BindPaths", path(folder))));
    }
    lines
}

/// In a system unit the keeper is root, and the relay, which alone reads from the network, gives that up.
pub fn of_gateway(manager: Manager) -> Vec<String> {
    const AS_ROOT: &[(&str, &str)] = &[
        ("CapabilityBoundingSet", "CAP_SETUID CAP_SETGID CAP_KILL CAP_DAC_READ_SEARCH CAP_NET_BIND_SERVICE"),
        ("ProtectSystem", "strict"),
        ("ProtectHome", "read-only"),
        ("ProtectKernelTunables", "yes"),
        ("ProtectKernelLogs", "yes"),
        ("ProtectControlGroups", "yes"),
    ];
    let of_system =
        if manager == Manager::System { [AS_ROOT, IN_SYSTEM_UNITS_WITHOUT_CARDS].concat() } else { Vec::new() };
    [EVERYWHERE, WITHOUT_CARDS, &of_system].concat().into_iter().map(|(name, value)| line(name, value)).collect()
}

/// It reads the cards and every server's process, and listens on nothing.
pub fn of_recorder() -> impl Iterator<Item = String> {
    EVERYWHERE.iter().map(|(name, value)| line(name, value))
}

fn account(needs: &Needs) -> Vec<String> {
    let mut lines = vec![needs.user.map_or(line("DynamicUser", "yes"), |user| line("User", user))];
    if matches!(needs.backend, Some(Backend::Rocm | Backend::Vulkan)) {
        lines.push(line("SupplementaryGroups", "render video"));
    }
    lines
}

/// The entry of `/tmp` or `/var/tmp` that a path lies in, which `PrivateTmp` would hide.
fn temporary_root(path: &str) -> Option<&str> {
    let folder = ["/tmp/", "/var/tmp/"].into_iter().find(|folder| path.starts_with(folder))?;
    Some(path[folder.len()..].find('/').map_or(path, |end| &path[..folder.len() + end]))
}
