//! What a profile's server will really run with: its variables, keys and `extra_args` together, and our defaults.

use std::collections::BTreeMap;

use super::{EnvValue, Profile, Span};
use crate::base::GIB;
use crate::llama::{
    Argument, Backend, Build, CacheType, FileRole, Key, Kind, Meaning, Remote, Role, Settings, Value, argv, is_remote,
};

/// The part of a profile that has the last word on a setting.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Variable(String),
    Key,
    /// With the index of the flag in `extra_args`.
    Argument(usize),
}

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Everything that the server acts on. Every check and estimate reads these.
    pub effective: Settings,
    /// The part that is rendered as flags, ahead of `extra_args`.
    pub flags: Settings,
    pub arguments: Vec<Argument>,
    /// The variables that the build reads as flags.
    pub variables: Vec<(String, Meaning)>,
    /// Defaults have none.
    pub origins: BTreeMap<Key, Origin>,
}

impl Profile {
    /// `card_sizes` are those of the cards that this profile uses, in its order.
    pub fn resolve(&self, build: Option<&Build>, card_sizes: &[u64]) -> Resolved {
        let variable = |(name, value): (&String, &EnvValue)| match value {
            EnvValue::Text(text) => Some((name.clone(), argv::parse_variable(name, text, build)?)),
            EnvValue::File(_) => None,
        };
        let variables: Vec<_> =
            self.env.iter().filter(|(name, _)| name.starts_with("LLAMA_")).filter_map(variable).collect();
        let arguments = argv::parse(&self.extra_args, build);

        // llama-server's own order: variables, then flags from left to right.
        let mut sum = Sum::default();
        for (name, meaning) in &variables {
            sum.add_meaning(meaning, Origin::Variable(name.clone()));
        }
        sum.settings.fold_load_mode();
        self.settings.iter().for_each(|(key, value)| sum.add(key, value, Origin::Key));
        if self.ctx_per_slot.is_some() {
            sum.settings.remove(Key::CtxSize);
            sum.origins.insert(Key::CtxSize, Origin::Key);
        }
        for argument in &arguments {
            sum.add_meaning(&argument.meaning, Origin::Argument(argument.words.start));
        }
        let Sum { settings: mut effective, origins } = sum;
        effective.fold_load_mode();
        if !self.host.is_bare {
            self.add_defaults(&mut effective, card_sizes);
        }

        // What comes from elsewhere reaches the server by itself, and a list would count it twice.
        let own_part = |(key, value): (Key, &Value)| match origins.get(&key) {
            _ if key.adds_up() => Some((key, self.settings.get(key)?.clone())),
            Some(Origin::Argument(_)) => None,
            Some(Origin::Variable(_)) if key.setting().role == Role::Managed => None,
            _ => Some((key, value.clone())),
        };
        let normalised = |(key, value)| (key, self.normalised_value(key, value));
        let flags = effective.iter().filter_map(own_part).map(normalised).collect();
        let effective = effective.iter().map(|(key, value)| normalised((key, value.clone()))).collect();
        Resolved { effective, flags, arguments, variables, origins }
    }

    /// Sets whatever would otherwise depend on the build, or on the memory that is free at start.
    fn add_defaults(&self, settings: &mut Settings, card_sizes: &[u64]) {
        let backend = self.runtime.backend;
        let cards = if backend == Backend::Cpu { &[] } else { card_sizes };
        if cards.is_empty() {
            settings.set_default(Key::NGpuLayers, Value::Int(0));
        }
        for setting in Key::all().map(Key::setting) {
            if let Role::Pinned(default) = setting.role
                && let Ok(value) = setting.kind.parse(default)
            {
                settings.set_default(setting.key, value);
            }
        }
        if let Some((per_slot, slots)) = self.ctx_per_slot.zip(settings.int(Key::Parallel)) {
            settings.set_default(Key::CtxSize, Value::Int(per_slot as i64 * slots));
        }
        settings.set_default(Key::Alias, Value::text(&self.name));
        settings.set_default(Key::Fit, Value::text("off"));
        let devices: Vec<_> = (0..cards.len()).map(|position| Value::Text(backend.device_name(position))).collect();
        settings
            .set_default(Key::Device, Value::List(if cards.is_empty() { vec![Value::text("none")] } else { devices }));
        if cards.len() > 1 {
            settings.set_default(Key::SplitMode, Value::text("layer"));
            if settings.items(Key::TensorSplit).is_empty() {
                settings.set(Key::TensorSplit, shares_by_size(cards));
            }
        }
        if settings.has(Key::DraftModel) {
            let layers = if cards.is_empty() { Value::Int(0) } else { Value::text("all") };
            settings.set_default(Key::DraftNGpuLayers, layers);
        }
    }

    /// Puts `model_dir` before relative GGUF paths, and a fork's cache types under their listed names.
    pub fn normalised_value(&self, key: Key, value: Value) -> Value {
        let kind = key.setting().kind;
        match value {
            Value::List(items) => Value::List(items.into_iter().map(|item| self.normalised_value(key, item)).collect()),
            Value::Text(name) if key == Key::Mmproj && is_remote(&name) => Value::Text(Remote::of_projector(&name)),
            Value::Text(path) if matches!(kind.file_role(), Some(FileRole::Gguf | FileRole::ScaledGguf)) => {
                Value::Text(self.host.model_path(&path))
            }
            Value::Text(name) if kind == Kind::CacheType => {
                Value::Text(CacheType::find(&name, &self.runtime.cache_types).map_or(name, |found| found.name))
            }
            other => other,
        }
    }

    /// The place that set a setting, or `None` for a default.
    pub fn place_of_setting(&self, key: Key, resolved: &Resolved) -> Option<&Span> {
        match resolved.origins.get(&key)? {
            Origin::Variable(name) => Some(self.place_of_variable(name)),
            Origin::Argument(index) => Some(self.place_of_item("extra_args", *index)),
            Origin::Key if key == Key::CtxSize => self.place("ctx_size").or(self.place("ctx_per_slot")),
            Origin::Key => self.place(key.name()),
        }
    }
}

#[derive(Default)]
struct Sum {
    settings: Settings,
    origins: BTreeMap<Key, Origin>,
}

impl Sum {
    fn add(&mut self, key: Key, value: &Value, origin: Origin) {
        self.settings.apply(key, value.clone());
        self.origins.insert(if key.setting().role == Role::Legacy { Key::LoadMode } else { key }, origin);
    }

    fn add_meaning(&mut self, meaning: &Meaning, origin: Origin) {
        if let Meaning::Set(key, value) = meaning {
            self.add(*key, value, origin);
        }
    }
}

/// Whole GiB, or all ones for equal cards.
fn shares_by_size(sizes: &[u64]) -> Value {
    let shares: Vec<f64> = sizes.iter().map(|&size| (size as f64 / GIB as f64).round().max(1.0)).collect();
    let are_equal = shares.windows(2).all(|pair| pair[0] == pair[1]);
    Value::List(shares.into_iter().map(|share| Value::Float(if are_equal { 1.0 } else { share })).collect())
}
