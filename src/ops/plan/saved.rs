//! A plan as a file, so that `apply` can tell that it is about to do what was reviewed. A stored format.
//!
//! It holds names and hashes, and no setting. `apply` plans again, and compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::{files, text};
use crate::config::{Source, folder};
use crate::deploy::VERSION;
use crate::deploy::plan::HostPlan;
use crate::ops::hosts::Hosts;
use crate::ops::{Proposal, Selection};

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

type Hashes = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    fleet_plan: u32,
    /// Of the fleet that made it.
    release: String,
    pub selection: Selection,
    /// The YAML and the lock, by their paths in the fleet's folder.
    files: Hashes,
    hosts: BTreeMap<String, SavedHost>,
}

#[derive(Serialize, Deserialize)]
struct SavedHost {
    generation: u64,
    /// That made the generation.
    run: String,
    serial: u64,
    /// Each as `ACTION NAME`.
    changes: Vec<String>,
    /// The files that the servers read there, and its cards.
    facts: Hashes,
    /// As they will be.
    servers: Hashes,
    steps: String,
}

impl SavedPlan {
    pub fn of(hosts: &Hosts, selection: &Selection, proposal: &Proposal) -> Result<SavedPlan> {
        let read = folder::read(&hosts.fleet.folder)?;
        let hashed = |folder: &str, source: &Source| {
            let name = Path::new(&source.name).file_name().unwrap_or_default().display();
            (format!("{folder}{name}"), hash(&source.text))
        };
        let mut files = Hashes::from([hashed("", &read.fleet), ("fleet.lock".into(), hash(&hosts.lock))]);
        files.extend(read.profiles.iter().map(|(_, source)| hashed("profiles/", source)));
        let hosts = proposal.hosts.iter().map(|planned| (planned.host.clone(), SavedHost::of(planned))).collect();
        Ok(SavedPlan { fleet_plan: FORMAT, release: VERSION.into(), selection: selection.clone(), files, hosts })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        files::write_durably(&std::path::absolute(path)?, text.as_bytes(), files::PUBLIC)
    }

    pub fn read(path: &Path) -> Result<SavedPlan> {
        let read = || {
            let saved: SavedPlan = serde_json::from_str(&text::read_argument(path, MAX_BYTES)?)?;
            ensure!(saved.fleet_plan == FORMAT, "its format is {}, and this release reads {FORMAT}", saved.fleet_plan);
            anyhow::Ok(saved)
        };
        read().with_context(|| format!("cannot use {}, which should be what `fleet plan --out` wrote", path.display()))
    }

    /// How the plan that was just made differs from this one, as sentences. A host that did not answer is not compared.
    pub fn differences(&self, now: &SavedPlan) -> Vec<String> {
        let mut found = Vec::from_iter(differing(&self.files, &now.files).map(|file| format!("{file} has changed")));
        let are_files_same = found.is_empty();
        for (name, host) in &now.hosts {
            match self.hosts.get(name) {
                Some(then) => {
                    found.extend(then.differences(host, are_files_same).iter().map(|it| format!("{name}: {it}")))
                }
                None => found.push(format!("{name} is not in the plan")),
            }
        }
        if !found.is_empty() && self.release != now.release {
            found.push(format!("the plan was made by fleet {}, and this is {}", self.release, now.release));
        }
        found
    }
}

impl SavedHost {
    fn of(HostPlan { observed, plan, .. }: &HostPlan) -> SavedHost {
        let mut facts = Hashes::from([("its set of cards".into(), hash(&observed.pins.cards))]);
        // A download is pinned by its checksum, whether or not it has arrived.
        let downloads = BTreeSet::from_iter(plan.servers.values().flat_map(|it| &it.downloads).map(|it| &it.path));
        for (path, stamp) in observed.wanted_stamps.values().flatten().filter(|(path, _)| !downloads.contains(path)) {
            facts.insert(path.clone(), hash(stamp));
        }
        let deployed = observed.generation.as_ref();
        let changes =
            plan.changes.iter().map(|change| format!("{:?}", change.action).to_lowercase() + " " + &change.name);
        SavedHost {
            generation: deployed.map_or(0, |generation| generation.number),
            run: deployed.map(|generation| generation.run.id.clone()).unwrap_or_default(),
            serial: observed.serial,
            changes: changes.collect(),
            facts,
            servers: plan.servers.iter().map(|(name, server)| (name.clone(), hash(server))).collect(),
            steps: hash(&(&plan.steps, &plan.boot_unit, plan.mends_boot, &plan.mends)),
        }
    }

    /// Only the first cause, since the rest would follow from it.
    fn differences(&self, now: &SavedHost, are_files_same: bool) -> Vec<String> {
        let facts = Vec::from_iter(differing(&self.facts, &now.facts).map(|fact| format!("{fact} has changed")));
        let servers = Vec::from_iter(differing(&self.servers, &now.servers));
        let listed = |changes: &[String]| if changes.is_empty() { "nothing".into() } else { changes.join(", ") };
        if (self.generation, &self.run) != (now.generation, &now.run) {
            vec![format!(
                "it is at generation {}, and the plan was made for generation {}",
                now.generation, self.generation
            )]
        } else if self.serial != now.serial {
            vec!["a server there has been stopped, started or restarted".into()]
        } else if !are_files_same {
            Vec::new()
        } else if !facts.is_empty() {
            facts
        } else if !servers.is_empty() {
            servers.iter().map(|name| format!("{name} would get another shipped file, command or estimate")).collect()
        } else if (&self.changes, &self.steps) != (&now.changes, &now.steps) {
            let [was, is] = [&self.changes, &now.changes].map(|changes| listed(changes));
            vec![format!("what runs there has changed, so it needs other steps: {is}, where the plan has {was}")]
        } else {
            Vec::new()
        }
    }
}

/// The names that only one has, or whose hashes differ.
fn differing<'a>(then: &'a Hashes, now: &'a Hashes) -> impl Iterator<Item = &'a String> {
    let names = BTreeSet::from_iter(then.keys().chain(now.keys()));
    names.into_iter().filter(|name| then.get(*name) != now.get(*name))
}

fn hash(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}
