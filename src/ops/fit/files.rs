//! The headers of the files that a bare command line names, here or on the Hub.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::config::{Edit, Profile};
use crate::host::hub::{Found, Hub};
use crate::llama::{Build, Companion, Digest, FileRole, Key, Remote, Settings, Value, is_remote, remote};
use crate::ops::EventSink;
use crate::ops::models::{read_found, read_header, read_local, with_hub};

/// Reads each file once, however many of a grid's combinations name it.
pub struct Headers<'a> {
    build: Option<&'a Build>,
    events: &'a dyn EventSink,
    pub models: BTreeMap<String, Arc<Digest>>,
    /// What was sought beside a model, and the name of what was found.
    companions: Vec<(Sought, Option<String>)>,
}

/// A key that llama-server would fill by itself, with a file of one of these kinds that is published beside a model.
#[derive(PartialEq)]
struct Sought {
    key: Key,
    beside: String,
    kinds: Vec<Companion>,
}

impl<'a> Headers<'a> {
    pub fn new(
        build: Option<&'a Build>,
        models: BTreeMap<String, Arc<Digest>>,
        events: &'a dyn EventSink,
    ) -> Headers<'a> {
        Headers { build, events, models, companions: Vec::new() }
    }

    /// Returns the profile with a key for each file, in the place of flags such as `-hf` that leave the choice open.
    pub fn read_for(&mut self, profile: &Profile) -> Result<Profile> {
        let asked = profile.resolve(self.build, &[]).effective;
        let mut files = asked.clone();
        remote::fold(&mut files);
        if let Some(name) = files.text(Key::Mmproj).map(Remote::of_projector) {
            files.set(Key::Mmproj, Value::Text(name));
        }
        let model = files.text(Key::Model).map(str::to_owned);
        let model = model.context("the command line names no model; add `-m MODEL.gguf` or `-hf OWNER/REPO`")?;
        if files.files().any(|(.., name)| is_remote(name)) {
            with_hub(self.events, |hub| {
                let events = self.events;
                self.read(&model, |name| read_header(hub, name, events))?;
                for sought in companions_sought(&model, &asked, &files) {
                    let key = sought.key;
                    if !profile.unsets(key)
                        && let Some(name) = self.companion(hub, sought)?
                    {
                        files.set(key, Value::Text(name));
                    }
                }
                self.read_all(&files, |name| read_header(hub, name, events))
            })?;
        } else {
            self.read_all(&files, read_local)?;
        }
        let named = |key| Some(Edit::set(key, files.get(key)?.clone()));
        let edits = Vec::from_iter([Key::Model, Key::DraftModel, Key::Mmproj].into_iter().filter_map(named));
        Ok(profile.edited(&edits, self.build))
    }

    fn read_all(&mut self, files: &Settings, read: impl Fn(&str) -> Result<Digest>) -> Result<()> {
        let mut weights = files.files().filter(|(_, role, _)| *role == FileRole::Gguf);
        weights.try_for_each(|(.., name)| self.read(name, &read))
    }

    fn read(&mut self, name: &str, read: impl Fn(&str) -> Result<Digest>) -> Result<()> {
        if !self.models.contains_key(name) {
            self.models.insert(name.into(), read(name)?.into());
        }
        Ok(())
    }

    fn companion(&mut self, hub: &Hub, sought: Sought) -> Result<Option<String>> {
        if let Some((_, name)) = self.companions.iter().find(|(earlier, _)| *earlier == sought) {
            return Ok(name.clone());
        }
        let mut name = None;
        if let Some(shards) = hub.find_companion(&sought.beside, &sought.kinds)? {
            let label = name.insert(shards.first().map_or("", Found::label).to_owned());
            self.models.insert(label.clone(), read_found(hub, shards, self.events)?.into());
        }
        self.companions.push((sought, name.clone()));
        Ok(name)
    }
}

fn companions_sought(model: &str, asked: &Settings, files: &Settings) -> Vec<Sought> {
    let mut sought = Vec::new();
    // Unless `-md` names a file in it, a repository for `-hfd` gives its small draft, and not its whole model.
    if let Some(repository) = files.text(Key::DraftModel).filter(|_| !asked.has(Key::DraftModel)) {
        let kinds = if asked.has(Key::SpecType) { drafts_asked_for(asked) } else { Companion::ALL[1..].to_vec() };
        sought.push(Sought { key: Key::DraftModel, beside: repository.into(), kinds });
    }
    // `-hf` also loads what is published beside the model.
    if asked.has(Key::HfRepo) && !files.has(Key::Mmproj) && asked.switch(Key::MmprojAuto) != Some(false) {
        sought.push(Sought { key: Key::Mmproj, beside: model.into(), kinds: vec![Companion::Mmproj] });
    }
    if asked.has(Key::HfRepo) && !files.has(Key::DraftModel) {
        sought.push(Sought { key: Key::DraftModel, beside: model.into(), kinds: drafts_asked_for(asked) });
    }
    sought
}

fn drafts_asked_for(settings: &Settings) -> Vec<Companion> {
    settings.spec_types().filter_map(Companion::for_drafting).collect()
}
