//! A llama-server command line on skeleton models, estimated in this process or by the binary.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use llama_fleet::check::solve::WhatIf;
use llama_fleet::config::Fleet;
use llama_fleet::config::facts::Facts;
use llama_fleet::config::survey::Survey;
use llama_fleet::estimate;
use llama_fleet::estimate::cards::Card;
use llama_fleet::estimate::{Estimate, Ledger, Workload, cards};
use llama_fleet::host::probe;
use llama_fleet::llama::gguf::Digest;
use llama_fleet::llama::{Backend, Build, Key, Settings, argv};

use crate::support::run::{Ran, fleet, run};
use crate::support::{builds, skeletons};

pub fn digest(name: &str) -> Arc<Digest> {
    type Slot = Arc<OnceLock<Arc<Digest>>>;
    static READ: LazyLock<Mutex<HashMap<String, Slot>>> = LazyLock::new(Mutex::default);
    let slot = READ.lock().unwrap().entry(name.into()).or_default().clone();
    slot.get_or_init(|| probe::read_gguf(&skeletons::skeleton(name)).unwrap().into()).clone()
}

/// In its arguments, `@name` stands for a skeleton.
pub struct Server {
    pub model: Digest,
    pub words: Vec<String>,
    pub settings: Settings,
    pub build: Build,
    pub backend: Backend,
    pub cards: Vec<Card>,
}

impl Server {
    /// On one RTX 3090 and the newest build.
    pub fn new(model: &str, args: &str) -> Self {
        Self::of(&digest(model), args)
    }

    pub fn of(model: &Digest, args: &str) -> Self {
        let words = Vec::from_iter(args.split_whitespace().map(String::from));
        Self {
            model: model.clone(),
            settings: argv::settings(&argv::parse(&words, None)),
            words,
            build: builds::build("2026-12"),
            backend: Backend::Cuda,
            cards: vec![cards::find("3090").unwrap()],
        }
    }

    pub fn on(self, count: usize, card: &str) -> Self {
        Self { cards: vec![cards::find(card).unwrap(); count], ..self }
    }

    pub fn built(self, build: &str) -> Self {
        Self { build: builds::build(build), ..self }
    }

    pub fn with_workload<T>(&self, act: impl FnOnce(&Workload) -> T) -> T {
        let [draft, projector, lora] = [Key::DraftModel, Key::Mmproj, Key::Lora]
            .map(|key| self.settings.texts(key).next().map(|name| digest(name.trim_start_matches('@'))));
        act(&Workload {
            build: Some(&self.build),
            backend: self.backend,
            draft: draft.as_deref(),
            projector: projector.as_deref(),
            loras: &Vec::from_iter(lora.as_deref()),
            ..Workload::new(&self.settings, &self.model, &Vec::from_iter(&self.cards))
        })
    }

    /// As `fit` takes a bare command line, on this hardware.
    pub fn with_what_if<T>(&self, hardware: &Ledger, act: impl FnOnce(&WhatIf) -> T) -> T {
        let fleet = Fleet::of_command_line(&[&self.words[..], &["-m".into(), "model".into()]].concat(), self.backend);
        let others = self.settings.files().map(|(.., name)| (name.into(), digest(name.trim_start_matches('@'))));
        let models = others.chain([("model".into(), self.model.clone().into())]).collect();
        let facts = Facts::of_command_line(&fleet.profiles[0], hardware, Some(self.build.clone()), models);
        let survey = Survey::new(&fleet, &facts);
        act(&WhatIf::of(&survey, &survey.servers[0]).unwrap())
    }

    pub fn try_estimate(&self) -> Result<Estimate, estimate::EstimateError> {
        self.with_workload(estimate::estimate)
    }

    pub fn estimate(&self) -> Estimate {
        self.try_estimate().unwrap()
    }
}

/// Runs the binary. The arguments are split as a shell would, and `@name` stands for a skeleton.
pub fn command(args: &str) -> Ran {
    let path = |word: String| word.strip_prefix('@').map_or_else(|| Path::new(&word).into(), skeletons::skeleton);
    run(fleet().args(shlex::split(args).unwrap().into_iter().map(path)))
}
