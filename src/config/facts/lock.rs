//! `fleet.lock`: facts read from hosts, kept so that checks need no GPU, weights or network. A stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{HostFacts, LockedProbe, Measurement, PinnedModel, json};
use crate::base::{files, machine_name, text};
use crate::config::folder::shown;
use crate::config::{Fleet, Host, Site};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    pub hosts: BTreeMap<String, LockedHost>,
    /// By the name that profiles give the model.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pinned: BTreeMap<String, PinnedModel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockedHost {
    /// For a host without `ssh`, its host name, so that another machine with this checkout is not taken for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Of the machine and the state folder, so that the host is known again under another name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    pub access: Access,
    /// By the server's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub measurements: BTreeMap<String, Measurement>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub probes: BTreeMap<String, LockedProbe>,
    pub facts: HostFacts,
}

/// How to reach a fleet on a host. The lock keeps it, so that a host deleted from the YAML can still be taken down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ssh_args: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub site: Site,
}

impl Access {
    pub fn of(fleet: &Fleet, host: &Host) -> Access {
        let site = Site {
            fleet: fleet.name.clone(),
            manager: host.systemd,
            state_dir: host.state_dir.clone(),
            card_order: None,
        };
        Access { ssh: host.ssh.clone(), ssh_args: host.ssh_args.clone(), agent: host.agent.clone(), site }
    }

    fn leads_to_same_site(&self, other: &Access) -> bool {
        (&self.ssh, &self.ssh_args, &self.site.state_dir) == (&other.ssh, &other.ssh_args, &other.site.state_dir)
    }

    /// The site as its host should be told it.
    pub fn site(&self, fleet: &Fleet) -> Site {
        Site { state_dir: fleet.host_path(&self.site.state_dir), ..self.site.clone() }
    }
}

impl Default for Lock {
    fn default() -> Lock {
        Lock { version: VERSION, hosts: BTreeMap::new(), pinned: BTreeMap::new() }
    }
}

impl Lock {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("fleet.lock")
    }

    /// An empty lock if there is no file.
    pub fn read(folder: &Path) -> Result<Lock> {
        let path = Lock::path(folder);
        let cannot = || format!("cannot use {}", shown(&path));
        match text::read(&path, MAX_BYTES) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Lock::default()),
            text => text.map_err(Into::into).and_then(|text| Lock::parse(&text)).with_context(cannot),
        }
    }

    fn parse(text: &str) -> Result<Lock> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        const CURE: &str = "restore it from version control, or delete it and run `fleet lock`";
        let parsed = serde_json::from_str::<Lock>(text);
        let alone = |_| serde_json::from_str(text).map(|found: Versioned| found.version);
        let version = parsed.as_ref().map(|lock| lock.version).or_else(alone);
        match (parsed, version) {
            (_, Ok(version)) if version > VERSION => {
                bail!("its format is {version}, and this release reads {VERSION}; upgrade fleet")
            }
            (Ok(lock), _) => Ok(lock),
            _ if text.lines().any(|line| line.starts_with("<<<<<<<")) => {
                bail!("it holds a merge conflict; take either side, then run `fleet lock`")
            }
            (Err(error), _) => bail!("it is damaged ({error}); {CURE}"),
        }
    }

    /// Unlike `==`, this counts the features of builds too.
    pub fn reads_like(&self, other: &Lock) -> bool {
        serde_json::to_string(self).ok() == serde_json::to_string(other).ok()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let text = json::to_diffable(&serde_json::to_value(self)?);
        files::write_durably(&Lock::path(folder), text.as_bytes(), files::PUBLIC)
    }

    /// A host that has left the YAML, where another is now reached in the same way, was renamed. Returns each old name
    /// with its new one.
    pub fn follow_renames(&mut self, fleet: &Fleet) -> BTreeMap<String, String> {
        let declared = BTreeSet::from_iter(fleet.hosts.iter().map(|host| &host.name));
        let mut renames = BTreeMap::new();
        for (old, locked) in self.hosts.iter().filter(|(name, _)| !declared.contains(name)) {
            let same = fleet.hosts.iter().filter(|host| Access::of(fleet, host).leads_to_same_site(&locked.access));
            // Hosts without `ssh` are one machine only if they were locked on one.
            let is_heir =
                |host: &&Arc<Host>| self.hosts.get(&host.name).is_none_or(|own| own.machine == locked.machine);
            let heir = same.filter(is_heir).min_by_key(|host| self.hosts.contains_key(&host.name));
            renames.extend(heir.map(|host| (old.clone(), host.name.clone())));
        }
        renames.iter().for_each(|(old, new)| self.rename(old, new));
        renames
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        if let Some(locked) = self.hosts.remove(old) {
            self.hosts.entry(new.into()).or_insert(locked);
        }
    }

    /// The other machine that a host without `ssh` was locked on, if it was not this one.
    pub fn other_machine(&self, host: &str) -> Option<&str> {
        self.hosts.get(host)?.machine.as_deref().filter(|machine| *machine != machine_name())
    }

    pub fn is_this_machine(&self, host: &Host) -> bool {
        host.ssh.is_none() && host.is_reachable_as_written() && self.other_machine(&host.name).is_none()
    }

    /// What was measured with other weights under the same name no longer holds.
    pub fn pin(&mut self, name: String, model: PinnedModel) {
        if self.pinned.get(&name).is_none_or(|old| !old.has_same_content(&model)) {
            for host in self.hosts.values_mut() {
                host.measurements.retain(|_, measurement| !measurement.models.contains(&name));
                host.probes.retain(|_, probe| !probe.models.contains(&name));
            }
        }
        self.pinned.insert(name, model);
    }

    /// Records fresh facts about a host, and returns what differs from before, in words.
    pub fn record(&mut self, name: &str, access: Access, mut facts: HostFacts) -> Vec<String> {
        let old = self.hosts.remove(name);
        let identity = old.as_ref().and_then(|old| old.identity.clone());
        let changes = old.as_ref().map_or_else(|| vec!["is new".into()], |old| old.differences(&access, &facts));
        let measurements = old.as_ref().map(|old| old.measurements_for(&facts)).unwrap_or_default();
        let probes = old.as_ref().map(|old| old.probes_for(&facts)).unwrap_or_default();
        if let Some(old) = old.filter(|old| old.has_same_ram(&facts)) {
            facts.ram_mib = old.facts.ram_mib;
        }
        let machine = access.ssh.is_none().then(machine_name);
        self.hosts.insert(name.into(), LockedHost { machine, identity, access, measurements, probes, facts });
        changes
    }
}

impl LockedHost {
    /// How the host differs now, each as a phrase that follows its name.
    pub fn differences(&self, access: &Access, now: &HostFacts) -> Vec<String> {
        let parts = [
            (self.access != *access, "is reached or managed differently"),
            (!self.has_same_ram(now), "has a different amount of RAM"),
            (!self.facts.has_cards_of(now), "has different cards"),
        ];
        let changed = parts.into_iter().filter(|(differs, _)| *differs).map(|(_, text)| text.to_owned());
        let runtimes = entry_differences("runtime", &self.facts.runtimes, &now.runtimes, |facts| {
            facts.pin.as_ref().map(|pin| pin.in_short()).or(facts.found.clone())
        });
        changed.chain(runtimes).chain(entry_differences("model", &self.facts.models, &now.models, |_| None)).collect()
    }

    /// The measurements that still hold for the host as it is now.
    pub fn measurements_for(&self, now: &HostFacts) -> BTreeMap<String, Measurement> {
        let mut measurements = self.measurements.clone();
        measurements.retain(|_, measurement| measurement.still_holds(&self.facts, now));
        measurements
    }

    /// The same for what builds said.
    pub fn probes_for(&self, now: &HostFacts) -> BTreeMap<String, LockedProbe> {
        let mut probes = self.probes.clone();
        probes.retain(|_, probe| probe.still_holds(&self.facts, now));
        probes
    }

    /// The kernel's count of RAM moves by a few MiB from one boot to the next.
    fn has_same_ram(&self, now: &HostFacts) -> bool {
        self.facts.ram_mib.zip(now.ram_mib).is_some_and(|(before, now)| before.abs_diff(now) <= before / 200)
    }
}

fn entry_differences<T: PartialEq>(
    noun: &str,
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
    detail: fn(&T) -> Option<String>,
) -> Vec<String> {
    let differing = new.iter().filter_map(|(path, entry)| {
        let detail = detail(entry).map(|detail| format!(": {detail}")).unwrap_or_default();
        match old.get(path) {
            None => Some(format!("has a new {noun}, {path}{detail}")),
            Some(before) => (before != entry).then(|| format!("has a changed {noun}, {path}{detail}")),
        }
    });
    let dropped =
        old.keys().filter(|path| !new.contains_key(*path)).map(|path| format!("no longer needs the {noun} {path}"));
    differing.chain(dropped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_cannot_be_used_says_why() {
        let cause = |text| Lock::parse(text).unwrap_err().to_string();
        assert!(cause(r#"{"version": 2, "hosts": []}"#).contains("upgrade fleet"));
        assert!(cause(r#"{"version": 2, "hosts": {}}"#).contains("upgrade fleet"));
        assert!(cause("{\n<<<<<<< HEAD\n").contains("merge conflict"));
        assert!(cause("").contains("damaged"));
    }
}
