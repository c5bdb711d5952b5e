//! What a command means, as the values of a profile.

mod address;
mod arguments;
mod cards;
mod environment;
mod host_side;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use self::address::{Address, Exposure};
use super::command::{Named, StartCommand};
use super::{Assumed, Dropped, ImportNote, InputPlace, KnownSecrets, NoteKind, Review, Unknown, Usage, Word, unknown};
use crate::config::Yaml;
use crate::llama::{Backend, Key, Kind, Role, Settings, Value, remote, successors};

/// A value, or else why it is not known, with the lines that went into it.
#[derive(Clone, Debug)]
pub struct Stated<T> {
    pub value: Result<T, String>,
    /// The last is the most particular.
    pub places: Vec<InputPlace>,
}

#[derive(Clone, Debug, Default)]
pub struct ImportedServer {
    pub origin: StartCommand,
    /// The binary's path, or its bare name if it was found on `PATH`.
    pub program: Option<String>,
    /// In the place of `program`, or why it is not known.
    pub image: Option<Result<String, String>>,
    /// Where anything gives it away.
    pub backend: Option<Backend>,
    pub settings: BTreeMap<Key, Stated<Value>>,
    /// That of the proxy that it was reached through. It then has none among its settings.
    pub shared_address: Option<Address>,
    pub gpus: Option<Stated<Vec<usize>>>,
    /// The UUIDs that chose its cards. Until `number_cards`, `gpus` has positions among them.
    pub(super) card_ids: Vec<String>,
    pub env: BTreeMap<String, Stated<Yaml>>,
    /// Each flag with its values.
    pub extra_args: Vec<Stated<Vec<String>>>,
    /// Nothing on the host reached it, so any free port will do.
    pub has_any_port: bool,
    /// Where each is that could not be known, and why.
    pub(super) unread_arguments: Vec<(InputPlace, String)>,
    pub notes: Vec<ImportNote>,
    /// The values that were given to it as secrets.
    pub(super) secrets: Vec<String>,
}

impl<T> Stated<T> {
    fn new<'a>(value: Result<T, String>, words: impl IntoIterator<Item = &'a Word>) -> Stated<T> {
        Stated { value, places: words.into_iter().flat_map(Word::places).cloned().collect() }
    }

    pub fn place(&self) -> InputPlace {
        self.places.last().cloned().unwrap_or_default()
    }
}

/// The text, or why it is not known.
fn known(text: &str) -> Result<&str, String> {
    unknown::cause(text).map_or(Ok(text), Err)
}

impl ImportedServer {
    /// llama-server's own order: variables, then flags from left to right.
    pub fn read(origin: StartCommand, usage: &mut Usage) -> ImportedServer {
        let mut server =
            ImportedServer { backend: origin.backend, origin: origin.clone(), ..ImportedServer::default() };
        server.read_variables(&origin.env, usage);
        for Named { name, key, is_positive, value } in &origin.named {
            server.set(*key, *is_positive, &value.with_text(name), value);
        }
        server.read_arguments(origin.words.get(1..).unwrap_or_default());
        server.keep_temperature(&origin.env, usage);
        server.fold_managed_flags();
        server.choose_cards(&origin);
        server.see_from_host(&origin);
        origin.behind.iter().for_each(|behind| server.go_behind(behind, usage));
        server
    }

    pub fn value(&self, key: Key) -> Option<&Value> {
        self.settings.get(&key)?.value.as_ref().ok()
    }

    pub fn note(&mut self, kind: NoteKind, place: &InputPlace, message: impl AsRef<str>) {
        self.notes.push(ImportNote::new(kind, place, message));
    }

    /// `name` is the flag or the variable that says so.
    fn set(&mut self, key: Key, is_positive: bool, name: &Word, text: &Word) {
        if [Key::ApiKey, Key::HfToken].contains(&key) {
            return self.set_secret(key, name, text);
        } else if (key == Key::Parallel && text.as_str() == "-1")
            || ([Key::Parallel, Key::NGpuLayers].contains(&key) && text.as_str() == "auto")
        {
            return drop(self.settings.remove(&key));
        }
        let (kind, text) = (key.setting().kind, &self.with_new_names(key, text));
        let parse = |text: &str| match text.split_once('<').filter(|_| key.names_file() || key == Key::Bind) {
            Some((_, rest)) => Err(format!("it has the placeholder `<{}>`", rest.split('>').next().unwrap_or(rest))),
            // llama-server stops reading a whole number at its point.
            None if let (Kind::Int(..), Some(whole)) = (kind, text.strip_suffix(".0")) => kind.parse(whole),
            None => kind.parse(text).map_err(|cause| format!("`{name}` {cause}")),
        };
        let value = match known(&unknown::with_home(text)).and_then(parse) {
            Ok(Value::Bool(on)) => Ok(Value::Bool(on == is_positive)),
            Ok(Value::Text(word)) if !is_positive => Ok(Value::text(if word == "on" { "off" } else { "on" })),
            other => other,
        };
        let mut stated = Stated::new(value, [name, text]);
        if let Some(earlier) = self.settings.remove(&key) {
            match (&earlier.value, &mut stated.value) {
                (Ok(first), Ok(more)) if key.adds_up() => *more = Value::List([first.items(), more.items()].concat()),
                (Err(cause), later) if key.adds_up() => *later = Err(cause.clone()),
                (first, later) if first != later && !self.is_preset(key, &earlier) => {
                    let message = format!("`{}`: overruled by a later `{}`", key.name(), name.as_str());
                    self.note(Dropped, &earlier.place(), message);
                }
                _ => {}
            }
            stated.places.splice(..0, earlier.places);
        }
        self.settings.insert(key, stated);
    }

    fn with_new_names(&mut self, key: Key, text: &Word) -> Word {
        let renamed = text.split(',').map(|word| successors::of_word(word).unwrap_or(word)).join(",");
        if key != Key::SpecType || renamed == text.as_str() {
            return text.clone();
        }
        self.note(Assumed, &text.place(), format!("`{renamed}`: what llama.cpp now calls `{text}`"));
        text.with_text(renamed)
    }

    /// Whether a value is only what an image would supply by default.
    fn is_preset(&self, key: Key, earlier: &Stated<Value>) -> bool {
        let is_it =
            |named: &Named| named.key == key && named.name == key.name() && named.value.place() == earlier.place();
        self.origin.named.iter().any(is_it)
    }

    fn set_secret(&mut self, key: Key, name: &Word, text: &Word) {
        self.secrets.push(text.to_string());
        if key == Key::HfToken && text.is_empty() {
            return;
        } else if key == Key::HfToken {
            let message = format!("`{name}`: a secret; set HF_TOKEN where fleet runs, if the model needs it");
            return self.note(Dropped, &text.place(), message);
        }
        // With nothing in its place, the server would be open to anyone.
        let file = match Unknown::whole(text) {
            Some(Unknown::Contents(file)) if unknown::is_known(&file) => Ok(Value::Text(file)),
            _ if text.is_empty() => {
                Err(format!("`{name}` may have been given a key; name a file that holds it, or remove this line"))
            }
            _ => Err(format!("the key in `{name}` was left out; put it in a file on the host, and name that")),
        };
        if self.value(Key::ApiKeyFile).is_some() {
            let message = format!("`{name}`: a secret; add it to the file that `api_key_file` names");
            self.note(Dropped, &text.place(), message);
        } else {
            self.settings.insert(Key::ApiKeyFile, Stated::new(file, [name, text]));
        }
    }

    /// Turns the flags that a profile has no key for into those that it has.
    fn fold_managed_flags(&mut self) {
        let has_projector_choice =
            self.settings.contains_key(&Key::Mmproj) || self.settings.contains_key(&Key::MmprojAuto);
        if let Some(repo) = self.settings.get(&Key::HfRepo).filter(|_| !has_projector_choice) {
            let message =
                "no projector; `-hf` loads one if the repository has it, and `mmproj: hf:OWNER/REPO` does so here";
            self.note(Review, &repo.place(), message);
        }
        self.fold(Key::LoadMode, &[Key::Mmap, Key::Mlock, Key::DirectIo], Settings::fold_load_mode);
        self.fold(Key::Model, &[Key::HfRepo, Key::HfFile, Key::ModelUrl], remote::fold);
        self.fold(Key::DraftModel, &[Key::DraftHfRepo], remote::fold);
        self.fold(Key::Mmproj, &[Key::MmprojUrl], remote::fold);

        let is_managed = |key: &Key, _: &mut _| key.setting().role == Role::Managed && *key != Key::Device;
        for (key, stated) in self.settings.extract_if(.., is_managed).collect::<Vec<_>>() {
            if ![Ok(Value::text("off")), Ok(Value::Bool(false))].contains(&stated.value) {
                let advice = key.setting().doc.trim_start_matches("remove it: ").replace("`--fit`", "it");
                let message = format!("`{}`: {advice}", key.setting().flags().next().unwrap_or_default());
                self.note(Dropped, &stated.place(), message);
            }
        }
    }

    fn fold(&mut self, target: Key, sources: &[Key], fold: fn(&mut Settings)) {
        if !sources.iter().any(|key| self.settings.contains_key(key)) {
            return;
        }
        let parts: Vec<_> = [target].iter().chain(sources).filter_map(|key| self.settings.remove_entry(key)).collect();
        let places = parts.iter().flat_map(|(_, stated)| stated.places.clone()).collect();
        let settings: Result<Settings, String> =
            parts.into_iter().map(|(key, stated)| Ok((key, stated.value?))).collect();
        let value = settings.and_then(|mut settings| {
            fold(&mut settings);
            let value = settings.remove(target).ok_or("the original names a file, but not its repository")?;
            target.setting().kind.parse(&value.to_string()).map_err(|cause| format!("the original {cause}"))
        });
        self.settings.insert(target, Stated { value, places });
    }

    /// Makes a `TODO` of any value that holds a secret, and takes secrets out of what is said.
    pub fn hide(&mut self, secrets: &KnownSecrets) {
        fn clean<T>(stated: &mut Stated<T>, secrets: &KnownSecrets, text: impl Fn(&T) -> String) {
            match &mut stated.value {
                Ok(value) if secrets.are_in(&text(value)) => {
                    stated.value = Err("it holds a secret, and was left out".into())
                }
                Ok(_) => {}
                Err(cause) => *cause = secrets.hide(cause),
            }
        }
        let shared = self.shared_address.iter_mut().flat_map(BTreeMap::values_mut);
        self.settings.values_mut().chain(shared).for_each(|stated| clean(stated, secrets, Value::to_string));
        self.env.values_mut().for_each(|stated| clean(stated, secrets, |value| format!("{value:?}")));
        self.extra_args.iter_mut().for_each(|stated| clean(stated, secrets, |words| words.join(" ")));
        self.origin.about.iter_mut().for_each(|text| *text = secrets.hide(&super::secrets::starred(text)));
        self.notes.iter_mut().for_each(|note| note.message = secrets.hide(&note.message));
    }

    /// Every line that went into it.
    pub fn places(&self) -> BTreeSet<&InputPlace> {
        let shared = self.shared_address.iter().flat_map(BTreeMap::values);
        let settings = self.settings.values().chain(shared).map(|stated| &stated.places);
        let env = self.env.values().map(|stated| &stated.places);
        let others =
            self.extra_args.iter().map(|stated| &stated.places).chain(self.gpus.iter().map(|stated| &stated.places));
        let keys = self.origin.keys.iter().map(|key| &key.place);
        settings.chain(env).chain(others).flatten().chain(keys).chain(self.own_places()).collect()
    }

    /// The lines that are about the server as a whole.
    pub fn own_places(&self) -> impl Iterator<Item = &InputPlace> {
        let program = self.origin.words.first().into_iter().flat_map(Word::places);
        program.chain([&self.origin.place]).chain(&self.origin.title)
    }

    /// Whether the original says that it runs on cards.
    pub fn asks_for_cards(&self) -> bool {
        let has_cards = self.gpus.as_ref().is_some_and(|gpus| gpus.value != Ok(Vec::new()));
        let has_layers = self.settings.get(&Key::NGpuLayers).is_some_and(|layers| layers.value != Ok(Value::Int(0)));
        has_cards
            || has_layers
            || [Key::TensorSplit, Key::NCpuMoe, Key::CpuMoe].iter().any(|key| self.settings.contains_key(key))
    }
}
