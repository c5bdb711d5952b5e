//! The hosts that a command talks to, and what is deployed on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::event::{Event, EventSink};
use super::load;
use super::selection::{Scope, Selection, check_all};
use crate::config::facts::{Access, Facts, HostFacts, Lock};
use crate::config::{Fleet, Profile, Runtime, Site, folder};
use crate::deploy;
use crate::deploy::{InventoryQuery, Observed};
use crate::host::probe;
use crate::ops::link;
use crate::ops::link::{Presence, Session, Target};

pub struct Hosts {
    pub fleet: Fleet,
    pub lock: Lock,
    /// By each name that only the lock's file still has, the host's new one.
    pub renames: BTreeMap<String, String>,
    /// Whether a plan may put fleet on a host, or upgrade it there.
    pub may_upload: bool,
}

/// A host that has answered.
pub struct Visit {
    pub session: Session,
    pub observed: Observed,
}

impl Hosts {
    /// For commands that act on the profiles. `overrides` are `KEY=VALUE` for the chosen ones.
    pub fn with_profiles(scope: &Scope, overrides: &[String], events: &dyn EventSink) -> Result<Hosts> {
        let fleet = load::fleet(scope, overrides, events)?;
        Ok(Hosts::new(Lock::read(&fleet.folder)?, fleet))
    }

    fn new(mut lock: Lock, fleet: Fleet) -> Hosts {
        Hosts { renames: lock.follow_renames(&fleet), lock, fleet, may_upload: true }
    }

    /// For commands that must work while the profiles, or the lock, are broken.
    pub fn load(scope: &Scope, events: &dyn EventSink) -> Result<Hosts> {
        let folder = folder::find(scope.folder.as_deref())?;
        let fleet = Fleet::read(&folder::read(&folder).or_else(|_| folder::read_hosts(&folder))?, |_, _| false);
        if !fleet.has_readable_hosts {
            let mut report = crate::check::lint::file_problems(&fleet);
            report.findings.retain(|finding| finding.span.source == fleet.start.source);
            events.emit(Event::Findings(&report));
            bail!("the hosts in {} cannot be read", fleet.start.source.name);
        }
        let lock = Lock::read(&folder).inspect_err(|error| events.warning(format!("{error:#}"))).unwrap_or_default();
        Ok(Hosts::new(lock, fleet))
    }

    /// All that is known of the hosts without asking them.
    pub fn locked_facts(&self) -> Facts {
        probe::gather_facts(&self.fleet, &self.lock, BTreeMap::new())
    }

    pub fn locked(&self, target: &Target) -> Option<&HostFacts> {
        self.lock.hosts.get(&target.name).map(|locked| &locked.facts)
    }

    /// Those of the models that any host may fetch.
    pub fn pinned_architectures(&self) -> Vec<String> {
        self.lock.pinned.values().map(|model| model.digest.architecture.clone()).collect()
    }

    /// The hosts that are deleted from the YAML, and may still run servers.
    pub fn deleted(&self) -> impl Iterator<Item = &String> {
        self.lock.hosts.keys().filter(|name| self.fleet.host(name).is_none())
    }

    /// The enabled hosts that the lock does not know. Any of them may be a deleted host under another name.
    pub fn unlocked(&self) -> impl Iterator<Item = &String> {
        let enabled = self.fleet.hosts.iter().filter(|host| host.enabled).map(|host| &host.name);
        enabled.filter(|name| !self.lock.hosts.contains_key(*name))
    }

    pub fn warn_of_deleted(&self, events: &dyn EventSink) {
        for name in self.deleted() {
            let cure = match self.unlocked().next() {
                Some(new) => format!("run `fleet lock`, which tells whether {new} is the same machine"),
                None => format!("run `fleet down --host {name}`, or `fleet lock --forget {name}`"),
            };
            events.warning(format!("{name} is no longer in fleet.yaml, and may still run servers; {cure}"));
        }
    }

    /// The enabled hosts of the selection. A deleted host counts when `--host` names it.
    pub fn targets(&self, selection: &Selection) -> Result<Vec<Target>> {
        if let Some((old, new)) = selection.hosts.iter().find_map(|name| self.renames.get_key_value(name)) {
            bail!("{old} is now called {new}; run `fleet lock` to record that");
        }
        let (deleted, declared): (Vec<String>, _) =
            selection.hosts.iter().cloned().partition(|name| self.deleted().any(|gone| gone == name));
        Selection { hosts: declared, ..selection.clone() }.check_hosts(&self.fleet)?;
        let chosen = self.fleet.hosts.iter().filter(|host| selection.has_host(host));
        if let Some(host) = chosen.clone().find(|host| !host.enabled && selection.hosts.contains(&host.name)) {
            bail!("{} has `enabled: false`, so it is never contacted", host.name);
        }
        let enabled =
            chosen.filter(|host| host.enabled).map(|host| self.target(&host.name, Access::of(&self.fleet, host)));
        Ok(enabled.chain(deleted.iter().map(|name| self.target(name, self.lock.hosts[name].access.clone()))).collect())
    }

    /// The same, less the hosts that have none of the profiles that the selection names.
    pub fn targets_of_profiles(&self, selection: &Selection) -> Result<Vec<Target>> {
        let mut targets = self.targets(selection)?;
        targets.retain(|target| {
            selection.names.is_empty() || self.profiles_on(target).any(|profile| selection.has(profile))
        });
        Ok(targets)
    }

    pub fn profiles_on<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Profile> {
        self.fleet.profiles.iter().filter(|profile| profile.host.name == target.name)
    }

    pub fn target(&self, name: &str, access: Access) -> Target {
        let other_machine = self.lock.other_machine(name).map(str::to_owned);
        let card_order = self.lock.hosts.get(name).and_then(|locked| locked.facts.card_order());
        Target {
            name: name.into(),
            site: Site { card_order, ..access.site(&self.fleet) },
            access,
            folder: self.fleet.folder.clone(),
            other_machine,
        }
    }

    /// The hosts that have any of the selection's servers. Those that do not answer are reported, and counted.
    pub async fn visit(&self, selection: &Selection, events: &dyn EventSink) -> Result<(Vec<Visit>, usize)> {
        let targets = self.targets(selection)?;
        let (mut visits, unreachable) = ask_each(&targets, visit, events).await;
        if unreachable == 0 {
            let deployed = visits.iter().flat_map(|visit| visit.observed.servers.keys());
            check_all("deployed server", &selection.names, deployed.map(String::as_str).collect())?;
        }
        if selection.names.is_empty() {
            return Ok((visits, unreachable));
        }
        visits.retain(|visit| !visit.chosen(selection).is_empty());
        // A host that is down does not matter once every name has been found elsewhere.
        let is_found = |name: &String| visits.iter().any(|visit| visit.observed.servers.contains_key(name));
        let unreachable = if selection.names.iter().all(is_found) { 0 } else { unreachable };
        Ok((visits, unreachable))
    }
}

impl Visit {
    pub fn host(&self) -> &str {
        &self.session.target.name
    }

    /// The deployed servers that the selection names.
    pub fn chosen(&self, selection: &Selection) -> Vec<String> {
        self.observed.servers.keys().filter(|name| selection.has_name(name)).cloned().collect()
    }
}

async fn visit(target: &Target) -> Result<Visit> {
    let mut session = Session::open(target, Presence::IfDeployed).await?;
    Ok(Visit { observed: session.observe(&BTreeMap::new()).await?, session })
}

/// Asks all at once. Those that fail are reported, and counted.
pub async fn ask_each<T>(
    targets: &[Target],
    ask: impl AsyncFn(&Target) -> Result<T>,
    events: &dyn EventSink,
) -> (Vec<T>, usize) {
    reached(link::for_each(targets, async |target| on(target, ask(target)).await).await, events)
}

/// Names the host in any error.
pub async fn on<T>(target: &Target, work: impl Future<Output = Result<T>>) -> Result<T> {
    work.await.with_context(|| target.name.clone())
}

/// Reports each error, and returns the rest with the number of errors.
pub fn reached<T>(results: Vec<Result<T>>, events: &dyn EventSink) -> (Vec<T>, usize) {
    let total = results.len();
    let report = |result: Result<T>| result.inspect_err(|error| events.error(format!("{error:#}"))).ok();
    let answers: Vec<T> = results.into_iter().filter_map(report).collect();
    let failed = total - answers.len();
    (answers, failed)
}

/// The question about everything that a host's profiles use.
pub fn inventory_query(hosts: &Hosts, target: &Target) -> InventoryQuery {
    deploy::query_for(&hosts.fleet, &target.site, hosts.profiles_on(target), hosts.locked(target))
}

/// The runtimes that a host is declared with, and that none of its profiles uses.
pub fn spare_runtimes<'a>(hosts: &'a Hosts, target: &'a Target) -> impl Iterator<Item = &'a Runtime> {
    let declared = hosts.fleet.host(&target.name).into_iter().flat_map(|host| host.runtimes.values().flatten());
    let is_used = |key: &String| hosts.profiles_on(target).any(|profile| profile.runtime.key == *key);
    declared.map(Arc::as_ref).filter(move |runtime| !is_used(&runtime.key))
}
