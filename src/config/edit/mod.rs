//! Changes to a profile's settings: tried on the profile in memory, or made in its file.

mod editor;

mod what_if;

use std::sync::Arc;

use serde::{Serialize, Serializer};

pub use self::editor::YamlEditor;
use self::what_if::Displaced;
use super::check::check_file;
use super::{Data, Fleet, FleetFiles, Item, Profile, Source, advice_for, canonical_key, profile_shape};
use crate::base::text;
use crate::llama::{Build, Key, Kind, Role, Value};

/// The two keys of our own that an edit may set.
pub const CTX_PER_SLOT: &str = "ctx_per_slot";
pub const GPUS: &str = "gpus";

/// It is displayed as a line of a profile.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{key}: {}", self.yaml())]
pub struct Edit {
    /// Dotted, and in its long form: a setting, `ctx_per_slot`, `gpus`, or a whole group that is unset.
    pub key: &'static str,
    /// `None` unsets the key.
    pub value: Option<Value>,
}

impl Edit {
    pub fn set(key: Key, value: Value) -> Edit {
        Edit { key: key.name(), value: Some(value) }
    }

    /// A setting, or a group such as `speculative`.
    pub fn unset(key: &'static str) -> Edit {
        Edit { key, value: None }
    }

    /// A key and its value as a profile would write them. `null` unsets.
    pub fn parse(key: &str, yaml: &str) -> Result<Edit, String> {
        let key = Edit::key_named(key)?;
        let mut problems = Vec::new();
        let layer = check_file(&layer_source(key, yaml), profile_shape(), &mut problems);
        if let Some(problem) = problems.into_iter().next() {
            return Err(problem.message);
        }
        let value = match layer.get(key).map(|item| &item.data) {
            None => return Ok(Edit::unset(key)),
            Some(Data::Value(value)) => value.clone(),
            Some(Data::List(cards)) => Value::List(cards.iter().filter_map(Item::value).cloned().collect()),
            Some(_) => {
                return Err(format!("`{key}` is a group; name one of its keys, as in `{key}.KEY`, or write `null`"));
            }
        };
        Ok(Edit { key, value: Some(value) })
    }

    /// `KEY=VALUE`.
    pub fn parse_assignment(text: &str) -> Result<Edit, String> {
        let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, such as `ctx_size=64k`")?;
        Edit::parse(key, value)
    }

    fn keys() -> impl Iterator<Item = &'static str> {
        let settings = || Key::all().filter(|key| key.setting().is_profile_key()).map(Key::name);
        let groups = settings().filter_map(|name| Some(name.split_once('.')?.0));
        settings().chain(groups).chain([CTX_PER_SLOT, GPUS])
    }

    /// The long form of a key that an edit may have.
    pub fn key_named(written: &str) -> Result<&'static str, String> {
        let mut names = Edit::keys();
        match canonical_key(written) {
            Some(key) => names.find(|name| *name == key).ok_or(format!("`{key}` is not a setting of llama-server")),
            None => {
                let near = || text::closest(written, names).map(|name| format!("did you mean `{name}`?"));
                let help = advice_for(written).or_else(near).map(|help| format!("; {help}")).unwrap_or_default();
                Err(format!("unknown key `{written}`{help}"))
            }
        }
    }

    /// Whether it takes the place of whatever set this key before.
    pub fn replaces(&self, key: Key) -> bool {
        let key = match key {
            Key::HfRepo | Key::HfFile | Key::ModelUrl => Key::Model,
            Key::DraftHfRepo => Key::DraftModel,
            Key::MmprojUrl => Key::Mmproj,
            _ if key.setting().role == Role::Legacy => Key::LoadMode,
            _ => key,
        };
        let is_within = key.name().strip_prefix(self.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        is_within || (key == Key::CtxSize && self.key == CTX_PER_SLOT)
    }

    /// As a layer over a profile. It takes the place of the value that it covers, for findings to point at.
    fn as_layer(&self, profile: &Profile) -> Item {
        let span = profile.place_or_start(self.key);
        let data = match self.value.clone() {
            None => Data::Unset,
            Some(Value::List(cards)) if self.key == GPUS => {
                Data::List(cards.into_iter().map(|card| Item::new(span, Data::Value(card))).collect())
            }
            Some(value) => Data::Value(value),
        };
        let mut item = Item::new(span, data);
        for part in self.key.rsplit('.') {
            let mut group = Item::empty(span);
            group.insert(part, item);
            item = group;
        }
        item
    }

    /// The value as a profile would write it.
    pub fn yaml(&self) -> String {
        let kind = Key::named(self.key).map(|key| key.setting().kind);
        let kind = kind.map(|kind| kind.item().unwrap_or(kind));
        let is_word = matches!(kind, None | Some(Kind::Choice(_) | Kind::CacheType | Kind::Layers));
        self.value.as_ref().map_or("null".into(), |value| yaml(value, is_word))
    }
}

/// Edits that serialize as a map of their keys. An unset key is null.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EditMap(pub Vec<Edit>);

impl Serialize for EditMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|edit| (edit.key, &edit.value)))
    }
}

/// A dotted key and its value as the text of a layer.
fn layer_source(key: &str, yaml: &str) -> Arc<Source> {
    let keys = key.split('.').enumerate().map(|(depth, part)| format!("{}{part}:", "  ".repeat(depth)));
    Source::new("--set", format!("{} {yaml}", Vec::from_iter(keys).join("\n")))
}

fn yaml(value: &Value, is_word: bool) -> String {
    match value {
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(|item| yaml(item, is_word))).join(", ")),
        Value::Text(text) if !is_word => serde_json::Value::from(text.as_str()).to_string(),
        plain => plain.to_string(),
    }
}

impl Profile {
    fn runs_like(&self, other: &Profile) -> bool {
        (&self.settings, self.ctx_per_slot, &self.extra_args, &self.env, self.is_whole)
            == (&other.settings, other.ctx_per_slot, &other.extra_args, &other.env, other.is_whole)
    }
}

impl FleetFiles {
    /// Adds `KEY=VALUE` as a layer. The key may be any of a profile's, dotted, and the value is YAML.
    pub fn set(&mut self, assignment: &str) -> Result<(), String> {
        let Some((key, value)) = assignment.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
            return Err(format!("`--set {assignment}` must be written KEY=VALUE, such as `--set ctx_size=64k`"));
        };
        self.overrides.push(layer_source(key.trim(), value));
        Ok(())
    }

    /// Makes the edits in a profile's file, whose bytes are `saved`, and returns its new bytes. Every comment stays,
    /// and so does every byte that need not change. The file is read back, and must mean what `Profile::edited` does.
    pub fn edit(&mut self, name: &str, saved: &[u8], edits: &[Edit], build: Option<&Build>) -> Result<Vec<u8>, String> {
        let before = self.read_as(name, saved)?;
        let (saved, text) = text::SavedAs::decode(saved)?;
        let mut document = YamlEditor::new(text);
        let Displaced { words, variables } = Displaced::by(edits, &before, build);
        let expected = before.edited(edits, build);

        if !words.is_empty() && !document.remove_words("extra_args", &words)? {
            let remaining = Value::List(expected.extra_args.iter().map(Value::text).collect());
            document.set("extra_args", &yaml(&remaining, false))?;
        }
        let of_variables = variables.iter().map(|name| (format!("env.{name}"), None));
        let of_keys = edits.iter().map(|edit| (edit.key.to_owned(), edit.value.is_some().then(|| edit.yaml())));
        for (key, value) in of_variables.chain(of_keys) {
            if let Some(value) = value {
                document.set(&key, &value)?;
                continue;
            }
            document.remove(&key)?;
            let is_inherited = self.read_as(name, &saved.encode(document.text()))?.place(&key).is_some();
            if is_inherited {
                document.set(&key, "null")?;
            }
        }

        let bytes = saved.encode(document.text());
        match self.read_as(name, &bytes)?.runs_like(&expected) {
            true => Ok(bytes),
            false => Err("other values would change too, through an anchor, a merge key or a base".into()),
        }
    }

    /// Puts these bytes in the place of a profile's file, and reads the profile.
    fn read_as(&mut self, name: &str, bytes: &[u8]) -> Result<Profile, String> {
        let text = text::decode(bytes)?;
        if let Some((_, source)) = self.profiles.iter_mut().find(|(stem, _)| stem == name) {
            *source = Source::new(&source.name, text);
        }
        let mut profiles = Fleet::read(self, |_, _| false).profiles.into_iter();
        profiles.find(|profile| profile.name == name).ok_or("it would no longer be a valid profile".into())
    }
}
