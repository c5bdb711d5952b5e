//! Changes to a profile's settings: tried on the profile in memory, or made in its file.

mod editor;

use std::fmt;

pub use self::editor::YamlEditor;
use crate::base::text;
use crate::config::check::check_file;
use crate::config::profile_shape::{advice_for, canonical_key};
use crate::config::{EnvValue, Fleet, FleetFiles, Profile, Source, profile_shape};
use crate::llama::argv::Meaning;
use crate::llama::{Build, Key, Kind, Role, Settings, Value, argv};

/// The one key of our own that an edit may set.
pub const CTX_PER_SLOT: &str = "ctx_per_slot";

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// Dotted, and in its long form: a setting, `ctx_per_slot`, or a whole group that is unset.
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
        let source = Source::new("", format!("{}: {yaml}", key.replace('.', ":\n  ")));
        let mut problems = Vec::new();
        let tree = check_file(&source, profile_shape(), &mut problems);
        match (problems.first(), tree.get(key)) {
            (Some(problem), _) => Err(problem.message.clone()),
            (None, None) => Ok(Edit::unset(key)),
            (None, Some(item)) => match item.value() {
                Some(value) => Ok(Edit { key, value: Some(value.clone()) }),
                None => Err(format!("`{key}` is a group; name one of its keys, as in `{key}.KEY`, or write `null`")),
            },
        }
    }

    /// `KEY=VALUE`.
    pub fn parse_assignment(text: &str) -> Result<Edit, String> {
        let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, such as `ctx_size=64k`")?;
        Edit::parse(key, value)
    }

    /// The long form of a key that an edit may have.
    pub fn key_named(written: &str) -> Result<&'static str, String> {
        let settings = || Key::all().filter(|key| key.setting().is_profile_key()).map(Key::name);
        let groups = settings().filter_map(|name| Some(name.split_once('.')?.0));
        let mut names = settings().chain(groups).chain([CTX_PER_SLOT]);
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
        let key = if key.setting().role == Role::Legacy { Key::LoadMode } else { key };
        let is_within = key.name().strip_prefix(self.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        is_within || (key == Key::CtxSize && self.key == CTX_PER_SLOT)
    }

    /// `ctx_per_slot` only unsets the total.
    pub fn apply(&self, settings: &mut Settings) {
        for key in Vec::from_iter(settings.iter().map(|(key, _)| key).filter(|&key| self.replaces(key))) {
            settings.remove(key);
        }
        if let Some((key, value)) = Key::named(self.key).zip(self.value.clone()) {
            settings.set(key, value);
        }
    }

    /// The value as a profile would write it.
    pub fn yaml(&self) -> String {
        let kind = Key::named(self.key).map(|key| key.setting().kind);
        let kind = kind.map(|kind| kind.item().unwrap_or(kind));
        let is_word = matches!(kind, Some(Kind::Choice(_) | Kind::CacheType | Kind::Layers));
        self.value.as_ref().map_or("null".into(), |value| yaml(value, is_word))
    }
}

/// As a line of a profile.
impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.yaml())
    }
}

fn yaml(value: &Value, is_word: bool) -> String {
    match value {
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(|item| yaml(item, is_word))).join(", ")),
        Value::Text(text) if !is_word => serde_json::Value::from(text.as_str()).to_string(),
        plain => plain.to_string(),
    }
}

/// What would overrule or contradict some edits, and so has to go.
struct Displaced {
    /// Indices in `extra_args`, in order.
    words: Vec<usize>,
    variables: Vec<String>,
}

impl Displaced {
    fn by(edits: &[Edit], profile: &Profile, build: Option<&Build>) -> Displaced {
        let is_replaced = |meaning: &Meaning| match meaning {
            Meaning::Set(key, _) => edits.iter().any(|edit| edit.replaces(*key)),
            _ => false,
        };
        let arguments = argv::parse(&profile.extra_args, build).into_iter();
        let variables = profile.env.iter().filter(|(name, value)| match value {
            EnvValue::Text(text) => argv::parse_variable(name, text, build).as_ref().is_some_and(is_replaced),
            EnvValue::File(_) => false,
        });
        Displaced {
            words: arguments.filter(|found| is_replaced(&found.meaning)).flat_map(|found| found.words).collect(),
            variables: variables.map(|(name, _)| name.clone()).collect(),
        }
    }
}

impl Profile {
    /// The profile as it would be with these edits, whatever is locked. A flag in `extra_args` or a variable that
    /// sets one of their keys is taken out.
    pub fn edited(&self, edits: &[Edit], build: Option<&Build>) -> Profile {
        let mut profile = self.clone();
        let Displaced { words, variables } = Displaced::by(edits, self, build);
        for index in words.into_iter().rev() {
            profile.extra_args.remove(index);
        }
        profile.env.retain(|name, _| !variables.contains(name));
        for edit in edits {
            edit.apply(&mut profile.settings);
            if edit.replaces(Key::CtxSize) {
                let per_slot = edit.value.as_ref().filter(|_| edit.key == CTX_PER_SLOT);
                profile.ctx_per_slot = per_slot.and_then(Value::as_int).map(|tokens| tokens as u64);
            }
        }
        profile
    }

    fn runs_like(&self, other: &Profile) -> bool {
        (&self.settings, self.ctx_per_slot, &self.extra_args, &self.env, self.is_whole)
            == (&other.settings, other.ctx_per_slot, &other.extra_args, &other.env, other.is_whole)
    }
}

impl FleetFiles {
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
