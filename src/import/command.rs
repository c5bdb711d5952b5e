//! A command, with all that surrounded it when it started.

use std::rc::Rc;

use super::{InputPlace, Word, path};
use crate::config::{Engine, Entry, Manager};
use crate::llama::{Backend, Key, argv};

pub const MAX_VARIABLES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct StartCommand {
    /// The program, and then its arguments. The program is empty where the original does not name one.
    pub words: Vec<Word>,
    pub env: Vec<EnvVar>,
    /// What an env file or a preset says in place of flags.
    pub named: Vec<Named>,
    /// Keys of our own that the surroundings amount to, such as a unit's `User`.
    pub keys: Vec<OwnKey>,
    pub folder: Folder,
    pub place: InputPlace,
    /// Text on its standard input.
    pub input: Option<Word>,
    /// What tells it from the other servers of its file: a section, a service, a script's argument.
    pub variant: Option<String>,
    /// The line that gives it that name.
    pub title: Option<InputPlace>,
    pub unit: Option<OriginalUnit>,
    pub container: Option<Container>,
    pub backend: Option<Backend>,
    pub behind: Option<BehindProxy>,
    /// The slots that it said it has, and the context of each.
    pub answered: Option<(u64, u64)>,
    /// It is only settings: the script that turned them into a command was not seen.
    pub is_loose: bool,
    /// It is from a unit that fleet wrote.
    pub is_ours: bool,
    /// What the original says that it is for.
    pub about: Vec<String>,
}

/// The place of a server that llama-swap or llama-server's router started.
#[derive(Clone, Debug)]
pub struct BehindProxy {
    /// As if it were a server: only its address, keys and certificate count.
    pub proxy: Rc<StartCommand>,
    /// What clients ask for it by.
    pub names: Vec<Word>,
    /// False if it was never unloaded.
    pub is_on_demand: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EnvVar {
    pub name: String,
    pub value: Word,
    /// It was given to this very command, and not to everything that a script or a unit runs.
    pub is_explicit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    /// As it was written.
    pub name: String,
    pub key: Key,
    /// False for a name such as `NO_MMAP`.
    pub is_positive: bool,
    pub value: Word,
}

#[derive(Clone, Debug)]
pub struct OwnKey {
    /// The maps that it lies in.
    pub path: &'static [&'static str],
    pub entry: Entry,
    pub place: InputPlace,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folder {
    pub path: String,
    /// A script runs wherever its user stands, which is taken to be beside it.
    pub is_assumed: bool,
}

#[derive(Clone, Debug)]
pub struct OriginalUnit {
    pub name: String,
    pub manager: Option<Manager>,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub image: Word,
    pub engine: Option<Engine>,
    /// Its name, if it stays when it is stopped.
    pub name: Option<Word>,
    /// What the devices that it was given are for.
    pub backend: Option<Backend>,
    /// Each path inside, with the host's.
    pub mounts: Vec<(String, Word)>,
    pub ports: Vec<Published>,
    pub has_host_network: bool,
    /// The host's cards that it sees, unless that is all of them.
    pub gpus: Option<Word>,
}

#[derive(Clone, Debug)]
pub struct Published {
    pub bind: Word,
    pub outer: Word,
    pub inner: Word,
}

impl EnvVar {
    pub fn explicit(name: &str, value: Word) -> EnvVar {
        EnvVar { name: name.into(), value, is_explicit: true }
    }
}

impl Folder {
    pub fn known(path: impl Into<String>) -> Folder {
        Folder { path: path.into(), is_assumed: false }
    }
}

impl Named {
    pub fn new(key: Key, value: Word) -> Named {
        Named { name: key.name().into(), key, is_positive: true, value }
    }
}

impl StartCommand {
    pub fn set(&mut self, variable: EnvVar) {
        // One more than the limit is enough for it to be refused.
        if self.env.len() <= MAX_VARIABLES {
            self.env.retain(|earlier| earlier.name != variable.name);
            self.env.push(variable);
        }
    }

    pub fn variable(&self, name: &str) -> Option<&Word> {
        self.env.iter().find(|variable| variable.name == name).map(|variable| &variable.value)
    }

    /// Whether any of its variables is a setting of llama-server's.
    pub fn has_server_variables(&self) -> bool {
        self.env.iter().any(|variable| variable.name.starts_with("LLAMA_ARG_"))
    }

    pub fn names_model(&self) -> bool {
        let is_model = |key| [Key::Model, Key::HfRepo, Key::ModelUrl].contains(&key);
        self.words.iter().any(|word| argv::lookup(word).is_some_and(|(key, _)| is_model(key)))
            || self.named.iter().any(|named| is_model(named.key))
            || ["MODEL", "HF_REPO", "MODEL_URL"]
                .iter()
                .any(|name| self.variable(&format!("LLAMA_ARG_{name}")).is_some())
    }

    /// The same surroundings, for the server that a file has under this name.
    pub fn titled(&self, name: &Word) -> StartCommand {
        StartCommand { variant: Some(name.to_string()), title: Some(name.place()), place: name.place(), ..self.clone() }
    }

    pub fn add_key(&mut self, path: &'static [&'static str], entry: Entry, place: &InputPlace) {
        self.keys.push(OwnKey { path, entry, place: place.clone() });
    }

    /// The same surroundings, for another command.
    pub fn running(&self, words: &[Word]) -> StartCommand {
        StartCommand { words: words.into(), ..self.clone() }
    }

    /// Where the host has a file that the command sees at this path, as far as that can be told.
    pub fn host_path(&self, path: &str) -> String {
        let mounted = self.container.as_ref().and_then(|container| container.host_path(path));
        mounted.map_or_else(|| path.into(), |path| path.to_string())
    }

    pub fn is_same_as(&self, other: &StartCommand) -> bool {
        let cards = |server: &StartCommand| server.variable("CUDA_VISIBLE_DEVICES").cloned();
        (&self.words, &self.named, cards(self), &self.title) == (&other.words, &other.named, cards(other), &other.title)
    }

    /// What it costs to copy.
    pub fn weight(&self) -> usize {
        let values = self.env.iter().map(|variable| &variable.value).chain(self.named.iter().map(|named| &named.value));
        let mounts = self.container.iter().map(|container| container.mounts.len() + container.ports.len());
        let words: usize = self.words.iter().chain(values).map(|word| word.weight() + size_of::<Word>()).sum();
        words + (self.keys.len() + mounts.sum::<usize>()) * size_of::<OwnKey>()
    }
}

impl Container {
    /// `None` for a path that no folder of the host is mounted over.
    pub fn host_path(&self, inner: &str) -> Option<Word> {
        let mounts = self.mounts.iter().filter_map(|(target, source)| Some((path::inside(inner, target)?, source)));
        let (rest, source) = mounts.min_by_key(|(rest, _)| rest.len())?;
        Some(source.with_text(format!("{}{rest}", source.trim_end_matches('/'))))
    }
}
