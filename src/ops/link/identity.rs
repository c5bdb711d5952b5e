//! Tells a fleet's place on a machine from every other, whatever name it was reached by.

use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::config::{Manager, Site};

pub const MARK: &str = "fleet-site ";

/// Says which machine and account this is, and where the state folder `$d` really lies. A shell does it, since a host
/// may have no agent, or an older one.
pub const SCRIPT: &str = r#"
    echo "fleet-site" $(cat /proc/sys/kernel/random/boot_id 2>/dev/null; readlink /proc/self/ns/pid) "|"
    $(cat /etc/machine-id /proc/sys/kernel/hostname 2>/dev/null) "|$HOME|$(readlink -m "$d" 2>/dev/null || echo "$d")";
"#;

#[derive(Clone, Debug)]
pub struct SiteIdentity {
    /// The running kernel and the container, which no clone shares.
    boot: String,
    machine: String,
    state_dir: String,
    /// Whose units the fleet's are: an account's, by its home, or the system's.
    units: Option<String>,
}

impl SiteIdentity {
    /// From what follows the mark.
    pub fn parse(said: &str, site: &Site) -> Option<SiteIdentity> {
        let [boot, machine, home, state_dir] = Vec::from_iter(said.trim_end().splitn(4, '|')).try_into().ok()?;
        let units = match site.manager {
            Manager::User => Some(format!("{} of {home}", site.fleet)),
            Manager::System => Some(site.fleet.clone()),
            Manager::None => None,
        };
        Some(SiteIdentity { boot: boot.into(), machine: machine.into(), state_dir: state_dir.into(), units })
    }

    pub fn on_this_machine(site: &Site) -> Option<SiteIdentity> {
        let folder = crate::base::expand_home(&site.state_dir, &crate::base::own_home());
        let script = SCRIPT.replace('\n', " ");
        let said = Command::new("sh").args(["-c", &script]).env("d", folder).stdin(Stdio::null()).output().ok()?;
        SiteIdentity::parse(String::from_utf8_lossy(&said.stdout).strip_prefix(MARK)?, site)
    }

    /// Whether they are one machine, and share a state folder or units there.
    pub fn overlaps(&self, other: &SiteIdentity) -> bool {
        let shares_units = self.units.is_some() && self.units == other.units;
        (&self.boot, &self.machine) == (&other.boot, &other.machine)
            && (self.state_dir == other.state_dir || shares_units)
    }

    /// It outlasts a reboot, but clones of one image may share it. A machine's id is private, so this is a hash.
    pub fn for_lock(&self) -> String {
        hex::encode(&Sha256::digest(format!("{}{}", self.machine, self.state_dir))[..8])
    }
}
