//! The part of a fleet that a command is narrowed to.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::base::suggest;
use crate::config::{Fleet, Host, Profile};

/// What an operation works on.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The folder that holds fleet.yaml. Without one, it is sought from the current folder.
    pub folder: Option<PathBuf>,
    pub selection: Selection,
}

/// Profiles by name, host and tag. An empty list leaves nothing out.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Selection {
    pub names: Vec<String>,
    pub hosts: Vec<String>,
    pub tags: Vec<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.names.is_empty() && self.hosts.is_empty() && self.tags.is_empty()
    }

    pub fn has_host(&self, host: &Host) -> bool {
        (self.hosts.is_empty() || self.hosts.contains(&host.name))
            && (self.tags.is_empty() || self.tags.iter().any(|tag| host.tags.contains(tag)))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|chosen| chosen == name)
    }

    pub fn has(&self, profile: &Profile) -> bool {
        self.has_name(&profile.name) && self.has_host(&profile.host)
    }

    /// Refuses a host or tag that the fleet does not have, since a slip must not look like "nothing to do".
    pub fn check_hosts(&self, fleet: &Fleet) -> Result<()> {
        check_all("host", &self.hosts, fleet.hosts.iter().map(|host| host.name.as_str()).collect())?;
        check_all("tag", &self.tags, fleet.hosts.iter().flat_map(|host| &host.tags).map(String::as_str).collect())?;
        if !fleet.hosts.is_empty() && !fleet.hosts.iter().any(|host| self.has_host(host)) {
            bail!("none of the hosts given has one of the tags given");
        }
        Ok(())
    }

    /// The same for profiles.
    pub fn check(&self, fleet: &Fleet) -> Result<()> {
        self.check_hosts(fleet)?;
        let names = fleet.profiles.iter().map(|profile| &profile.name).chain(&fleet.unresolved);
        check_all("profile", &self.names, names.map(String::as_str).collect())?;
        match fleet.profiles.iter().find(|profile| self.names.contains(&profile.name) && !self.has(profile)) {
            Some(profile) => {
                bail!("`{}` is on {}, which `--host` or `--tag` leaves out", profile.name, profile.host.name)
            }
            None => Ok(()),
        }
    }
}

pub fn check_all(noun: &str, chosen: &[String], mut known: Vec<&str>) -> Result<()> {
    known.sort_unstable();
    known.dedup();
    match chosen.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) if let Some(stem) = profile_in(name) => {
            bail!("name a profile without its folder or ending: `{stem}`")
        }
        Some(name) => bail!("there is no {noun} `{name}`; {}", suggest(name, known)),
        None => Ok(()),
    }
}

/// The profile's name, where a shell has completed its file's.
pub fn profile_in(path: &str) -> Option<&str> {
    path.strip_suffix(".yaml").or(path.strip_suffix(".yml"))?.rsplit('/').next()
}
