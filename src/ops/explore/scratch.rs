//! Any model on any cards, as a fleet of one profile, so that the YAML that comes of it is what was judged.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;

use crate::base::{expand_home, own_home, parse_size};
use crate::config::{DeclaredGpu, Facts, Fleet, FleetFiles, Instance, Source};
use crate::estimate::{Capacity, Ledger, cards};
use crate::llama::{Backend, Digest, Key, is_remote};
use crate::ops::models::{read_header, with_hub};
use crate::ops::{EventSink, Loaded};

const MOST_CARDS: usize = 16;
const MOST_HEADERS: usize = 64;

pub struct Scratch {
    /// One of the fleet's, a file on this machine, or one on the Hub.
    pub model: String,
    pub cards: Vec<String>,
    pub ram: Option<String>,
}

/// Reads each header once.
#[derive(Default)]
pub struct ScratchFleets(Mutex<BTreeMap<String, Arc<Digest>>>);

impl Scratch {
    const PROFILE: &str = "new";
    const CONTEXT: u64 = 8192;
}

impl ScratchFleets {
    pub fn load(&self, scratch: &Scratch, own: &Loaded, events: &dyn EventSink) -> Result<Loaded> {
        ensure!(scratch.cards.len() <= MOST_CARDS, "at most {MOST_CARDS} cards can be judged at once");
        let capacity = |name: &String| {
            let card = cards::find_or_size(name)?;
            anyhow::Ok(Capacity { card, other_use: 0, headroom: DeclaredGpu::DEFAULT_HEADROOM })
        };
        let gpus: Vec<Capacity> = scratch.cards.iter().map(capacity).try_collect()?;
        let ram = scratch.ram.as_deref().map(parse_size).transpose().map_err(|error| anyhow!("the RAM: {error}"))?;
        let backend = gpus.first().map_or(Backend::Cpu, |gpu| gpu.card.usual_backend()).name();
        let digest = self.header(&scratch.model, own, events)?;

        let fleet = format!("hosts: {{host: {{}}}}\nruntimes: {{newest: {{bin: llama-server, backend: {backend}}}}}");
        let context = digest.trained_context().map_or(Scratch::CONTEXT, |trained| trained.min(Scratch::CONTEXT));
        let profile = format!("model: {}\nport: 8080\nctx_per_slot: {context}", serde_json::to_string(&scratch.model)?);
        let files = FleetFiles {
            folder: own.fleet.folder.clone(),
            fleet: Source::new("fleet.yaml", fleet),
            profiles: vec![(Scratch::PROFILE.into(), Source::new("new.yaml", profile))],
            overrides: Vec::new(),
            unreadable: Vec::new(),
            strays: Vec::new(),
        };
        let fleet = Fleet::read(&files, |_, _| false);
        if let Some(problem) = fleet.problems.first() {
            bail!("{}; {}", problem.message, problem.help);
        }
        let name = fleet.profiles[0].resolve(None, &[]).effective.text(Key::Model).unwrap_or_default().to_owned();
        let facts = Facts::of_command_line(&fleet.profiles[0], &Ledger::new(gpus, ram), None, [(name, digest)].into());
        Ok(Loaded { fleet, facts })
    }

    fn header(&self, model: &str, own: &Loaded, events: &dyn EventSink) -> Result<Arc<Digest>> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(digest) = known().get(model) {
            return Ok(digest.clone());
        }
        let mut instances = own.fleet.profiles.iter().map(|profile| Instance::new(profile, &own.facts));
        let locked = instances.find_map(|it| it.model().ok().filter(|_| it.settings().text(Key::Model) == Some(model)));
        let digest = Arc::new(match locked {
            Some(digest) => digest.clone(),
            None if is_remote(model) => with_hub(events, |hub| read_header(hub, model, events))?,
            None => crate::ops::models::read_local(&expand_home(model, &own_home()))?,
        });
        let mut known = known();
        if known.len() >= MOST_HEADERS {
            known.clear();
        }
        known.insert(model.into(), digest.clone());
        Ok(digest)
    }
}
