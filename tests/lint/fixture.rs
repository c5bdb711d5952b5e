//! The example fleet of the rules page, with a lock that holds the models that a test names.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use llama_fleet::check::lint::format::page::EXAMPLE_FLEET;
use llama_fleet::config::facts::{Access, HostFacts, Lock, RuntimeFacts};
use llama_fleet::config::{Fleet, Source, folder, yaml};
use llama_fleet::host::probe;
use llama_fleet::llama::gguf::{Digest, Metadata};

use crate::support::workspace::Workspace;
use crate::support::{builds, repository, skeletons};

pub struct Example(Workspace);

#[derive(Debug, serde::Deserialize)]
pub struct Finding {
    pub rule: String,
    pub severity: String,
    pub message: String,
    pub help: String,
    pub file: String,
    pub line: usize,
}

impl Example {
    /// The profile `chat`. A line `# NAME.yaml` starts another, and `# fleet.yaml` more lines for the fleet.
    pub fn new(files: &str) -> Example {
        Example::in_fleet(EXAMPLE_FLEET, files)
    }

    pub fn in_fleet(fleet_yaml: &str, files: &str) -> Example {
        let mut texts = BTreeMap::from([("fleet", String::new())]);
        let mut name = "chat";
        for line in files.lines() {
            match line.strip_prefix("# ").and_then(|rest| rest.strip_suffix(".yaml")) {
                Some(next) => name = next,
                None => *texts.entry(name).or_default() += &format!("{line}\n"),
            }
        }
        let example = Example(Workspace::new(&joined(fleet_yaml, &texts.remove("fleet").unwrap())));
        example.write("fleet/builds/turbo.txt", builds::help_text("2026-12").replace("q5_1", "q5_1, tq3_k256"));
        for (name, text) in texts {
            example.profile(name, &text);
        }
        example.lock_models_in(&format!("{fleet_yaml} {files}"));
        example
    }

    pub fn lock_models_in(&self, text: &str) {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
        let entry = |file: &str| Some((format!("models/{file}"), digest(file.strip_suffix(".gguf")?)?));
        let runtimes = [("/opt/older/llama-server".into(), older_build())].into();
        let facts = HostFacts { models: words.filter_map(entry).collect(), runtimes, ..HostFacts::default() };
        let fleet = Fleet::read(&folder::read_hosts(&self.path("fleet")).unwrap(), |_, _| false);
        let mut lock = Lock::default();
        for host in &fleet.hosts {
            lock.record(&host.name, Access::of(&fleet, host), facts.clone());
        }
        lock.write(&fleet.folder).unwrap();
    }

    pub fn findings(&self) -> Vec<Finding> {
        serde_json::from_value(self.fleet("lint --format json").json()["findings"].take()).unwrap()
    }

    /// Each finding as `SEVERITY RULE`.
    pub fn verdicts(&self) -> Vec<String> {
        self.findings().iter().map(|finding| format!("{} {}", finding.severity, finding.rule)).collect()
    }

    /// Each finding as `RULE FILE:LINE`, without the file's folder.
    pub fn places(&self) -> Vec<String> {
        let place =
            |found: &Finding| format!("{} {}:{}", found.rule, found.file.rsplit('/').next().unwrap(), found.line);
        self.findings().iter().map(place).collect()
    }

    /// A profile's command line, with a space before and after each word.
    pub fn command(&self, name: &str) -> String {
        let argv = self.fleet(&format!("command {name} --format json")).exits(0).json()["argv"].take();
        format!(" {} ", serde_json::from_value::<Vec<String>>(argv).unwrap().join(" "))
    }
}

impl Deref for Example {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.0
    }
}

/// As the rules page describes it.
fn older_build() -> RuntimeFacts {
    let mut build = builds::build("b9222");
    build.features.architectures.insert("kimi-k3".into(), false);
    build.features.cuda_architectures = vec![75, 86];
    RuntimeFacts { build: build.into(), ..RuntimeFacts::default() }
}

/// Lines about `hosts` add to the hosts that the fleet has.
fn joined(fleet_yaml: &str, more: &str) -> String {
    if !more.starts_with("hosts:") {
        return format!("{fleet_yaml}{more}");
    }
    let [mut fleet, more] =
        [fleet_yaml, more].map(|text| yaml::parse(&Source::new("fleet.yaml", text)).unwrap().to_json());
    for (host, keys) in more["hosts"].as_object().unwrap() {
        keys.as_object().unwrap().iter().for_each(|(key, value)| fleet["hosts"][host][key] = value.clone());
    }
    format!("{fleet:#}")
}

/// A skeleton's digest, or that of one with a flaw that no spec has.
fn digest(name: &str) -> Option<Arc<Digest>> {
    let altered = |base: &str, alter: fn(&mut Digest)| {
        let mut digest = Digest::clone(&*read_once(base)?);
        alter(&mut digest);
        Some(Arc::new(digest))
    };
    match name {
        "no-mask-token" => {
            altered("dflash-qwen35-9b-q8_0", |draft| draft.vocabulary.as_mut().unwrap().mask_token = None)
        }
        "no-confidence" => altered("dspark-qwen35-9b-q8_0", |draft| set(draft, &["has_confidence_head"], 0)),
        "odd-heads" => altered(LLAMA, |model| set(model, &["attention.key_length", "attention.value_length"], 48)),
        "grok" => altered(LLAMA, |model| model.architecture = "grok".into()),
        "unknown-architecture" => altered(LLAMA, |model| model.architecture = "llama9".into()),
        "reranker" => altered("bge-m3-f16", |model| {
            let mut head = model.tensor("token_types.weight").unwrap().clone();
            head.name = "cls.output.weight".into();
            model.tensors.push(head);
        }),
        "llama-copy" => read_once(LLAMA),
        "gemma4-projector" => altered("mmproj-gemma3-12b-f16", |projector| {
            projector.metadata.insert("projector_type".into(), Metadata::Text("gemma4v".into()));
        }),
        _ => read_once(name),
    }
}

const LLAMA: &str = "llama31-8b-q4_k_m";

fn set(digest: &mut Digest, keys: &[&str], number: i64) {
    digest.metadata.extend(keys.iter().map(|key| (key.to_string(), Metadata::Integer(number))));
}

fn read_once(name: &str) -> Option<Arc<Digest>> {
    static READ: Mutex<BTreeMap<String, Arc<Digest>>> = Mutex::new(BTreeMap::new());
    let read = || Arc::new(probe::read_gguf(&skeletons::skeleton(name)).unwrap());
    let is_spec = repository().join(format!("tests/data/specs/{name}.json")).exists();
    is_spec.then(|| READ.lock().unwrap().entry(name.into()).or_insert_with(read).clone())
}
