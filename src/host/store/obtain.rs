//! Gets a build into the store, from whatever its recipe names.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::builder::{self, Job};
use super::{About, Store, checkout, compile, image};
use crate::base::machine::LIBRARY_PATH;
use crate::config::CardOrder;
use crate::config::Recipe;
use crate::config::facts::{BuildContent, BuildPin, Hold, Image, RuntimeFacts, patch_hash};
use crate::deploy::{BuildQuery, build_entry};
use crate::host::engine;
use crate::host::hub::{Account, FileService, Hub, Watcher};
use crate::host::probe::gpus::Driver;
use crate::host::probe::runtime::{Program, expand_variables};
use crate::llama::assets::Platform;

pub struct Supplier<'a> {
    pub(super) query: &'a BuildQuery,
    pub(super) store: Store,
    pub(super) env: BTreeMap<String, String>,
    pub(super) watch: Watcher<'a>,
}

impl<'a> Supplier<'a> {
    pub fn new(query: &'a BuildQuery, home: &str, watch: Watcher<'a>) -> Supplier<'a> {
        Supplier { query, store: Store::at(&query.store, home), env: expand_variables(&query.env, home), watch }
    }

    /// A compiler may have `spare_ram`.
    pub fn obtain(&self, spare_ram: u64) -> Result<RuntimeFacts> {
        let (recipe, backend) = (self.query.recipe.clone(), self.query.backend);
        let mut pin = BuildPin { recipe, backend, content: self.content()?, program: String::new() };
        let about = self.store.build(&pin.content).map_or_else(|| self.make(&pin, spare_ram), Ok)?;
        let program = self.program(&pin.content, &about.program);
        let mut facts = program.facts()?;
        if pin.image().is_none() {
            super::archive::check_backend_loads(&program, backend)?;
        }
        program.add_features(&mut facts, &self.query.architectures);
        pin.program = about.program;
        // Its pin tells it from other builds, and a second build of one commit may differ by a few bytes.
        Ok(RuntimeFacts { pin: Some(pin), bytes: 0, ..facts })
    }

    /// The pinned build, if the host has it.
    pub fn present(&self) -> Option<Program> {
        let Hold::Exactly(content) = &self.query.hold else { return None };
        Some(self.program(content, &self.store.build(content)?.program))
    }

    pub(super) fn program(&self, content: &BuildContent, path: &str) -> Program {
        let mut env = self.env.clone();
        if let BuildContent::Image(image) = content {
            return Program { path: path.into(), env, image: Some((image.clone(), self.query.backend)) };
        }
        let path = self.store.path(&build_entry(content)).join(path);
        super::bundle::put_first(&mut env, LIBRARY_PATH, &path.parent().unwrap_or(&path).to_string_lossy());
        Program::at(&path, env)
    }

    pub(super) fn hub(&self) -> Hub<'a> {
        let (endpoint, token) = self.query.github.clone();
        Hub::new(Account { endpoint, token, service: FileService::GitHub }, self.watch)
    }

    fn content(&self) -> Result<BuildContent> {
        let BuildQuery { recipe, backend, hold, patches, .. } = self.query;
        let version = match hold {
            Hold::Exactly(content) => return Ok(content.clone()),
            Hold::Version(version) => Some(version),
            Hold::Nothing => None,
        };
        Ok(match recipe {
            Recipe::Url(url) => BuildContent::Archives { tag: None, files: vec![self.hub().pin_url(url)?] },
            Recipe::Release(name) => {
                let (driver, processor) = (Driver::load(CardOrder::default()), std::env::consts::ARCH);
                let (cuda, oldest_card) = (driver.cuda_version(), driver.capabilities().into_iter().min());
                let platform = Platform { processor, backend: *backend, cuda, oldest_card };
                let (tag, files) = self.hub().pin_release(version.unwrap_or(name), &platform)?;
                BuildContent::Archives { tag: Some(tag), files }
            }
            Recipe::Source(source) => BuildContent::Commit {
                commit: version.cloned().map_or_else(|| checkout::commit_of(source, &self.env), Ok)?,
                patches: patches.iter().map(|text| patch_hash(text)).collect(),
                options: compile::options(
                    source,
                    *backend,
                    &Driver::load(CardOrder::default()).architectures(*backend),
                )?,
            },
            Recipe::Image { name, engine } => {
                let engine = engine::choose(*engine, name)?;
                let reference = version.cloned().map_or_else(|| image::reference_of(engine, name, self.watch), Ok)?;
                BuildContent::Image(Image { engine, reference })
            }
        })
    }

    fn make(&self, pin: &BuildPin, spare_ram: u64) -> Result<About> {
        let (entry, label) = (build_entry(&pin.content), pin.in_short());
        let labelled = |about: About| About { label: label.clone(), ..about };
        match (&pin.content, &pin.recipe) {
            (BuildContent::Archives { files, .. }, _) => {
                self.store.fill(&entry, |part, tree| self.unpack(files, part, tree).map(labelled))
            }
            (BuildContent::Image(image), Recipe::Image { name, .. }) => {
                self.store.fill(&entry, |_, _| self.take_image(name, image).map(labelled))
            }
            (BuildContent::Commit { .. }, Recipe::Source(_)) => {
                let (store, patches, env) = (self.store.clone(), self.query.patches.clone(), self.env.clone());
                builder::see_through(&Job { store, pin: pin.clone(), patches, env, spare_ram }, self.watch)?;
                self.store.build(&pin.content).context("its build was deleted meanwhile; try again")
            }
            _ => bail!("its pin is not of its recipe; run `fleet lock --update`"),
        }
    }
}
